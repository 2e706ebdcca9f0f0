//! Route classes in words, for operators.

use http::{Method, Uri};

use super::RoutePolicy;
use super::shape::{DEPTH, is_id};

impl RoutePolicy {
    /// What to call the class of this request. It leaves out the query, and whatever looks like a value.
    pub(crate) fn name_for(&self, method: &Method, uri: &Uri) -> String {
        if !self.classed_by_shape {
            let has_method = (self.label.split_once(' '))
                .is_some_and(|(methods, _)| methods.split(',').any(|named| named == method.as_str()));
            return if has_method { self.label.clone() } else { format!("{method} {}", self.label) };
        }
        let segments = uri.path().split('/').filter(|segment| !segment.is_empty()).take(DEPTH);
        let segments: Vec<_> =
            segments.map(|segment| if is_value(segment) { "{id}" } else { segment }).collect();
        let shape = format!("{method} /{}", segments.join("/"));
        if self.index.is_some() { format!("{shape} ({})", self.label) } else { shape }
    }
}

/// Stricter than the test for classes, because a value that is shown may be a token.
fn is_value(segment: &str) -> bool {
    let count = |is: fn(&u8) -> bool| segment.bytes().filter(is).count();
    let is_jumbled = count(u8::is_ascii_uppercase) > segment.len() / 3
        || (count(u8::is_ascii_digit) > 0 && !segment.contains('.'));
    is_id(segment.as_bytes())
        || segment.contains(['=', ';', '%', '+'])
        || (segment.len() >= 12 && is_jumbled)
        || segment.split(['.', '-', '_']).any(|word| word.len() > 28)
}
