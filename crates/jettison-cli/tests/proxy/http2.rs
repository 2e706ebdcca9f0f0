use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{HeaderMap, Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::harness::{Proxy, mirror};

type Call = (Request<RecvStream>, SendResponse<Bytes>);

/// A cleartext HTTP/2 upstream that hands each call to the test.
async fn upstream() -> (SocketAddr, mpsc::Receiver<Call>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (calls, received)) = (listener.local_addr().unwrap(), mpsc::channel(8));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let calls = calls.clone();
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(stream).await.unwrap();
                while let Some(Ok(call)) = connection.accept().await {
                    calls.send(call).await.unwrap();
                }
            });
        }
    });
    (address, received)
}

async fn client(proxy: &Proxy) -> SendRequest<Bytes> {
    client_with_window(proxy, 65_535).await
}

async fn client_with_window(proxy: &Proxy, window: u32) -> SendRequest<Bytes> {
    let stream = TcpStream::connect(proxy.address("listen")).await.unwrap();
    let (sender, connection) =
        h2::client::Builder::new().initial_window_size(window).handshake(stream).await.unwrap();
    tokio::spawn(connection);
    sender.ready().await.unwrap()
}

fn grpc() -> Request<()> {
    let request = Request::post("http://shop.example/shop.Till/Pay");
    request.header("content-type", "application/grpc").header("te", "trailers").body(()).unwrap()
}

#[tokio::test]
async fn grpc_streams_both_ways_to_a_cleartext_upstream() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "");
    let (answer, mut up) = client(&proxy).await.send_request(grpc(), false).unwrap();
    let (mut request, mut respond) = calls.recv().await.unwrap();
    assert_eq!(request.uri(), "http://shop.example/shop.Till/Pay");
    assert_eq!(request.headers()["te"], "trailers");
    let mut down = respond.send_response(Response::new(()), false).unwrap();
    let mut answer = answer.await.unwrap().into_body();
    for word in ["one", "two"] {
        up.send_data(word.into(), false).unwrap();
        down.send_data(request.body_mut().data().await.unwrap().unwrap(), false).unwrap();
        assert_eq!(answer.data().await.unwrap().unwrap(), word);
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 5.into())]);
    down.send_trailers(trailers.clone()).unwrap();
    assert_eq!(answer.trailers().await.unwrap(), Some(trailers));
}

#[tokio::test]
async fn a_cancelled_call_is_cancelled_upstream() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "");
    let mut client = client(&proxy).await;
    let (_answer, mut up) = client.send_request(grpc(), true).unwrap();
    let (_request, mut respond) = calls.recv().await.unwrap();
    up.send_reset(Reason::CANCEL);
    assert_eq!(std::future::poll_fn(|cx| respond.poll_reset(cx)).await.unwrap(), Reason::CANCEL);
}

#[tokio::test]
async fn a_call_is_sent_again_only_if_the_upstream_did_not_start_on_it() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "");
    let (answer, mut up) = client(&proxy).await.send_request(grpc(), false).unwrap();
    up.send_data("order".into(), true).unwrap();
    for reason in [Reason::REFUSED_STREAM, Reason::INTERNAL_ERROR] {
        let (mut request, mut respond) = calls.recv().await.unwrap();
        assert_eq!(request.body_mut().data().await.unwrap().unwrap(), "order");
        respond.send_reset(reason);
    }
    let answer = answer.await.unwrap();
    assert_eq!(answer.headers()["grpc-status"], "14");
    assert_eq!(answer.headers()["jettison-error"], "upstream-failed");
    assert!(calls.try_recv().is_err());
}

#[tokio::test]
async fn an_http2_request_reaches_an_http1_upstream_in_its_form() {
    let proxy = Proxy::before(mirror(""), "");
    let request = Request::get("http://shop.example/a?b").header("cookie", "a=1").header("cookie", "b=2");
    let (answer, _) = client(&proxy).await.send_request(request.body(()).unwrap(), true).unwrap();
    let seen = answer.await.unwrap().into_body().data().await.unwrap().unwrap();
    let seen = String::from_utf8_lossy(&seen);
    for line in ["GET /a?b HTTP/1.1", "host: shop.example", "cookie: a=1; b=2", "via: 2 jettison"] {
        assert!(seen.lines().any(|other| other == line), "{line} is not in {seen}");
    }
}

