use std::time::Duration;

use jettison::Level;
use jettison::buffer::{self, Bound, Item, WhenFull};

const BOUND: Bound = Bound::Items(800);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, receiver) = buffer::builder::<&str>(BOUND, WhenFull::Shed)
        .on_drop(|event, reason| eprintln!("dropped {}: {reason}", *event))
        .build()?;
    let deadline = jettison::now() + Duration::from_secs(2);
    sender.send(Item::new("a page view").with_level(Level::Sheddable).with_deadline(deadline)).await?;
    sender.send(Item::new("a payment").with_level(Level::CriticalPlus)).await?;
    sender.close();
    while let Some(event) = receiver.recv().await {
        println!("handled {}", *event);
    }
    Ok(())
}
