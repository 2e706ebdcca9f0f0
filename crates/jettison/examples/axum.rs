//! An axum service with four workers, protected by one line.
//!
//! ```sh
//! cargo run -p jettison --example axum --features axum,dashboard -- 127.0.0.1:3000
//! curl -H 'criticality: sheddable' http://127.0.0.1:3000/search
//! curl http://127.0.0.1:3000/jettison/status    # the dashboard is at /jettison
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use jettison::{Admin, Context, ServerLayer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// Stands for a database pool. Nobody tells the layer its size.
static WORKERS: Semaphore = Semaphore::const_new(4);

async fn search(context: Context) -> String {
    let (kind, cost_ms) = if context.should_degrade() { ("quick", 10) } else { ("full", 40) };
    let _worker = WORKERS.acquire().await;
    tokio::time::sleep(Duration::from_millis(cost_ms)).await;
    format!("{kind} results for a {} request\n", context.level())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let protection = ServerLayer::new();
    let app = Router::new()
        .route("/search", get(search))
        .layer(protection.clone())
        .nest_service("/jettison", Admin::new(&protection));

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(&address).await.map_err(|error| format!("{address}: {error}"))?;
    println!("listening on http://{}/search", listener.local_addr()?);
    // With the callers' addresses, capacity is shared fairly between them.
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
    Ok(())
}
