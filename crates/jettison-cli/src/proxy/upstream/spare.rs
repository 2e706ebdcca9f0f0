//! A copy of a request's head, from which it can be sent again.
//!
//! Nearly every request needs one and hardly any uses it. So it is plain bytes in a buffer that its connection
//! reuses, where a clone of the fields would allocate and keep the caller's read buffer alive.

use http::{Method, Request, Uri};

/// No target, field name or field value can hold this byte.
const SEPARATOR: u8 = b'\n';

/// A buffer that an unusual head has grown beyond this is not kept.
const USUAL_BYTES: usize = 8192;

#[derive(Default)]
pub struct Spare(Vec<u8>);

impl Spare {
    pub fn copy<B>(&mut self, request: &Request<B>) {
        self.0.clear();
        self.0.shrink_to(USUAL_BYTES);
        let mut push = |part: &[u8]| {
            self.0.extend_from_slice(part);
            self.0.push(SEPARATOR);
        };
        push(request.method().as_ref().as_bytes());
        push(request.uri().path_and_query().map_or("/", |target| target.as_str()).as_bytes());
        for (name, value) in request.headers() {
            push(name.as_ref());
            push(value.as_bytes());
        }
    }

    pub fn restore<B>(&self, body: B) -> Option<Request<B>> {
        let mut parts = self.0.split(|&byte| byte == SEPARATOR);
        let mut request = Request::builder()
            .method(Method::from_bytes(parts.next()?).ok()?)
            .uri(Uri::try_from(parts.next()?).ok()?);
        while let (Some(name), Some(value)) = (parts.next(), parts.next()) {
            request = request.header(name, value);
        }
        request.body(body).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_head_equals_the_last_one_copied() {
        let mut spare = Spare::default();
        for target in ["/a?b=%0A", "*", "//caf\u{e9}"] {
            let request =
                Request::options(target).header("a", "").header("b", &b"\xff\t:"[..]).header("a", "again");
            let request = request.body(()).unwrap();
            spare.copy(&request);
            assert_eq!(format!("{:?}", spare.restore(()).unwrap()), format!("{request:?}"));
        }
    }
}
