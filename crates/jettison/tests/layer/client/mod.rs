//! The client layer on virtual time, in front of scripted destinations and the real server layer.

mod bodies;
mod isolation;
mod jobs;
mod threads;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Channel, Full};
use jettison::client::{AnswerBody, BreakerState, CallBody, Client};
use jettison::policy::{CallPolicy, Fallback};
use jettison::{ClientLayer, Context, Level, Reason, Refusal, ServerLayer};
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};

type Body = Full<Bytes>;
type Remote<B = Body> = Client<BoxCloneSyncService<Request<CallBody<B>>, Response<Body>, Infallible>>;
type Seen = Arc<Mutex<Vec<(HeaderMap, Bytes)>>>;
type Fields = &'static [(&'static str, &'static str)];

const SECOND: Duration = Duration::from_secs(1);
const OVERLOAD: Fields = &[("jettison-refused", "overload"), ("retry-after", "1")];

/// A destination that gives `status` and `fields`, except that `/ok` succeeds and `/hang` never answers.
fn remote<B>(layer: &ClientLayer, status: u16, fields: Fields) -> (Remote<B>, Seen)
where
    B: http_body::Body<Data = Bytes, Error = Infallible> + Unpin + Send + 'static,
{
    let seen = Seen::default();
    let log = seen.clone();
    let service = service_fn(move |request: Request<CallBody<B>>| {
        let log = log.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            log.lock().unwrap().push((head.headers, body));
            let response = match head.uri.path() {
                "/hang" => std::future::pending().await,
                "/ok" => Response::builder(),
                _ => fields.iter().fold(Response::builder().status(status), |to, (k, v)| to.header(*k, *v)),
            };
            Ok(response.body(Body::default()).unwrap())
        }
    });
    (layer.layer(BoxCloneSyncService::new(service)), seen)
}

async fn get(client: &Remote, url: &str) -> Response<AnswerBody<Body>> {
    client.clone().oneshot(Request::get(url).body(Body::default()).unwrap()).await.unwrap()
}

async fn post(client: &Remote) -> Response<AnswerBody<Body>> {
    client.clone().oneshot(Request::post("http://a/").body("order".into()).unwrap()).await.unwrap()
}

fn field(seen: &Seen, name: &str) -> Vec<String> {
    let text =
        |headers: &HeaderMap| headers.get(name).map_or("-", |value| value.to_str().unwrap()).to_owned();
    seen.lock().unwrap().iter().map(|(headers, _)| text(headers)).collect()
}

fn held<B>(response: &Response<B>) -> Option<Reason> {
    response.extensions().get::<Refusal>().map(|refusal| refusal.reason)
}

#[tokio::test(start_paused = true)]
async fn calls_inherit_and_can_be_overridden() {
    let (client, seen) = remote(&ClientLayer::new().own("*.internal"), 200, &[]);
    let context = Context::new(Level::Sheddable).with_deadline(Some(jettison::now() + SECOND));
    let calls = async {
        sleep(SECOND / 4).await;
        get(&client, "http://orders.internal:81/").await;
        jettison::at_level(Level::CriticalPlus, get(&client, "http://partner.example/")).await;
        let one = Request::get("http://a/").extension(Level::SheddablePlus).body(Body::default()).unwrap();
        jettison::with_timeout(SECOND / 10, client.clone().oneshot(one)).await.unwrap();
        let client = client.clone();
        jettison::spawn(async move { get(&client, "http://audit.internal/").await }).await.unwrap();
    };
    context.with_tenant(http::HeaderValue::from_static("acme")).scope(calls).await;
    get(&client, "http://orders.internal/").await;
    assert_eq!(
        field(&seen, "criticality"),
        ["sheddable", "critical_plus", "sheddable_plus", "sheddable", "-"]
    );
    assert_eq!(field(&seen, "request-timeout-ms"), ["750", "750", "100", "-", "-"]);
    assert_eq!(field(&seen, "jettison-tenant"), ["acme", "-", "-", "acme", "-"]);
}

