//! The syntax of a route's `path` and `grpc`.

use super::Route;
use super::value::InvalidValue;

/// One step of a route's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment<'a> {
    /// This text and no other.
    Literal(&'a str),
    /// `{name}`: any one segment.
    One,
    /// `{*name}`: the rest of the path, which may be nothing.
    Rest,
}

impl Route {
    /// The paths that this route is for, whether they were given by `path`, by `grpc` or not at all.
    pub fn segments(&self) -> Result<Vec<Segment<'_>>, InvalidValue> {
        match (&self.path, &self.grpc) {
            (Some(_), Some(_)) => Err(InvalidValue("give either `path` or `grpc`, but not both")),
            (Some(path), None) => path_segments(path.trim()),
            (None, Some(name)) => grpc_segments(name.trim()),
            (None, None) => Ok(vec![Segment::Rest]),
        }
    }
}

pub(super) fn path_segments(path: &str) -> Result<Vec<Segment<'_>>, InvalidValue> {
    if !path.starts_with('/') {
        return Err(InvalidValue("a path starts with `/`"));
    }
    if path.contains(['?', '#']) {
        return Err(InvalidValue("only the path is matched, so leave out the query and the fragment"));
    }
    let segments: Vec<_> =
        path.split('/').filter(|s| !s.is_empty()).map(segment).collect::<Result<_, _>>()?;
    if segments.iter().rev().skip(1).any(|segment| *segment == Segment::Rest) {
        return Err(InvalidValue("`{*rest}` must be the last segment"));
    }
    Ok(segments)
}

fn segment(text: &str) -> Result<Segment<'_>, InvalidValue> {
    match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(name) if name.contains(['{', '}', ':']) => {
            Err(InvalidValue("a segment holds one `{name}`, with no pattern or type"))
        }
        Some(name) if name.starts_with('*') => Ok(Segment::Rest),
        Some(_) => Ok(Segment::One),
        None if text.contains(['{', '}']) => Err(InvalidValue("`{name}` must be a whole segment")),
        // Other routers' wildcards would be taken literally here, and silently match nothing.
        None if text.contains('*') || text.starts_with([':', '<']) => {
            Err(InvalidValue("write `{name}` for any one segment, or `{*rest}` for the rest of the path"))
        }
        None if text == "." || text == ".." => Err(InvalidValue("write the path without `.` and `..`")),
        None => Ok(Segment::Literal(text)),
    }
}

fn grpc_segments(name: &str) -> Result<Vec<Segment<'_>>, InvalidValue> {
    let is_name =
        |s: &str| !s.is_empty() && s.bytes().all(|b| b.is_ascii_alphanumeric() || b"._".contains(&b));
    let name = name.strip_prefix('/').unwrap_or(name);
    match name.split_once('/').unwrap_or((name, "*")) {
        (service, "*") if is_name(service) => Ok(vec![Segment::Literal(service), Segment::One]),
        (service, method) if is_name(service) && is_name(method) => {
            Ok(vec![Segment::Literal(service), Segment::Literal(method)])
        }
        _ => Err(InvalidValue("expected \"package.Service/Method\" or \"package.Service\"")),
    }
}
