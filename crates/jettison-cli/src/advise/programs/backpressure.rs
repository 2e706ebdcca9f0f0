use jettison::buffer::{self, Bound, WhenFull};

const BOUND: Bound = Bound::Items(800);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, receiver) = buffer::builder::<u64>(BOUND, WhenFull::Block).build()?;
    let consumer = tokio::spawn(async move {
        while let Some(offset) = receiver.recv().await {
            println!("handled {}", *offset); // acknowledge it at the source only now
        }
    });
    for offset in 0..3 {
        // This waits while the buffer is full, so the next item stays with the source.
        sender.send(offset).await?;
    }
    sender.close();
    Ok(consumer.await?)
}
