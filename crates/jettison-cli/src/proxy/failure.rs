//! Answers that the proxy gives when it cannot forward. They are not refusals, and say so by their header.

use std::error::Error;
use std::io;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use jettison::wire::Protocol;

use super::log::rarely;

pub type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub enum Failure {
    /// No connection could be made, so the upstream never saw the request.
    Unreachable(io::Error),
    /// The connection failed after the request was sent, so it may have had an effect.
    Broken(BoxError),
    /// The request was sent, and its time ran out before the answer came.
    TimedOut,
    /// The caller broke off or stalled its request's body.
    Upload,
    BadRequest(&'static str),
    Unsupported(&'static str),
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        // To hyper, a failure of the body that it was given to send is its user's.
        if error.is_user() { Self::Upload } else { Self::Broken(error.into()) }
    }
}

impl Failure {
    /// Logs the cause, which may name addresses, and tells the caller only its kind.
    pub fn into_response(self, protocol: Protocol) -> Response<Full<Bytes>> {
        match &self {
            Self::Unreachable(error) => rarely!(warn, %error, "cannot connect to the upstream"),
            Self::Broken(error) => {
                let cause = error.source().map(tracing::field::display);
                rarely!(warn, %error, cause, "the upstream failed to answer");
            }
            _ => {}
        }
        self.answer(protocol)
    }

    /// The same, with nothing logged.
    pub fn answer(&self, protocol: Protocol) -> Response<Full<Bytes>> {
        let (status, grpc_status, name, detail) = match *self {
            Self::Unreachable(_) => {
                (StatusCode::BAD_GATEWAY, "14", "upstream-unreachable", "the service could not be reached")
            }
            Self::Broken(_) => {
                (StatusCode::BAD_GATEWAY, "14", "upstream-failed", "the service gave no valid answer")
            }
            Self::TimedOut => {
                (StatusCode::GATEWAY_TIMEOUT, "4", "upstream-timeout", "the service did not answer in time")
            }
            Self::Upload => {
                (StatusCode::BAD_REQUEST, "13", "bad-request", "the request's body did not arrive")
            }
            Self::BadRequest(detail) => (StatusCode::BAD_REQUEST, "13", "bad-request", detail),
            Self::Unsupported(detail) => (StatusCode::NOT_IMPLEMENTED, "12", "unsupported", detail),
        };
        let mut response = Response::new(Full::default());
        let headers = response.headers_mut();
        headers.insert("jettison-error", HeaderValue::from_static(name));
        if protocol == Protocol::Grpc {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            headers.insert("grpc-status", HeaderValue::from_static(grpc_status));
            headers.insert("grpc-message", HeaderValue::from_static(detail));
        } else {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            let problem = serde_json::json!({
                "title": status.canonical_reason(),
                "status": status.as_u16(),
                "detail": detail,
            });
            *response.status_mut() = status;
            *response.body_mut() = problem.to_string().into();
        }
        response
    }
}
