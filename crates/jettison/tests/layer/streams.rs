use http_body_util::BodyExt;
use jettison::{Level, StreamSeat};

use crate::support::*;

const ONE: &str = "limit.fixed = 1";
const WORK: &str = "limit.fixed = 1\nroutes = [{ path = '/generate', streaming = 'work' }]";
const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
const WANTS_EVENTS: (&str, &str) = ("accept", "text/event-stream");

#[tokio::test(start_paused = true)]
async fn streams_and_long_bodies_hold_seats_and_no_slots() {
    let mut harness = Harness::new(ONE);
    let mut open = Vec::new();
    for (path, headers) in [("/events", &[EVENTS][..]), ("/events", &[EVENTS]), ("/download", &[])] {
        let (sender, head) = streamed(headers);
        open.push((sender, harness.exchange(request(path, &[]), head).await));
    }
    assert_eq!(harness.held(), (0, 3));
    drop(open);
    assert_eq!(harness.held(), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_upgraded_connection_counts_while_its_seat_is_kept() {
    let mut harness = Harness::new(ONE);
    let mut answer = harness.exchange(request("/ws", &[("upgrade", "websocket")]), response(101, &[])).await;
    let seat = answer.extensions_mut().remove::<StreamSeat>().unwrap();
    drop(answer);
    assert_eq!(harness.held(), (0, 1));
    drop(seat);
    assert_eq!(harness.held(), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn lower_levels_stop_short_of_the_stream_bound() {
    let mut harness = Harness::new("limit.streams = 5");
    let mut calls = Vec::new();
    for (level, open) in [("sheddable", 3), ("sheddable_plus", 4), ("critical", 5)] {
        for _ in 0..6 {
            harness.get("/events", &[WANTS_EVENTS, ("criticality", level)]).await;
            calls.extend(harness.next_call().await);
        }
        assert_eq!((calls.len(), harness.held().1), (open, open as u32));
    }
    assert_eq!(harness.snapshot().streams.refused[Level::Sheddable], 3);
    assert_eq!(harness.exchange(request("/", &[]), response(200, &[])).await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn streams_that_are_silent_before_their_head_give_way() {
    for (asked, millis) in [(WANTS_EVENTS, 100), (GRPC, 3_100)] {
        let harness = Harness::new(ONE);
        for _ in 0..20 {
            harness.get("/watch", &[asked]).await;
        }
        pause(millis).await;
        assert_eq!(harness.held(), (0, 20), "{asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn asking_for_a_stream_is_no_way_around_the_limit() {
    let mut harness = Harness::new(ONE);
    harness.exchange(request("/search", &[WANTS_EVENTS]), response(200, &[])).await;
    let _first = harness.start(request("/search", &[WANTS_EVENTS])).await;
    harness.get("/search", &[WANTS_EVENTS]).await;
    pause(2_000).await;
    assert!(harness.next_call().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_class_whose_callers_give_up_unanswered_is_no_longer_taken_for_a_stream() {
    for asked in [&[WANTS_EVENTS][..], &[GRPC, ("grpc-timeout", "4S")]] {
        let mut harness = Harness::new(ONE);
        let (_call, answer) = harness.start(request("/hung", asked)).await;
        pause(4_000).await;
        assert_eq!(harness.held(), (0, 1));
        answer.abort();
        settle().await;
        let _next = harness.start(request("/hung", asked)).await;
        assert_eq!(harness.held().0, 1, "{asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_known_stream_is_still_refused_by_level_in_overload() {
    let mut harness = Harness::new(ONE);
    harness.exchange(request("/events", &[]), streamed(&[EVENTS]).1).await;
    let _busy = harness.occupy().await;
    assert_eq!(harness.get("/events", &[("criticality", "sheddable")]).await.await.unwrap().status(), 503);
    assert_eq!(harness.held(), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_method_that_streams_is_remembered() {
    let mut harness = Harness::new(ONE);
    let (mut sender, head) = streamed(&[GRPC]);
    read_eagerly(harness.exchange(request("/pkg.S/Watch", &[GRPC]), head).await);
    for _ in 0..3 {
        sender.send_data(EMPTY_MESSAGE).await.unwrap();
        pause(600).await;
        assert_eq!(harness.held(), (0, 1));
    }
    let _silent = harness.start(request("/pkg.S/Watch", &[GRPC])).await;
    assert_eq!(harness.held(), (0, 2));
    assert_eq!(harness.snapshot().gate.latency_seconds, None);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_reads_a_unary_answer_loses_its_slot() {
    let mut harness = Harness::new(ONE);
    harness.exchange(request("/pkg.S/Get", &[GRPC]), response(200, &[("grpc-status", "0")])).await;
    let (_sender, head) = streamed(&[GRPC]);
    let _unread = harness.exchange(request("/pkg.S/Get", &[GRPC]), head).await;
    pause(100).await;
    assert_eq!(harness.held(), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_gives_up_its_slot_and_takes_one_again_for_its_work() {
    let mut harness = Harness::new(ONE);
    let (mut sender, body) = open_body();
    let (mut call, _answer) = harness.start(request("/upload", &[]).map(|_| body)).await;
    let reader = tokio::spawn(async move {
        call.request.body_mut().collect().await.unwrap();
        call
    });
    // No single gap is long; they add up.
    for _ in 0..10 {
        pause(10).await;
        sender.send_data("x".into()).await.unwrap();
    }
    assert_eq!(harness.held(), (0, 1));
    assert_eq!(harness.exchange(request("/", &[]), response(200, &[])).await.status(), 200);

    drop(sender);
    let call = reader.await.unwrap();
    pause(500).await;
    assert_eq!(harness.held(), (1, 0));
    call.ok().await;
    assert_eq!(harness.held(), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_the_work_keeps_its_slot_and_is_measured_at_its_eighth_chunk() {
    let mut harness = Harness::new(WORK);
    let (mut sender, head) = streamed(&[EVENTS]);
    let reader = read_eagerly(harness.exchange(request("/generate", &[WANTS_EVENTS]), head).await);
    for _ in 0..200 {
        pause(100).await;
        sender.send_data("token".into()).await.unwrap();
        assert_eq!(harness.held(), (1, 0));
    }
    drop(sender);
    reader.await.unwrap();
    assert_eq!(harness.held(), (0, 0));
    let sample = harness.snapshot().gate.latency_seconds.unwrap();
    assert!((0.79..0.82).contains(&sample), "{sample}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_of_work_gives_no_sample_and_in_the_end_loses_its_slot() {
    let mut harness = Harness::new(WORK);
    let (mut sender, head) = streamed(&[EVENTS]);
    let mut answer = harness.exchange(request("/generate", &[]), head).await;
    for chunk in 0..12 {
        sender.send_data("token".into()).await.unwrap();
        pause(450).await;
        assert_eq!(harness.held().0, u32::from(chunk < 11));
        answer.body_mut().frame().await;
    }
    assert_eq!(harness.snapshot().gate.latency_seconds, None);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_body_keeps_the_level_and_only_a_grpc_deadline() {
    let mut harness = Harness::with_layer(layer("").internal());
    for (content_type, has_deadline) in [(EVENTS, false), (GRPC, true)] {
        let (mut sender, body) = open_body();
        let body = body.map_frame(|_| {
            let context = jettison::Context::current().unwrap();
            let text = format!("{} {}", context.level(), context.deadline().is_some());
            http_body::Frame::data(bytes::Bytes::from(text))
        });
        sender.send_data(EMPTY_MESSAGE).await.unwrap();
        drop(sender);
        let labels = [content_type, ("criticality", "sheddable"), ("request-timeout-ms", "100")];
        let head = response(200, &[content_type]).map(|_| axum::body::Body::new(body));
        let answer = harness.exchange(request("/feed", &labels), head).await;
        assert_eq!(text(answer).await, format!("sheddable {has_deadline}"));
    }
}
