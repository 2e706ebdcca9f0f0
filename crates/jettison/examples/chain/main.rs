//! Three services in a row: axum, then tonic, then a plain service behind the proxy. They are in `shop.rs`.
//!
//! ```sh
//! cargo run -p jettison --example chain --features axum,tonic,reqwest &
//! jettison proxy --listen 4003 --upstream http://127.0.0.1:4004 --admin 4013 --trust 127.0.0.1/32 &
//! jettison trace http://127.0.0.1:4001/checkout --admin 4011 --admin 4012 --admin 4013
//! ```
//!
//! Given the path of the `jettison` program, it starts the proxy itself, and measures the chain under load.
//! `bench/chain` does that.

mod figures;
mod shop;

use tokio::runtime::Runtime;
use tower::BoxError;

fn main() -> Result<(), BoxError> {
    if let [jettison, names @ ..] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        return figures::print(jettison, names);
    }
    Runtime::new()?.block_on(async {
        shop::Shop::open(shop::Setup::Usual).await?;
        println!("listening on http://127.0.0.1:4001/checkout, /report and /recommend");
        Ok(tokio::signal::ctrl_c().await?)
    })
}
