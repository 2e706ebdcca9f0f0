//! A price feed that keeps the latest value: a slow screen skips old prices and never falls behind.
//!
//! `cargo run -p jettison --example price_feed`

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use jettison::buffer::{self, Bound, Item, WhenFull};
use tokio::time::{interval, sleep};

const SYMBOLS: [&str; 4] = ["COPPER", "GOLD", "SILVER", "ZINC"];

#[derive(Clone, Copy)]
struct Price {
    symbol: &'static str,
    cents: u64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // One place for each symbol is enough, as an update takes the place of the price that it replaces.
    let (sender, receiver) =
        buffer::builder::<Price>(Bound::Items(SYMBOLS.len()), WhenFull::Block).keep_latest().build()?;

    let feed = tokio::spawn(async move {
        let mut market = BTreeMap::from(SYMBOLS.map(|symbol| (symbol, 10_000)));
        let mut ticks = interval(Duration::from_millis(1));
        for _ in 0..2_000 {
            ticks.tick().await;
            for (&symbol, cents) in &mut market {
                *cents = *cents + fastrand::u64(0..=6) - 3;
                sender.send(Item::new(Price { symbol, cents: *cents }).with_key(symbol)).await?;
            }
        }
        Ok::<_, buffer::SendError<Price>>(market)
    });

    let mut screen = BTreeMap::new();
    while let Some(price) = receiver.recv().await {
        println!("{:<6} {:>7.2}", price.symbol, price.cents as f64 / 100.0);
        screen.insert(price.symbol, price.cents);
        sleep(Duration::from_millis(100)).await;
    }

    assert_eq!(screen, feed.await??);
    println!(
        "The screen ends on the market's last prices. {} older ones were skipped.",
        receiver.snapshot().dropped()
    );
    Ok(())
}
