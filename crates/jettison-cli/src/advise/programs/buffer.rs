use jettison::buffer::{self, Bound, WhenFull};

const BOUND: Bound = Bound::Items(800);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Beyond the burst that was planned for, the least valuable items go, and each is reported.
    let (sender, receiver) = buffer::builder::<String>(BOUND, WhenFull::Shed)
        .on_drop(|event, reason| eprintln!("dropped {}: {reason}", *event))
        .build()?;
    sender.send("an event".to_owned()).await?;
    sender.close();
    while let Some(event) = receiver.recv().await {
        println!("handled {}", *event);
    }
    Ok(())
}
