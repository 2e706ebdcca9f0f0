//! What an item costs in a buffer, beside `tokio::sync::mpsc`, `flume` and `async-channel`.
//!
//! Prints a table of nanoseconds for each item sent, at each of two bounds: the median of interleaved rounds.
//! Arguments keep only the rows whose names contain one of them.

use std::hint::black_box;
use std::time::{Duration, Instant};

use jettison::Level;
use jettison::buffer::{self, Bound, Item, Receiver, Rejection, Sender, WhenFull};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

const ROUNDS: usize = 5;
const BOUNDS: [usize; 2] = [16, 1_000_000];
const ITEMS: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// One task fills the buffer to its bound, and then takes one item for each that it sends: *Full*. Then it
    /// sends two for each that it takes, if the channel can drop: *Overloaded*.
    Filled,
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

fn ours(
    runtime: &Runtime,
    case: (Shape, usize),
    when_full: WhenFull,
    label: impl Fn(u64) -> Item<u64> + Clone + Send + Sync + 'static,
) -> Vec<f64> {
    let (sender, receiver) = buffer::builder(Bound::Items(case.1), when_full).build().unwrap();
    nanos_per_item(runtime, case, when_full != WhenFull::Block, (Labelling(sender, label), receiver))
}

fn scrambled(value: u64) -> u64 {
    let mixed = value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

/// Four levels and several tenants, in an order that the processor cannot predict.
fn mixed<const TENANTS: u64>(value: u64) -> Item<u64> {
    let random = scrambled(value);
    Item::new(value).with_level(Level::ALL[random as usize % 4]).with_tenant(random / 4 % TENANTS)
}

fn nanos_per_item(
    runtime: &Runtime,
    (shape, bound): (Shape, usize),
    is_lossy: bool,
    (producer, mut consumer): (impl Producer, impl Consumer),
) -> Vec<f64> {
    let run = async move {
        let (mut start, mut times) = (Instant::now(), Vec::new());
        if let Shape::Producers(count) = shape {
            for (index, producer) in (0..count).zip(std::iter::repeat_n(producer, count as usize)) {
                tokio::spawn(async move {
                    for value in index * ITEMS / count..(index + 1) * ITEMS / count {
                        producer.put(value).await;
                    }
                });
            }
            while black_box(consumer.take().await).is_some() {}
            return vec![start.elapsed()];
        }
        let mut values = 0..;
        for value in values.by_ref().take(bound) {
            producer.put(value).await;
        }
        for takes_all in [true, !is_lossy] {
            start = Instant::now();
            for value in values.by_ref().take(ITEMS as usize) {
                if takes_all || value % 2 == 0 {
                    black_box(consumer.take().await);
                }
                producer.put(value).await;
            }
            times.push(start.elapsed());
        }
        times
    };
    let times = runtime.block_on(runtime.spawn(run)).unwrap();
    times.iter().map(|time| time.as_secs_f64() * 1e9 / ITEMS as f64).collect()
}

type Row = (&'static str, fn(&Runtime, (Shape, usize)) -> Vec<f64>);

const ROWS: [Row; 12] = [
    ("`tokio::sync::mpsc`", |on, case| nanos_per_item(on, case, false, mpsc::channel(case.1))),
    ("`flume`", |on, case| nanos_per_item(on, case, false, flume::bounded(case.1))),
    ("`async-channel`", |on, case| nanos_per_item(on, case, false, async_channel::bounded(case.1))),
    ("`Block`", |on, case| ours(on, case, WhenFull::Block, Item::new)),
    ("`DropNewest`", |on, case| ours(on, case, WhenFull::DropNewest, Item::new)),
    ("`DropOldest`", |on, case| ours(on, case, WhenFull::DropOldest, Item::new)),
    ("`Fail`", |on, case| ours(on, case, WhenFull::Fail, Item::new)),
    ("`Sample`", |on, case| ours(on, case, WhenFull::Sample, Item::new)),
    ("`Shed`, equal items", |on, case| ours(on, case, WhenFull::Shed, Item::new)),
    ("`Shed`, 4 levels, 8 tenants", |on, case| ours(on, case, WhenFull::Shed, mixed::<8>)),
    ("The same, with deadlines", |on, case| {
        let later = jettison::now() + Duration::from_secs(3_600);
        let deadline = move |value: u64| later + Duration::from_micros(value + scrambled(!value) % 1_000_000);
        ours(on, case, WhenFull::Shed, move |value| mixed::<8>(value).with_deadline(deadline(value)))
    }),
    ("`Shed`, 4 levels, 1,000 tenants", |on, case| ours(on, case, WhenFull::Shed, mixed::<1_000>)),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |row: &&Row| wanted.is_empty() || wanted.iter().any(|word| row.0.contains(word));
    let rows: Vec<&Row> = ROWS.iter().filter(is_wanted).collect();
    let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let shapes = [Shape::Filled, Shape::Producers(1), Shape::Producers(4)];
    let columns = |row: &Row, bound| shapes.map(|shape| row.1(&runtime, (shape, bound))).concat();
    let round = || rows.iter().map(|row| BOUNDS.map(|bound| columns(row, bound))).collect::<Vec<_>>();
    let rounds = [(); ROUNDS].map(|()| round());
    println!(
        "| ns an item, bound 16 / 1,000,000 | Full | Overloaded | 1 producer | 4 producers |\n|---|--:|--:|--:|--:|"
    );
    for (row, (name, _)) in rows.iter().enumerate() {
        let median = |bound: usize, column: usize| {
            let mut times = rounds.each_ref().map(|round| round[row][bound][column]);
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        };
        let cells = [0, 1, 2, 3].map(|column| format!("{:.0} / {:.0}", median(0, column), median(1, column)));
        println!("| {name} | {} |", cells.join(" | "));
    }
}
