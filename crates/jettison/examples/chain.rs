//! Three services in a row: axum, then tonic, then a plain service behind the proxy.
//!
//! The last can do 200 requests a second. Only the first knows what a request is for.
//!
//! ```sh
//! cargo run -p jettison --example chain --features axum,tonic,reqwest &
//! jettison proxy --listen 127.0.0.1:4003 --upstream http://127.0.0.1:4004 --admin 4013 --trust 127.0.0.1/32 &
//! jettison trace http://127.0.0.1:4001/checkout --admin 4011 --admin 4012 --admin 4013
//! cargo run -p jettison --example chain --features axum,tonic,reqwest -- 3   # three times capacity
//! ```

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::routing::{get, post};
use http::StatusCode;
use http::uri::PathAndQuery;
use jettison::client::GrpcChannel;
use jettison::{Admin, ClientLayer, Level, ServerLayer, policy_file};
use reqwest_middleware::ClientWithMiddleware;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use tower::{BoxError, service_fn};

const CAPACITY: u32 = 200;
const METHOD: &str = "/shop.Stock/Count";
const FRONT: &str = r#"
routes = [
  { path = "/checkout", criticality = "critical_plus", timeout = "1s" },
  { path = "/report", criticality = "sheddable_plus", timeout = "1s" },
]"#;
/// Without this an inner hop demotes the label and ignores the deadline.
const INNER: &str = r#"trust = ["127.0.0.1/32"]"#;

/// This is what a generated tonic client does.
async fn front(State(channel): State<GrpcChannel<Channel>>) -> Result<String, StatusCode> {
    let mut stock = tonic::client::Grpc::new(channel);
    stock.ready().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
    let call = stock.unary(tonic::Request::new(()), PathAndQuery::from_static(METHOD), ProstCodec::default());
    call.await.map(tonic::Response::into_inner).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

/// And this is what a generated tonic server does.
async fn middle(
    State(http): State<ClientWithMiddleware>,
    request: Request,
) -> http::Response<tonic::body::Body> {
    let count = service_fn(|_: tonic::Request<()>| async {
        let unavailable = |_| Status::unavailable("the store did not answer");
        let response = http
            .get("http://127.0.0.1:4003/")
            .send()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        let text = response.error_for_status().map_err(unavailable)?.text().await.map_err(unavailable)?;
        Ok::<_, Status>(tonic::Response::new(text))
    });
    tonic::server::Grpc::new(ProstCodec::<String, ()>::default()).unary(count, request).await
}

async fn store() -> &'static str {
    static WORKERS: Semaphore = Semaphore::const_new(8);
    let _worker = WORKERS.acquire().await;
    tokio::time::sleep(Duration::from_secs(8) / CAPACITY).await;
    "7 in stock\n"
}

async fn serve(port: u16, app: Router) -> Result<(), BoxError> {
    use axum::serve::ListenerExt;
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await.map_err(|error| format!("port {port}: {error}"))?;
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

async fn serve_protected(port: u16, policy: &str, app: Router) -> Result<(), BoxError> {
    let layer = ServerLayer::from_policy(&policy_file::parse(policy)?);
    let admin = Router::new().fallback_service(Admin::new(&layer));
    tokio::try_join!(serve(port, app.layer(layer)), serve(port + 10, admin)).map(drop)
}

/// Offers `times` the capacity for ten seconds. Checkouts are half the capacity, and the rest are reports.
async fn load(times: u32) -> Result<(), BoxError> {
    let (http, mut calls) = (reqwest::Client::builder().no_proxy().build()?, JoinSet::new());
    let mut tick = tokio::time::interval(Duration::from_secs(1) / (CAPACITY * times));
    for number in 0..CAPACITY * times * 10 {
        tick.tick().await;
        let (level, path) = if number % (2 * times) == 0 {
            (Level::CriticalPlus, "checkout")
        } else {
            (Level::SheddablePlus, "report")
        };
        let call = http.get(format!("http://127.0.0.1:4001/{path}")).send();
        calls.spawn(async move { (level, call.await.is_ok_and(|response| response.status().is_success())) });
    }
    let results = calls.join_all().await;
    for level in [Level::CriticalPlus, Level::SheddablePlus] {
        let count = |served| results.iter().filter(|result| **result == (level, served)).count();
        println!("{level}: {} served, {} not", count(true), count(false));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    if let Some(times) = std::env::args().nth(1) {
        return load(times.parse::<u32>()?.clamp(1, 20)).await;
    }
    let calls = ClientLayer::new().own("*");
    let stock = calls.grpc(Endpoint::from_static("http://127.0.0.1:4002").connect_lazy());
    let http = calls.reqwest(reqwest::Client::builder().no_proxy())?;
    let counts = get(move || std::future::ready(serde_json::json!(calls.snapshot()).to_string()));
    let shop =
        Router::new().route("/checkout", get(front)).route("/report", get(front)).route("/calls", counts);
    println!("listening on http://127.0.0.1:4001/checkout, /report and /calls");
    tokio::try_join!(
        serve_protected(4001, FRONT, shop.with_state(stock)),
        serve_protected(4002, INNER, Router::new().route(METHOD, post(middle)).with_state(http)),
        serve(4004, Router::new().route("/", get(store))),
    )
    .map(drop)
}
