//! An axum service that is short of CPU or of database connections, for `bench/real_servers`.
//!
//! ```sh
//! cargo run --release -p jettison --example busy_service -- 127.0.0.1:3000 protected
//! ```

use std::error::Error;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use jettison::ServerLayer;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

static POOL: Semaphore = Semaphore::const_new(10);

async fn burn() -> &'static str {
    let started = Instant::now();
    while started.elapsed() < Duration::from_millis(5) {
        std::hint::spin_loop();
    }
    "done\n"
}

async fn query() -> &'static str {
    let _connection = POOL.acquire().await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    "done\n"
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let app = Router::new().route("/burn", get(burn)).route("/query", get(query));
    let (address, app) = match arguments.as_slice() {
        [address, mode] if mode == "protected" => (address, app.layer(ServerLayer::new())),
        [address, mode] if mode == "unprotected" => (address, app),
        _ => return Err("usage: busy_service ADDRESS protected|unprotected".into()),
    };
    let listener = TcpListener::bind(address).await.map_err(|error| format!("{address}: {error}"))?;
    axum::serve(listener, app).await?;
    Ok(())
}
