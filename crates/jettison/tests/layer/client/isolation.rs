//! Against the real server layer: whose calls its refusals hold back.

use jettison::ResponseBody;

use super::*;

pub(super) type Served =
    Client<BoxCloneSyncService<Request<CallBody<Body>>, Response<ResponseBody<Body>>, Infallible>>;

/// A server that has no room on `/batch` until the slot that comes with it is dropped, and room on other paths.
pub(super) async fn crowded(route: &str) -> (Served, ClientLayer, jettison::Slot) {
    let policy = format!(
        "limit = {{ fixed = 1, queue = 0 }}\nroutes = [{{ path = '/batch', criticality = 'sheddable', {route} }}]"
    );
    let full = ServerLayer::from_policy(&jettison::policy_file::parse(&policy).unwrap());
    let slot = full.gate().admit(jettison::Work::default()).await.unwrap();
    let work = service_fn(|_| async { Ok::<_, Infallible>(Response::new(Body::from("done"))) });
    let (full, free) = (full.layer(work), ServerLayer::new().layer(work));
    let server = service_fn(move |request: Request<CallBody<Body>>| {
        if request.uri().path() == "/batch" { &full } else { &free }.clone().oneshot(request)
    });
    let layer = ClientLayer::new().policy(CallPolicy { attempts: 1, ..CallPolicy::default() });
    (layer.layer(BoxCloneSyncService::new(server)), layer, slot)
}

#[tokio::test(start_paused = true)]
async fn a_refused_batch_route_is_throttled_and_a_protected_one_is_not() {
    for (route, label) in [("", None), ("", Some(Level::Critical)), ("fallback = {}", None)] {
        let (client, layer, _slot) = crowded(route).await;
        for number in 0..1000 {
            let path = if number % 10 == 0 { "/checkout" } else { "/batch" };
            let mut request = Request::get(path).body(Body::default()).unwrap();
            label.into_iter().for_each(|level| _ = request.extensions_mut().insert(level));
            let response = client.clone().oneshot(request).await.unwrap();
            assert!(path == "/batch" || response.status() == 200, "{route} {label:?}");
        }
        assert!(layer.snapshot()["#1"].levels[Level::Sheddable].throttled > 800, "{route} {label:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_tenant_or_low_level_that_fails_cuts_off_nobody_else() {
    let by = |tenant: &str, level| Context::new(level).with_tenant(tenant);
    let no_room: Fields =
        &[("jettison-refused", "overload"), ("criticality", "critical"), ("jettison-retry", "no")];
    for (troubled, status, fields) in [
        (by("noisy", Level::Critical), 500, &[][..]),
        (by("noisy", Level::Critical), 503, no_room),
        (by("quiet", Level::Sheddable), 500, &[]),
    ] {
        let (client, _) = remote(&ClientLayer::new(), status, fields);
        let mut held_back = 0;
        for number in 1..=1000 {
            held_back += held(&troubled.clone().scope(get(&client, "http://a/")).await).iter().count();
            if number % 50 == 0 {
                let response = by("quiet", Level::Critical).scope(get(&client, "http://a/ok")).await;
                assert_eq!(response.status(), 200, "{troubled:?} {status}");
            }
        }
        assert!(held_back > 900, "{troubled:?} {status}: {held_back}");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_a_hanging_dependency_leave_the_gate_to_others() {
    for others_are_answered in [false, true] {
        let (client, _) = remote(&ClientLayer::new(), 200, &[]);
        get(&client, "http://a/ok").await;
        let policy = jettison::policy_file::parse("limit = { fixed = 1, queue = 0 }").unwrap();
        let calls = client.clone();
        let server = ServerLayer::from_policy(&policy).layer(service_fn(move |request: Request<_>| {
            let (client, url) = (calls.clone(), format!("http://a{}", request.uri()));
            async move { Ok::<_, Infallible>(jettison::with_timeout(10 * SECOND, get(&client, &url)).await) }
        }));
        let ask = |path| server.clone().oneshot(Request::get(path).body(Body::default()).unwrap());
        tokio::spawn(ask("/hang"));
        for _ in 0..3 {
            sleep(SECOND / 20).await;
            if others_are_answered {
                get(&client, "http://a/ok").await;
            }
        }
        assert_eq!(ask("/ok").await.unwrap().status(), if others_are_answered { 503 } else { 200 });
    }
}