#[tokio::test]
async fn a_caller_that_grants_no_window_is_reset_but_a_slow_one_is_served() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "[connections]\nidle_timeout = '1s'");
    let mut client = client_with_window(&proxy, 100).await;
    let mut download = async || {
        let (answer, _) = client.send_request(grpc(), true).unwrap();
        let (_, mut respond) = calls.recv().await.unwrap();
        let mut down = respond.send_response(Response::new(()), false).unwrap();
        down.send_data(vec![0; 16_000].into(), false).unwrap();
        (answer.await.unwrap().into_body(), down)
    };
    let (mut slow, _open) = download().await;
    let (mut stalled, mut abandoned) = download().await;
    let mut read_a_little = async || {
        let length = slow.data().await.unwrap().unwrap().len();
        slow.flow_control().release_capacity(length).unwrap();
    };
    let mut reset = std::pin::pin!(std::future::poll_fn(|cx| abandoned.poll_reset(cx)));
    while timeout(Duration::from_millis(100), &mut reset).await.is_err() {
        read_a_little().await;
    }
    for _ in 0..3 {
        read_a_little().await;
    }
    assert_eq!(stalled.data().await.unwrap().unwrap().len(), 100);
    assert_eq!(stalled.data().await.unwrap().unwrap_err().reason(), Some(Reason::CANCEL));
}

#[tokio::test]
async fn large_bodies_pass_whole_through_small_windows() {
    let proxy = Proxy::before(mirror(""), "");
    let sent: String = (0..200_000).map(|number| format!("{number},")).collect();
    let request = Request::post("http://shop.example/").header("content-length", sent.len());
    let (answer, mut up) = client(&proxy).await.send_request(request.body(()).unwrap(), false).unwrap();
    up.send_data(sent.clone().into(), true).unwrap();
    let (mut body, mut seen) = (answer.await.unwrap().into_body(), Vec::new());
    while let Some(chunk) = body.data().await.transpose().unwrap() {
        body.flow_control().release_capacity(chunk.len()).unwrap();
        seen.extend(chunk);
    }
    assert!(seen.ends_with(format!("\r\n\r\n{sent}").as_bytes()));
}

#[tokio::test]
async fn a_refused_head_request_gets_a_date_and_no_body() {
    let proxy = Proxy::before(mirror(""), "");
    let request = Request::head("http://shop.example/").header("request-timeout-ms", 0);
    let (answer, _) = client(&proxy).await.send_request(request.body(()).unwrap(), true).unwrap();
    let answer = answer.await.unwrap();
    assert_eq!(answer.status(), 504);
    assert!(answer.headers().contains_key("date") && answer.body().is_end_stream());
}

#[tokio::test]
async fn a_body_that_the_upstream_breaks_off_never_looks_whole() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "");
    let (answer, _) = client(&proxy).await.send_request(grpc(), true).unwrap();
    let mut down = calls.recv().await.unwrap().1.send_response(Response::new(()), false).unwrap();
    let mut body = answer.await.unwrap().into_body();
    down.send_reset(Reason::ENHANCE_YOUR_CALM);
    assert_eq!(body.data().await.unwrap().unwrap_err().reason(), Some(Reason::ENHANCE_YOUR_CALM));
}

#[tokio::test]
async fn a_grpc_stream_may_be_silent_but_a_call_must_be_answered() {
    let (address, mut calls) = upstream().await;
    let proxy = Proxy::before(address, "[connections]\nresponse_timeout = '4s'");
    let mut client = client(&proxy).await;
    let watch =
        Request::post("http://shop.example/shop.Till/Watch").header("content-type", "application/grpc");
    let (news, _) = client.send_request(watch.body(()).unwrap(), true).unwrap();
    let (_, mut watched) = calls.recv().await.unwrap();
    let done = || Response::builder().header("grpc-status", 0).body(()).unwrap();

    // One answer shows that the method is no stream.
    let (answer, _) = client.send_request(grpc(), true).unwrap();
    calls.recv().await.unwrap().1.send_response(done(), true).unwrap();
    answer.await.unwrap();
    let (answer, _) = client.send_request(grpc(), true).unwrap();
    assert_eq!(answer.await.unwrap().headers()["jettison-error"], "upstream-timeout");

    watched.send_response(done(), true).unwrap();
    assert_eq!(news.await.unwrap().headers()["grpc-status"], "0");
}
