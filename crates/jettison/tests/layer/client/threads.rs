//! Threads count their own calls, and the totals must still be exact.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_call_is_counted_once_and_the_bound_holds() {
    static AT_ONCE: AtomicU32 = AtomicU32::new(0);
    let layer = ClientLayer::new().policy(CallPolicy { max_in_flight: 100, ..CallPolicy::default() });
    let client = layer.layer(service_fn(|request: Request<_>| async move {
        assert!(AT_ONCE.fetch_add(1, SeqCst) < 100);
        tokio::task::yield_now().await;
        AT_ONCE.fetch_sub(1, SeqCst);
        Response::builder().status(if request.uri() == "/bad" { 500 } else { 200 }).body(Body::default())
    }));
    let mut total = 0;
    for callers in [8, 300, 8] {
        let caller = |_| {
            let client = client.clone();
            async move {
                for number in 0..200 {
                    let request = Request::get(if number == 77 { "/bad" } else { "/" }).body(Body::default());
                    client.clone().oneshot(request.unwrap()).await.unwrap();
                }
            }
        };
        (0..callers).map(caller).collect::<tokio::task::JoinSet<_>>().join_all().await;
        total += callers * 200;
        let state = layer.snapshot()["#1"];
        let counts = state.levels[Level::Critical];
        assert_eq!((counts.sent + counts.breaker, state.in_flight), (total, 0));
    }
}
