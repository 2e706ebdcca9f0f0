use std::sync::{Arc, Mutex};

use jettison::Level;
use jettison::buffer::{self, Bound, Builder, Counts, DropReason, Receiver, Sender, WhenFull};

/// What `on_drop` was given.
#[derive(Clone, Default)]
pub struct Losses(Arc<Mutex<Vec<(u32, DropReason)>>>);

impl Losses {
    pub fn all(&self) -> Vec<(u32, DropReason)> {
        self.0.lock().unwrap().clone()
    }
}

pub fn items(bound: usize, when_full: WhenFull) -> Builder<u32> {
    buffer::builder(Bound::Items(bound), when_full)
}

pub fn watched(builder: Builder<u32>) -> (Sender<u32>, Receiver<u32>, Losses) {
    let losses = Losses::default();
    let record = losses.clone();
    let builder = builder.on_drop(move |item, reason| record.0.lock().unwrap().push((*item, reason)));
    let (sender, receiver) = builder.build().unwrap();
    (sender, receiver, losses)
}

pub fn counts<T>(sender: &Sender<T>) -> Counts {
    sender.snapshot().levels[Level::Critical]
}

/// On a paused clock, returns once every other task has done all that it can.
pub async fn settle() {
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
}
