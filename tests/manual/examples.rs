//! The manual's Rust, which passes if it compiles, and stand-ins for the application around it.

#![allow(unused, clippy::all, reason = "examples are fragments, and are never run")]

use std::task::Poll;
use std::time::Duration;

use axum::routing::get;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::service::TowerToHyperService;
use jettison::{Context, Level, Outcome, Peer, ServerLayer, Work};
use tonic::transport::Server;
use tonic_health::pb::health_client::HealthClient as OrdersClient;
use tower::Layer;

include!(concat!(env!("OUT_DIR"), "/modules.rs"));

type Router = axum::Router;
type HyperClient = hyper_util::client::legacy::Client<HttpConnector, jettison::client::CallBody<String>>;

struct Event;
struct Json<T>(T);
struct Results;
struct Row;
struct Pool;

/// It is `Copy`, since one block may show several ways to serve it.
#[derive(Clone, Copy)]
struct Service;

impl tonic::server::NamedService for Service {
    const NAME: &str = "shop.Orders";
}

impl<B> tower::Service<http::Request<B>> for Service {
    type Response = http::Response<tonic::body::Body>;
    type Error = std::convert::Infallible;
    type Future = std::future::Pending<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Request<B>) -> Self::Future {
        std::future::pending()
    }
}

impl Row {
    fn url(&self) -> &str {
        "http://rows/1"
    }
}

impl Pool {
    fn recent_wait(&self) -> Duration {
        Duration::ZERO
    }
}

async fn handler() {}

async fn handle(_: &Event) {}

async fn run(_: Event) {}

async fn cached() -> Results {
    Results
}

async fn ranked() -> Results {
    Results
}
