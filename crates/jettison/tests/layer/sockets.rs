//! The layer in real axum, hyper and tonic servers on loopback.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::post;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use jettison::{Context, Level, Peer, Work};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::server::TcpIncoming;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;

use crate::support::layer;

/// Health checks are ordinary calls here, so that tonic's health service can stand for any other.
const POLICY: &str = "trust = ['127.0.0.1']\nhealth_paths = []\nlimit = { fixed = 1, queue = 0 }";
const LABELLED: &str = "criticality: critical_plus\r\ncontent-length: 2\r\n\r\nhi";

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn post_raw(address: SocketAddr, rest: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
    socket
        .write_all(format!("POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{rest}").as_bytes())
        .await
        .unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn axum_gives_the_peers_address_and_a_refused_upload_is_not_invited() {
    let (layer, (listener, address)) = (layer(POLICY), listen().await);
    let echo = async |context: Context, body: String| format!("{body} {}", context.level());
    let app = Router::new().route("/", post(echo)).layer(layer.clone());
    tokio::spawn(
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future(),
    );
    assert!(post_raw(address, LABELLED).await.ends_with("hi critical_plus"));

    let _busy = layer.gate().admit(Work::default()).await.unwrap();
    let refused = post_raw(address, "expect: 100-continue\r\ncontent-length: 9\r\n\r\n").await;
    assert!(refused.starts_with("HTTP/1.1 503"), "{refused}");
}

#[tokio::test]
async fn hyper_serves_one_service_for_each_peer() {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        let (socket, from) = listener.accept().await.unwrap();
        let level = tower::service_fn(async |_| {
            Ok::<_, Infallible>(http::Response::new(Context::current().unwrap().level().to_string()))
        });
        let service = TowerToHyperService::new(layer(POLICY).layer(level).for_peer(Peer::new(from.ip())));
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service).await
    });
    assert!(post_raw(address, LABELLED).await.ends_with("critical_plus"));
}

#[tokio::test]
async fn tonic_calls_are_admitted_and_refused_and_its_streams_hold_no_slot() {
    let (layer, (listener, address)) = (layer(POLICY), listen().await);
    let (_reporter, health) = tonic_health::server::health_reporter();
    let server = tonic::transport::Server::builder().layer(layer.clone()).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    let channel = tonic::transport::Endpoint::try_from(format!("http://{address}")).unwrap().connect().await;
    let mut client = HealthClient::new(channel.unwrap());

    let mut labelled = tonic::Request::new(HealthCheckRequest::default());
    labelled.metadata_mut().insert("criticality", "critical_plus".parse().unwrap());
    client.check(labelled).await.unwrap();
    assert_eq!(layer.snapshot().gate.levels[Level::CriticalPlus].admitted, 1);

    let mut watch = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    watch.message().await.unwrap().unwrap();
    let seated = async {
        while layer.snapshot().streams.open == 0 {
            crate::support::pause(10).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), seated).await.unwrap();

    let _busy = layer.gate().admit(Work::default()).await.unwrap();
    let status = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert_eq!(status.metadata().get("jettison-refused").unwrap(), "overload");
}
