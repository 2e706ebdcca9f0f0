//! A copy of a request, from before it was labelled, for its next attempt.

use http::{Extensions, HeaderName, HeaderValue, Method, Request, Uri, Version};

use super::CallBody;
use crate::routes;

pub(super) struct Spare<B> {
    method: Method,
    uri: Uri,
    /// `None` if there can be no other attempt.
    rest: Option<Rest<B>>,
}

struct Rest<B> {
    version: Version,
    /// A list costs half as much to make as a map, and is seldom used.
    headers: Vec<(HeaderName, HeaderValue)>,
    extensions: Extensions,
    body: CallBody<B>,
}

impl<B> Spare<B> {
    #[inline]
    pub(super) fn of(request: &Request<CallBody<B>>, may_repeat: bool) -> Self {
        let rest = request.body().try_clone().filter(|_| may_repeat).map(|body| {
            let mut headers = Vec::with_capacity(request.headers().len());
            for (name, value) in request.headers() {
                headers.push((name.clone(), value.clone()));
            }
            Rest { version: request.version(), headers, extensions: request.extensions().clone(), body }
        });
        Self { method: request.method().clone(), uri: request.uri().clone(), rest }
    }

    pub(super) fn route(&self) -> u64 {
        routes::shape_of(&self.method, self.uri.path())
    }

    #[cold]
    pub(super) fn into_request(self) -> Option<Request<CallBody<B>>> {
        let Rest { version, headers, extensions, body } = self.rest?;
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri, head.version, head.extensions) = (self.method, self.uri, version, extensions);
        headers
            .into_iter()
            .try_for_each(|(name, value)| head.headers.try_append(name, value).map(drop))
            .ok()?;
        Some(Request::from_parts(head, body))
    }
}
