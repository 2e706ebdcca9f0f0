//! The pages that operators, probes and Prometheus read.

#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(feature = "metrics")]
mod metrics;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;

#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
use crate::ServerLayer;

const TEXT: &str = "text/plain; charset=utf-8";

/// A tower service for `/status` (JSON) and `/ready`; with the `metrics` feature, `/metrics`; and with the
/// `dashboard` feature, a live page at `/`.
///
/// Mount it outside the layer, so that it answers during overload. It has no authentication.
///
/// ```
/// # use axum::{Router, routing::get};
/// let layer = jettison::ServerLayer::new();
/// let app: Router = Router::new()
///     .route("/", get(|| async { "hello" }))
///     .layer(layer.clone())
///     .nest_service("/jettison", jettison::Admin::new(&layer));
/// ```
#[derive(Clone, Debug)]
pub struct Admin {
    layer: ServerLayer,
    ready: Arc<AtomicBool>,
    probes_only: bool,
}

impl Admin {
    /// The pages for `layer`. It starts ready.
    ///
    /// A task looks at the layer once a second from now on or, outside a tokio runtime, from the first request.
    pub fn new(layer: &ServerLayer) -> Self {
        layer.keep_watch();
        Self { layer: layer.clone(), ready: Arc::new(AtomicBool::new(true)), probes_only: false }
    }

    /// A clone that serves only `/ready` and `/metrics`, for an address that others can reach.
    #[must_use]
    pub fn probes_only(&self) -> Self {
        Self { probes_only: true, ..self.clone() }
    }

    /// Sets what `/ready` says, for every clone. Turn it off to drain. Load never changes it, since taking
    /// an overloaded instance out of rotation overloads the others.
    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Relaxed);
    }

    fn page(&self, path: &str) -> Response<Full<Bytes>> {
        self.layer.keep_watch();
        match path {
            "/ready" if self.ready.load(Relaxed) => answer(StatusCode::OK, TEXT, "ready\n"),
            "/ready" => answer(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n"),
            "/trace" if !self.probes_only => answer(
                StatusCode::OK,
                "application/json",
                serde_json::json!(self.layer.sightings()).to_string(),
            ),
            "/status" if !self.probes_only => match serde_json::to_string_pretty(&self.layer.snapshot()) {
                Ok(json) => answer(StatusCode::OK, "application/json", json + "\n"),
                Err(error) => answer(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            #[cfg(feature = "dashboard")]
            "/" if !self.probes_only => {
                let page = dashboard::page(&self.layer.snapshot(), self.ready.load(Relaxed));
                answer(StatusCode::OK, "text/html; charset=utf-8", page)
            }
            #[cfg(not(feature = "dashboard"))]
            "/" if !self.probes_only => {
                answer(StatusCode::NOT_FOUND, TEXT, "/ needs the `dashboard` feature; try /status\n")
            }
            #[cfg(feature = "metrics")]
            "/metrics" => answer(StatusCode::OK, metrics::CONTENT_TYPE, Metrics::new(&self.layer).render()),
            #[cfg(not(feature = "metrics"))]
            "/metrics" => answer(StatusCode::NOT_FOUND, TEXT, "/metrics needs the `metrics` feature\n"),
            _ if self.probes_only => answer(StatusCode::NOT_FOUND, TEXT, "try /ready or /metrics\n"),
            _ => answer(StatusCode::NOT_FOUND, TEXT, "try /status, /ready or /metrics\n"),
        }
    }
}

impl<B> tower::Service<Request<B>> for Admin {
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if matches!(*request.method(), Method::GET | Method::HEAD) {
            return ready(Ok(self.page(request.uri().path())));
        }
        let mut response = answer(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        ready(Ok(response))
    }
}

fn answer(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
