//! The services. The last can do 100 requests a second, and only the first knows what a request is for.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::routing::{get, post};
use http::StatusCode;
use http::uri::PathAndQuery;
use jettison::client::GrpcChannel;
use jettison::{Admin, ClientLayer, ServerLayer, policy_file};
use reqwest_middleware::ClientWithMiddleware;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use tower::{BoxError, service_fn};

pub const CAPACITY: u32 = 100;
pub const WORKERS: u32 = 5;
const METHOD: &str = "/shop.Stock/Count";
const FRONT: &str = r#"
routes = [
  { path = "/checkout", criticality = "critical", timeout = "1s" },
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

/// The front's other dependency. No deadline applies, so only the client layer keeps a hang from spreading.
async fn recommend(State(http): State<ClientWithMiddleware>) -> StatusCode {
    let response = http.get("http://127.0.0.1:4005/").send().await;
    response.map_or(StatusCode::BAD_GATEWAY, |response| response.status())
}

async fn store(State(workers): State<Arc<Semaphore>>) -> &'static str {
    let _worker = workers.acquire().await;
    tokio::time::sleep(Duration::from_secs(WORKERS.into()) / CAPACITY).await;
    "7 in stock\n"
}

async fn partner(State(hangs): State<Arc<AtomicBool>>) {
    tokio::time::sleep(if hangs.load(Relaxed) { Duration::MAX } else { Duration::from_millis(10) }).await;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Usual,
    /// The first two gates refuse nothing, so only the callers' throttles spare the last hop.
    LastGateOnly,
    /// The middle service calls without the client layer.
    MiddleDropsLabels,
}

/// The running services, to watch and to disturb.
pub struct Shop {
    /// The front's and the middle's.
    pub gates: [ServerLayer; 2],
    pub calls: ClientLayer,
    pub store_workers: Arc<Semaphore>,
    pub partner_hangs: Arc<AtomicBool>,
}

impl Shop {
    pub async fn open(setup: Setup) -> Result<Self, BoxError> {
        let calls = ClientLayer::new().own("*");
        let stock = calls.grpc(Endpoint::from_static("http://127.0.0.1:4002").connect_lazy());
        let mut http = calls.reqwest(reqwest::Client::builder().no_proxy())?;
        let shop = Router::new()
            .route("/checkout", get(front).with_state(stock.clone()))
            .route("/report", get(front).with_state(stock))
            .route("/recommend", get(recommend).with_state(http.clone()));
        if setup == Setup::MiddleDropsLabels {
            http = reqwest::Client::builder().no_proxy().build()?.into();
        }
        let policy = |text| format!("shadow = {}\n{text}", setup == Setup::LastGateOnly);
        let gates = [
            serve_protected(4001, &policy(FRONT), shop).await?,
            serve_protected(4002, &policy(INNER), Router::new().route(METHOD, post(middle)).with_state(http))
                .await?,
        ];
        let (store_workers, partner_hangs) = (Arc::new(Semaphore::new(WORKERS as usize)), Arc::default());
        serve(4004, Router::new().route("/", get(store)).with_state(store_workers.clone())).await?;
        serve(4005, Router::new().route("/", get(partner)).with_state(Arc::clone(&partner_hangs))).await?;
        Ok(Self { gates, calls, store_workers, partner_hangs })
    }
}

pub async fn serve(port: u16, app: Router) -> Result<(), BoxError> {
    use axum::serve::ListenerExt;
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await.map_err(|error| format!("port {port}: {error}"))?;
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    tokio::spawn(
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future(),
    );
    Ok(())
}

/// Its admin pages are ten ports higher.
async fn serve_protected(port: u16, policy: &str, app: Router) -> Result<ServerLayer, BoxError> {
    let layer = ServerLayer::from_policy(&policy_file::parse(policy)?);
    serve(port + 10, Router::new().fallback_service(Admin::new(&layer))).await?;
    serve(port, app.layer(layer.clone())).await?;
    Ok(layer)
}
