//! The ports through which the service calls out. Each has a thread of its own, so that a dependency in
//! trouble takes nothing from incoming requests or from the others.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use http::header::{EXPECT, HOST, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Either};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jettison::ClientLayer;
use jettison::client::{Advice, AnswerBody, CallBody, Reply};
use jettison::policy::{Dependency, Policy};
use jettison::wire::Protocol;
use tokio::net::TcpListener;
use tokio::runtime::LocalRuntime;
use tokio::sync::watch;
use tokio::task::spawn_local;

use super::caller::CallerIo;
use super::failure::Failure;
use super::headers;
use super::listener::{self, Accepted};
use super::log::Damper;
use super::roster::{Activity, Roster};
use super::transport::Transport;
use super::upstream::{Download, Target, Upstream};
use super::worker::LocalExecutor;

/// Connections to one port. When this many are open, an idle one is closed.
const MAX_CONNECTIONS: usize = 8192;

/// Connections to one server, for requests that pass no gate.
pub struct Outbound(Rc<Upstream>);

impl Outbound {
    /// For the `upstream` of `policy`. It needs a local runtime.
    pub fn new(policy: &Policy) -> anyhow::Result<Self> {
        Ok(Self(Upstream::new(Arc::new(Target::new(policy)?), Roster::new(1)).into()))
    }

    pub async fn send(
        &self,
        mut request: Request<CallBody<Incoming>>,
    ) -> Result<Response<Download>, Failure> {
        // The request named this proxy. A signed request names no default port.
        let target = self.0.target();
        let default_port: &[u8] = if target.is_tls() { b":443" } else { b":80" };
        let host = target
            .authority
            .as_bytes()
            .strip_suffix(default_port)
            .and_then(|host| HeaderValue::from_bytes(host).ok());
        request.headers_mut().insert(HOST, host.unwrap_or_else(|| target.authority.clone()));
        *request.uri_mut() =
            request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")).into();
        let mut response = self.0.clone().send(request.map(Either::Right)).await?;
        headers::receive_response(&mut response)?;
        Ok(response)
    }
}

/// One dependency's settings, with its files read.
#[derive(Clone)]
pub struct Route {
    name: String,
    layer: ClientLayer,
    target: Arc<Target>,
}

impl Route {
    fn new(layer: &ClientLayer, policy: &Policy, dependency: &Dependency) -> anyhow::Result<Self> {
        let Dependency { name, upstream, upstream_protocol, upstream_tls, .. } = dependency.clone();
        let transport =
            Policy { upstream: Some(upstream), upstream_protocol, upstream_tls, ..Policy::default() };
        let target = Target::new(&transport).with_context(|| format!("dependency {name:?}"))?;
        Ok(Self { name, layer: layer.for_dependency(policy, dependency), target: Arc::new(target) })
    }
}

/// The open ports. They close when this is dropped, and so stay open while the proxy drains.
pub struct Dependencies(Vec<(SocketAddr, watch::Sender<Route>)>);

impl Dependencies {
    pub fn start(policy: &Policy) -> anyhow::Result<Self> {
        let open = |dependency: &Dependency| {
            let Dependency { name, listen, .. } = dependency;
            let (route, updates) = watch::channel(Route::new(&ClientLayer::new(), policy, dependency)?);
            let address = spawn(*listen, updates)
                .with_context(|| format!("cannot listen on {listen} (dependency {name:?})"))?;
            tracing::info!(key = format!("dependencies.{name}"), %address, "listening");
            if !address.ip().is_loopback() {
                tracing::warn!(%address, "anyone who reaches this address can call the dependency at any level");
            }
            Ok((*listen, route))
        };
        policy.dependencies.iter().map(open).collect::<anyhow::Result<_>>().map(Self)
    }

    /// Each port's layer. What it knows of its dependency outlasts reloads.
    pub fn layers(&self) -> impl Iterator<Item = ClientLayer> {
        self.0.iter().map(|(_, route)| route.borrow().layer.clone())
    }

    /// Gives every open port its new settings, or on an error none. Breakers and throttles keep their state.
    pub fn reload(&self, policy: &Policy) -> anyhow::Result<()> {
        let mut updates = Vec::new();
        for (listen, route) in &self.0 {
            let old = route.borrow().clone();
            if let Some(new) =
                policy.dependencies.iter().find(|new| new.name == old.name && new.listen == *listen)
            {
                updates.push((route, Route::new(&old.layer, policy, new)?));
            }
        }
        if updates.len() != self.0.len().max(policy.dependencies.len()) {
            tracing::warn!("a dependency is added, removed, renamed or moved only on a restart");
        }
        updates.into_iter().for_each(|(route, new)| drop(route.send_replace(new)));
        Ok(())
    }
}

