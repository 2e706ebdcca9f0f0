//! What an item costs in a buffer, beside `tokio::sync::mpsc`, `flume` and `async-channel`.
//!
//! Prints a table of nanoseconds for each item sent, the median of interleaved rounds. Arguments keep only
//! the rows whose names contain one of them.

use std::hint::black_box;
use std::time::{Duration, Instant};

use jettison::Level;
use jettison::buffer::{self, Bound, Item, Receiver, Rejection, Sender, WhenFull};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

const ROUNDS: usize = 3;
const BOUNDS: [usize; 2] = [16, 1_000_000];
const TENANTS: u64 = 8;

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// One task fills the buffer to its bound, and then takes one item for each that it sends.
    Full,
    /// The same, but it sends two for each that it takes. A channel that cannot drop sends one.
    Overloaded,
    /// Producers and a consumer, each a task that goes as fast as it can, on a runtime with two threads.
    Producers(u64),
}

trait Producer: Clone + Send + 'static {
    fn put(&self, value: u64) -> impl Future<Output = ()> + Send;
}

trait Consumer: Send + 'static {
    fn take(&mut self) -> impl Future<Output = Option<u64>> + Send;
}

impl Producer for mpsc::Sender<u64> {
    async fn put(&self, value: u64) {
        self.send(value).await.unwrap();
    }
}

impl Consumer for mpsc::Receiver<u64> {
    async fn take(&mut self) -> Option<u64> {
        self.recv().await
    }
}

impl Producer for flume::Sender<u64> {
    async fn put(&self, value: u64) {
        self.send_async(value).await.unwrap();
    }
}

impl Consumer for flume::Receiver<u64> {
    async fn take(&mut self) -> Option<u64> {
        self.recv_async().await.ok()
    }
}

impl Producer for async_channel::Sender<u64> {
    async fn put(&self, value: u64) {
        self.send(value).await.unwrap();
    }
}

impl Consumer for async_channel::Receiver<u64> {
    async fn take(&mut self) -> Option<u64> {
        self.recv().await.ok()
    }
}

/// A sender, and how it labels its items.
#[derive(Clone)]
struct Labelling<L>(Sender<u64>, L);

impl<L: Fn(u64) -> Item<u64> + Clone + Send + Sync + 'static> Producer for Labelling<L> {
    async fn put(&self, value: u64) {
        if let Err(error) = self.0.send(self.1(value)).await {
            assert_eq!(error.reason, Rejection::Full);
        }
    }
}

impl Consumer for Receiver<u64> {
    async fn take(&mut self) -> Option<u64> {
        self.recv().await.map(Item::into_value)
    }
}

fn ours<L>(bound: usize, when_full: WhenFull, label: L) -> (Labelling<L>, Receiver<u64>) {
    let (sender, receiver) = buffer::builder(Bound::Items(bound), when_full).build().unwrap();
    (Labelling(sender, label), receiver)
}

fn scrambled(value: u64) -> u64 {
    let mixed = value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

/// Four levels and several tenants, in an order that the processor cannot predict.
fn mixed(value: u64) -> Item<u64> {
    let random = scrambled(value);
    Item::new(value).with_level(Level::ALL[random as usize % 4]).with_tenant(random / 4 % TENANTS)
}

fn nanos_per_item(
    runtime: &Runtime,
    (shape, bound): (Shape, usize),
    is_lossy: bool,
    (producer, mut consumer): (impl Producer, impl Consumer),
) -> f64 {
    let items = 200_000 + 2 * bound as u64;
    let run = async move {
        let start;
        if let Shape::Producers(count) = shape {
            start = Instant::now();
            for (index, producer) in (0..count).zip(std::iter::repeat_n(producer, count as usize)) {
                tokio::spawn(async move {
                    for value in index * items / count..(index + 1) * items / count {
                        producer.put(value).await;
                    }
                });
            }
            while black_box(consumer.take().await).is_some() {}
        } else {
            for value in items..items + bound as u64 {
                producer.put(value).await;
            }
            let takes_all = !is_lossy || matches!(shape, Shape::Full);
            start = Instant::now();
            for value in 0..items {
                if takes_all || value % 2 == 0 {
                    black_box(consumer.take().await);
                }
                producer.put(value).await;
            }
        }
        start.elapsed()
    };
    runtime.block_on(runtime.spawn(run)).unwrap().as_secs_f64() * 1e9 / items as f64
}

type Row = (&'static str, fn(&Runtime, (Shape, usize)) -> f64);

const ROWS: [Row; 11] = [
    ("tokio mpsc", |on, case| nanos_per_item(on, case, false, mpsc::channel(case.1))),
    ("flume", |on, case| nanos_per_item(on, case, false, flume::bounded(case.1))),
    ("async-channel", |on, case| nanos_per_item(on, case, false, async_channel::bounded(case.1))),
    ("Block", |on, case| nanos_per_item(on, case, false, ours(case.1, WhenFull::Block, Item::new))),
    ("DropNewest", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::DropNewest, Item::new))),
    ("DropOldest", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::DropOldest, Item::new))),
    ("Fail", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::Fail, Item::new))),
    ("Sample", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::Sample, Item::new))),
    ("Shed, equals", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::Shed, Item::new))),
    ("Shed, mixed", |on, case| nanos_per_item(on, case, true, ours(case.1, WhenFull::Shed, mixed))),
    ("Shed, mixed, deadlines", |on, case| {
        let later = jettison::now() + Duration::from_secs(3_600);
        nanos_per_item(
            on,
            case,
            true,
            ours(case.1, WhenFull::Shed, move |value| mixed(value).with_deadline(later)),
        )
    }),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |row: &&Row| wanted.is_empty() || wanted.iter().any(|word| row.0.contains(word));
    let rows: Vec<&Row> = ROWS.iter().filter(is_wanted).collect();
    let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let shapes = [Shape::Full, Shape::Overloaded, Shape::Producers(1), Shape::Producers(4)];
    for bound in BOUNDS {
        let mut times = vec![[[0.0; ROUNDS]; 4]; rows.len()];
        for round in 0..ROUNDS {
            for (row, times) in rows.iter().zip(&mut times) {
                for (shape, times) in shapes.into_iter().zip(times) {
                    times[round] = row.1(&runtime, (shape, bound));
                }
            }
        }
        println!("\n| Bound {bound} | Full | Overloaded | 1 producer | 4 producers |\n|---|--:|--:|--:|--:|");
        for (row, times) in rows.iter().zip(times) {
            let medians = times.map(|mut times| {
                times.sort_by(f64::total_cmp);
                format!("{:.0}", times[ROUNDS / 2])
            });
            println!("| {} | {} |", row.0, medians.join(" | "));
        }
    }
}