#[tokio::test(start_paused = true)]
async fn deadlines_that_run_out_stop_their_own_calls_and_no_others() {
    let (client, seen) = remote(&ClientLayer::new(), 200, &[]);
    let unsent = jettison::with_timeout(Duration::ZERO, get(&client, "http://a/")).await;
    assert_eq!((held(&unsent), seen.lock().unwrap().len()), (Some(Reason::Deadline), 0));
    for _ in 0..500 {
        let late = jettison::with_timeout(SECOND / 20, get(&client, "http://a/hang")).await;
        assert_eq!((late.status().as_u16(), late.headers().get("jettison-refused")), (504, None));
    }
    assert_eq!(get(&client, "http://a/").await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_refused_post_is_repeated_after_the_pause_asked_for() {
    let (client, seen) = remote(&ClientLayer::new(), 503, OVERLOAD);
    for _ in 0..20 {
        get(&client, "http://a/ok").await;
    }
    seen.lock().unwrap().clear();
    let start = Instant::now();
    assert_eq!(post(&client).await.headers()["jettison-retry"], "no");
    assert!(start.elapsed() >= 2 * SECOND);
    assert_eq!(field(&seen, "jettison-attempt"), ["-", "1", "2"]);
    assert!(seen.lock().unwrap().iter().all(|(_, body)| body == "order"));
}

#[tokio::test(start_paused = true)]
async fn what_may_have_done_work_or_was_given_up_on_is_not_repeated() {
    let (client, seen) = remote(&ClientLayer::new(), 503, &[]);
    post(&client).await;
    assert_eq!(seen.lock().unwrap().len(), 1);
    get(&client, "http://a/").await;
    assert_eq!(seen.lock().unwrap().len(), 4);
    let pushback: Fields = &[("grpc-status", "14"), ("grpc-retry-pushback-ms", "-1")];
    let next_century: Fields = &[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")];
    for (status, fields) in [(503, &[("jettison-retry", "no")][..]), (200, pushback), (429, next_century)] {
        let (client, seen) = remote(&ClientLayer::new(), status, fields);
        get(&client, "http://a/").await;
        assert_eq!(seen.lock().unwrap().len(), 1, "{fields:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_streamed_body_arrives_whole_and_once() {
    let (client, seen) = remote(&ClientLayer::new(), 503, OVERLOAD);
    let (mut sender, body) = Channel::<Bytes>::new(2);
    sender.send_data("a".into()).await.unwrap();
    let call = tokio::spawn(client.oneshot(Request::put("http://a/").body(body).unwrap()));
    sleep(60 * SECOND).await;
    sender.send_data("b".into()).await.unwrap();
    drop(sender);
    assert_eq!(call.await.unwrap().unwrap().status(), 503);
    assert_eq!(seen.lock().unwrap().iter().map(|(_, body)| body).collect::<Vec<_>>(), ["ab"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_gave_up_tells_its_callers_not_to_retry() {
    let (client, _) = remote(&ClientLayer::new(), 503, OVERLOAD);
    for (url, told) in [("http://a/", true), ("http://b/ok", false)] {
        let client = client.clone();
        let handler = service_fn(move |_| {
            let client = client.clone();
            async move {
                jettison::at_level(Level::Sheddable, get(&client, url)).await;
                Response::builder().status(500).body(Body::default())
            }
        });
        let response =
            ServerLayer::new().layer(handler).oneshot(Request::new(Body::default())).await.unwrap();
        assert_eq!(response.headers().contains_key("jettison-retry"), told);
    }
}

#[tokio::test(start_paused = true)]
async fn only_calls_to_the_destination_in_trouble_are_held_back() {
    for (status, fields, expected) in [
        (503, &[("jettison-refused", "overload"), ("jettison-retry", "no")][..], Some(Reason::Throttled)),
        (500, &[], Some(Reason::Breaker)),
        (504, &[], Some(Reason::Breaker)),
        (429, &[], Some(Reason::Breaker)),
        (429, &[("jettison-refused", "quota"), ("jettison-retry", "no")], None),
        (400, &[], None),
        (404, &[], None),
    ] {
        let (client, _) = remote(&ClientLayer::new(), status, fields);
        let mut reasons = Vec::new();
        for _ in 0..200 {
            reasons.extend(held(&jettison::with_timeout(SECOND, get(&client, "http://a/")).await));
            assert_eq!(get(&client, "http://b/ok").await.status(), 200);
        }
        reasons.dedup();
        assert_eq!(reasons, Vec::from_iter(expected), "{status} {fields:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_gives_the_fallback_and_recovers_despite_cancelled_trials() {
    let layer = ClientLayer::new()
        .policy(CallPolicy { timeout: SECOND / 10, attempts: 1, ..CallPolicy::default() })
        .fallback(&Fallback { body: "[]".into(), ..Fallback::default() });
    let (client, _) = remote(&layer, 200, &[]);
    for _ in 0..5 {
        assert_eq!(get(&client, "http://a/hang").await.status(), 504);
    }
    assert_eq!(get(&client, "http://a/").await.into_body().collect().await.unwrap().to_bytes(), "[]");
    sleep(2 * SECOND).await;
    for _ in 0..5 {
        tokio::time::timeout(SECOND / 20, get(&client, "http://a/hang")).await.unwrap_err();
    }
    for _ in 0..3 {
        assert_eq!(held(&get(&client, "http://a/").await), None);
    }
    let state = layer.snapshot()["a"];
    assert_eq!((state.breaker, state.in_flight), (BreakerState::Closed, 0));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_was_never_sent_is_not_answered_with_success() {
    for (status, expected) in [(200, 503), (409, 409)] {
        let (client, _) =
            remote(&ClientLayer::new().fallback(&Fallback { status, ..Fallback::default() }), 500, &[]);
        while held(&get(&client, "http://a/").await).is_none() {}
        assert_eq!(get(&client, "http://a/").await.status(), status);
        assert_eq!(post(&client).await.status(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_contained_when_every_caller_gives_up_before_the_timeout() {
    for leaves in [false, true] {
        let (client, seen) = remote(&ClientLayer::new(), 200, &[]);
        for _ in 0..30 {
            let call = get(&client, "http://a/hang");
            if leaves {
                drop(tokio::time::timeout(SECOND / 2, call).await);
            } else {
                jettison::with_timeout(SECOND / 2, call).await;
            }
        }
        assert!(seen.lock().unwrap().len() <= 11);
    }
}

#[tokio::test]
async fn ten_thousand_quiet_callers_are_told_not_to_retry_by_the_server() {
    let policy = jettison::policy_file::parse("[limit]\nmin = 1\nmax = 1\nqueue = 0").unwrap();
    let server = ServerLayer::from_policy(&policy);
    let _only_slot = server.gate().admit(jettison::Work::default()).await.unwrap();
    let service = server.layer(service_fn(|_| async { Ok::<_, Infallible>(Response::new(Body::default())) }));
    tokio::time::pause();
    let mut most = 0;
    for _ in 0..10_000 {
        let layer = ClientLayer::new();
        layer.layer(service.clone()).oneshot(Request::new(Body::default())).await.unwrap();
        most = layer.snapshot()["#1"].levels[Level::Critical].retries.max(most);
    }
    assert_eq!(most, 1, "each could afford two retries");
}