fn spawn(listen: SocketAddr, updates: watch::Receiver<Route>) -> anyhow::Result<SocketAddr> {
    let (report, bound) = std::sync::mpsc::sync_channel(1);
    std::thread::Builder::new().name("dependency".into()).spawn(move || {
        let started = LocalRuntime::new().and_then(|runtime| {
            runtime.block_on(async {
                let listener = listener::bind(listen)?;
                drop(report.send(listener.local_addr()));
                accept(listener, updates).await;
                Ok(())
            })
        });
        started.unwrap_or_else(|error| drop(report.send(Err(error))));
    })?;
    Ok(bound.recv()??)
}

struct Port {
    route: Route,
    outbound: Outbound,
    failures: Damper,
}

async fn accept(listener: TcpListener, mut updates: watch::Receiver<Route>) {
    let callers = Roster::new(MAX_CONNECTIONS);
    let port = |route: Route| {
        Rc::new(Port {
            outbound: Outbound(Upstream::new(route.target.clone(), callers.clone()).into()),
            route,
            failures: Damper::new(),
        })
    };
    let current = watch::Sender::new(port(updates.borrow_and_update().clone()));
    let accepting = async {
        loop {
            let arrival = listener::accept(&listener, &callers).await;
            spawn_local(serve(Accepted::enrol(arrival, &callers).await, current.subscribe()));
        }
    };
    let (mut accepting, mut tidy) = (pin!(accepting), tokio::time::interval(Duration::from_secs(1)));
    loop {
        tokio::select! {
            () = &mut accepting => {}
            _ = tidy.tick() => current.borrow().outbound.0.tidy(),
            changed = updates.changed() => match changed {
                Ok(()) => drop(current.send_replace(port(updates.borrow_and_update().clone()))),
                Err(_) => break,
            },
        }
    }
}

async fn serve(Accepted { stream, member, .. }: Accepted, port: watch::Receiver<Rc<Port>>) {
    let activity = &member.activity;
    let service = service_fn(|request| {
        let (port, exchange) = (port.borrow().clone(), Exchange::begin(activity.clone()));
        async move {
            let keeping_busy = move |error| {
                let _until_the_body_is_dropped = &exchange;
                error
            };
            Ok::<_, Infallible>(call(&port, request).await.map(|body| body.map_err(keeping_busy)))
        }
    });
    let serving = async {
        let mut io = CallerIo::new(Transport::Plain(stream), activity.clone());
        // An error here is the caller's, and it has been told.
        let _ = match io.speaks_http2().await {
            Some(true) => {
                http2::Builder::new(LocalExecutor).serve_connection(TokioIo::new(io), service).await
            }
            Some(false) => http1::Builder::new().serve_connection(TokioIo::new(io), service).await,
            None => Ok(()),
        };
    };
    member.supervise(pin!(serving)).await;
}

/// Keeps its connection from counting as idle, and so from being closed.
struct Exchange(Arc<Activity>);

impl Exchange {
    fn begin(activity: Arc<Activity>) -> Self {
        activity.begin_exchange();
        Self(activity)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.end_exchange();
    }
}

type Answer = Response<Either<AnswerBody<Download>, http_body_util::Full<bytes::Bytes>>>;

async fn call(Port { route, outbound, failures }: &Port, mut request: Request<Incoming>) -> Answer {
    let protocol = Protocol::of(request.headers());
    let calling = async {
        headers::receive_request(&mut request)?;
        if request.headers().contains_key(UPGRADE) {
            return Err(Failure::Unsupported("a call to a dependency cannot be upgraded"));
        }
        request.headers_mut().remove(EXPECT);
        route
            .layer
            .send(&route.name, request, tower::service_fn(|attempt| outbound.send(attempt)), blame)
            .await
    };
    match calling.await {
        Ok(response) => response.map(Either::Left),
        Err(failure) => {
            if let Some(error) = cause(&failure)
                && let Some(suppressed) = failures.pass(Instant::now())
            {
                tracing::warn!(dependency = route.name, error, suppressed, "a call to a dependency failed");
            }
            let mut response = failure.answer(protocol);
            response.headers_mut().insert(jettison::wire::RETRY, HeaderValue::from_static("no"));
            response.map(Either::Right)
        }
    }
}

fn cause(failure: &Failure) -> Option<&(dyn Error + 'static)> {
    match failure {
        Failure::Unreachable(error) => Some(error),
        Failure::Broken(error) => Some(&**error),
        _ => None,
    }
}

fn blame(failure: &Failure) -> Reply {
    match failure {
        Failure::Unreachable(_) => Reply::Unreachable,
        Failure::Broken(_) => Reply::Unavailable(Advice::None),
        Failure::TimedOut => Reply::TimedOut,
        _ => Reply::Abandoned,
    }
}
