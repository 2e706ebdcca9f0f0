//! What a decision costs as the gate's queue grows.
//!
//! In each step a request finishes, the best waiter gets its slot, and a new one joins the queue. This is the
//! core alone, on virtual time. The library's clock and lock would add the same to every figure.

use std::time::{Duration, Instant};

use jettison_core::policy::LimitPolicy;
use jettison_core::{Arrival, Gate, Level, Outcome, Permit, Policy, Time, Work};

const ROUNDS: usize = 5;
const STEPS: u32 = 100_000;

type Shape = fn(&mut fastrand::Rng, Time) -> Work;

const SHAPES: [(&str, Shape); 4] = [
    ("Alike", |_, _| Work::default()),
    ("4 levels, 8 tenants", |random, _| Work {
        level: Level::ALL[random.usize(..4)],
        tenant: random.u64(..8),
        ..Work::default()
    }),
    ("1,000 tenants", |random, _| Work { tenant: random.u64(..1_000), ..Work::default() }),
    ("Deadlines in no order", |random, now| Work {
        deadline: Some(now + Duration::from_micros(random.u64(500_000..1_000_000))),
        trusted_deadline: true,
        ..Work::default()
    }),
];

struct Line {
    gate: Gate<()>,
    running: Option<Permit>,
    now: Time,
    random: fastrand::Rng,
    shape: Shape,
}

impl Line {
    fn new(shape: Shape, waiting: u32) -> Self {
        let mut policy = Policy { limit: LimitPolicy::fixed(1), ..Policy::default() };
        policy.limit.queue = waiting + 1;
        let (mut gate, now) = (Gate::new(&policy, 1), Time::ZERO.plus_seconds(1e6));
        let Arrival::Admitted(permit) = gate.arrive(now, &Work::default(), || ()) else {
            panic!("it is idle")
        };
        let mut line = Self { gate, running: Some(permit), now, random: fastrand::Rng::with_seed(1), shape };
        (0..waiting).for_each(|_| line.join());
        line
    }

    fn join(&mut self) {
        let work = (self.shape)(&mut self.random, self.now);
        assert!(matches!(self.gate.arrive(self.now, &work, || ()), Arrival::Waiting(_)));
    }

    fn nanos_per_step(&mut self) -> f64 {
        let start = Instant::now();
        for _ in 0..STEPS {
            self.now = self.now + Duration::from_micros(1);
            self.gate.finish(self.now, self.running.take().unwrap(), Outcome::Served);
            self.running = Some(self.gate.pop_decision().unwrap().1.expect("no wait runs out"));
            self.join();
            std::hint::black_box(self.gate.next_wake());
        }
        start.elapsed().as_secs_f64() * 1e9 / f64::from(STEPS)
    }
}

fn main() {
    println!("| Waiting requests | 10 | 100,000 | Ratio |\n|---|--:|--:|--:|");
    for (name, shape) in SHAPES {
        let [few, many] = [10, 100_000].map(|waiting| {
            let mut line = Line::new(shape, waiting);
            line.nanos_per_step();
            let mut times = [(); ROUNDS].map(|()| line.nanos_per_step());
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!("| {name} | {few:.0} ns | {many:.0} ns | {:.1} |", many / few);
    }
}
