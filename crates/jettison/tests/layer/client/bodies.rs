//! Bodies that take time, in either direction.

use super::*;

#[tokio::test(start_paused = true)]
async fn the_timeout_starts_when_an_upload_ends() {
    let (client, _) = remote(&ClientLayer::new(), 200, &[]);
    let (mut sender, body) = Channel::<Bytes>::new(2);
    let call = tokio::spawn(client.oneshot(Request::put("http://a/hang").body(body).unwrap()));
    sleep(100 * SECOND).await;
    sender.send_data("a".into()).await.unwrap();
    drop(sender);
    let ended = Instant::now();
    assert_eq!(call.await.unwrap().unwrap().status(), 504);
    assert_eq!(ended.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_the_destination_stops_reading_times_out() {
    let deaf = service_fn(|request| async {
        let _unread = request;
        std::future::pending::<Result<Response<Body>, Infallible>>().await
    });
    let (_sender, body) = Channel::<Bytes>::new(2);
    let response = ClientLayer::new().layer(deaf).oneshot(Request::new(body)).await.unwrap();
    assert_eq!(response.status(), 504);
}

#[tokio::test(start_paused = true)]
async fn callers_that_leave_during_their_own_slow_uploads_open_no_breaker() {
    let (client, seen) = remote(&ClientLayer::new(), 200, &[]);
    for _ in 0..30 {
        let (_sender, body) = Channel::<Bytes>::new(2);
        let call = client.clone().oneshot(Request::put("http://a/").body(body).unwrap());
        tokio::time::timeout(5 * SECOND, call).await.unwrap_err();
    }
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_in_flight_until_its_body_ends_or_is_dropped() {
    let layer = ClientLayer::new().policy(CallPolicy { max_in_flight: 20, ..CallPolicy::default() });
    let client =
        layer.layer(service_fn(|_| async { Ok::<_, Infallible>(Response::new(Channel::<Bytes>::new(1).1)) }));
    let mut answers = Vec::new();
    for number in 0..25 {
        answers.push(client.clone().oneshot(Request::new(Body::default())).await.unwrap());
        assert_eq!(held(&answers[number]), (number >= 20).then_some(Reason::Breaker));
    }
    for answer in &mut answers[..5] {
        assert!(answer.body_mut().frame().await.is_none());
    }
    assert_eq!(layer.snapshot()["#1"].in_flight, 15);
    drop(answers);
    assert_eq!(layer.snapshot()["#1"].in_flight, 0);
}
