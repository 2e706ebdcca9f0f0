//! What the client layer adds to a call, and what a breaker check costs beside `recloser`'s.
//!
//! With two threads, the figure is the time that each call takes while the other thread calls the same
//! destination.

/// The layer's own breaker check, which is not public.
#[path = "../src/client/destination.rs"]
#[allow(dead_code)]
mod destination;
mod timing;

use std::convert::Infallible;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::Empty;
use jettison::policy::CallPolicy;
use jettison::{ClientLayer, Context, Level};
use jettison_core::client::{Call, Next, Reply};
use tower::{Layer, Service, service_fn};

type NoBody = Empty<Bytes>;

const THREADS: [usize; 2] = [1, 2];
const HEADERS: [(&str, &str); 6] = [
    ("accept", "application/json"),
    ("user-agent", "orders/2.14"),
    ("accept-encoding", "gzip"),
    ("authorization", "Bearer 0f6c2a917be4"),
    ("traceparent", "00-7d1c52e09ab34f6682c0d5e14b9a3f27-5e8b10c47f2a9d36-01"),
    ("x-request-id", "b2f6c1e07a"),
];

/// Answers when it is polled for the second time, as anything across a network does at the soonest.
fn answer<B>(request: Request<B>) -> impl Future<Output = Result<Response<NoBody>, Infallible>> + use<B> {
    drop(black_box(request));
    let mut has_waited = false;
    poll_fn(move |_| {
        if std::mem::replace(&mut has_waited, true) {
            Poll::Ready(Ok(Response::default()))
        } else {
            Poll::Pending
        }
    })
}

/// The time to make a request with this many headers and get its answer. As in a service, the address and the
/// names in the context are on the heap, so their copies count references.
fn time<S: Service<Request<NoBody>>>(
    threads: usize,
    service: impl Fn() -> S + Sync,
    headers: usize,
    context: fn() -> Context,
) -> f64 {
    let header = |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let headers: Vec<_> = HEADERS[..headers].iter().map(header).collect();
    timing::nanos(threads, || {
        let uri: Uri = "http://orders.internal:8080/orders/12345".parse().unwrap();
        let (mut service, context, headers) = (service(), context(), &headers);
        async move || {
            let mut request = Request::new(NoBody::new());
            *request.uri_mut() = uri.clone();
            headers.iter().for_each(|(name, value)| _ = request.headers_mut().append(name, value.clone()));
            let mut call = pin!(context.clone().scope(service.call(black_box(request))));
            poll_fn(|cx| {
                assert!(call.as_mut().poll(cx).is_pending());
                assert!(matches!(black_box(call.as_mut().poll(cx)), Poll::Ready(Ok(_))));
                Poll::Ready(())
            })
            .await;
        }
    })
}

fn added(layer: &ClientLayer, headers: usize, context: fn() -> Context) -> [f64; 2] {
    THREADS.map(|threads| {
        time(threads, || layer.layer(service_fn(answer)), headers, context)
            - time(threads, || service_fn(answer), headers, context)
    })
}

/// The breaker, throttle, budget and bound, before and after a call. The layer has read the clock already, for
/// the call's deadline, so here time only seems to pass.
fn check(threads: usize) -> f64 {
    let (destination, policy) = (&destination::Destination::new("orders"), &CallPolicy::default());
    let start = jettison::now();
    timing::nanos(threads, || {
        let (counters, mut now, mut call) = (destination.join(start), start, Call::default());
        async move || {
            now = now + Duration::from_micros(1);
            call.attempts = 0;
            let (call, thread) = (black_box(&mut call), (policy, &*counters));
            let attempt = destination.begin(now, call, thread, || 0).unwrap();
            let next = destination.end(|| now, (attempt, *black_box(&Reply::Answered)), call, thread, || 0);
            assert_eq!(next, Next::Done);
        }
    })
}

fn main() {
    let (layer, recloser) = (ClientLayer::new().own("*.internal"), recloser::Recloser::default());
    let level = || Context::new(Level::Critical);
    let all = || {
        let deadline = Some(jettison::now() + Duration::from_secs(10));
        Context::new(Level::Critical)
            .with_deadline(deadline)
            .with_tenant("acme")
            .with_cohort("7d1c52e09ab34f66")
    };
    let peer = || async || assert!(recloser.call(|| black_box(Ok::<(), ()>(()))).is_ok());
    timing::print("Nanoseconds a call", ["One thread", "Two threads"], || {
        vec![
            ("`recloser`", THREADS.map(|threads| timing::nanos(threads, peer))),
            ("Breaker check, with the throttle and the bounds", THREADS.map(check)),
            ("Added by `ClientLayer`: level", added(&layer, 1, level)),
            ("The same, with a deadline, a tenant and a cohort", added(&layer, 1, all)),
            ("The same, among 6 other headers", added(&layer, 6, all)),
        ]
    });
}
