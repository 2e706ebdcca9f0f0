//! An analytics stream at ten times what its consumer can take. The weights put the totals right.
//!
//! `cargo run -p jettison --example sampled_analytics`

use std::error::Error;
use std::time::Duration;

use jettison::buffer::{self, Bound, WhenFull};
use tokio::time::interval;

const TICKS: usize = 500;
const SENT_PER_TICK: usize = 2_000;
const TAKEN_PER_TICK: usize = SENT_PER_TICK / 10;
const TICK: Duration = Duration::from_millis(10);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sender, receiver) = buffer::builder::<f64>(Bound::Items(2_000), WhenFull::Sample).build()?;

    let shop = tokio::spawn(async move {
        let (mut revenue, mut ticks) = (0.0, interval(TICK));
        for _ in 0..TICKS {
            ticks.tick().await;
            for _ in 0..SENT_PER_TICK {
                let sale = 5.0 + 95.0 * fastrand::f64().powi(3);
                revenue += sale;
                sender.send(sale).await?;
            }
        }
        Ok::<_, buffer::SendError<f64>>(revenue)
    });

    let (mut seen, mut sales, mut revenue) = (0, 0.0, 0.0);
    let (mut batch, mut ticks) = (Vec::new(), interval(TICK));
    while receiver.recv_many(&mut batch, TAKEN_PER_TICK).await > 0 {
        seen += batch.len();
        for sale in batch.drain(..) {
            sales += sale.weight();
            revenue += sale.weight() * *sale;
        }
        ticks.tick().await;
    }

    let truth = shop.await??;
    println!("saw {seen} of {} sales; their weights add up to {sales}", TICKS * SENT_PER_TICK);
    println!("revenue: estimated {revenue:.0}, true {truth:.0} ({:+.2}%)", 100.0 * (revenue / truth - 1.0));
    Ok(())
}
