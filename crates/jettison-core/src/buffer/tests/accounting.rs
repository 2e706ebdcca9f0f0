//! Whatever is done to a buffer, every item ends in exactly one place and the counts agree.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Send { label: Label, cancels: bool },
    Pop,
    Claim,
    Finish,
    Abandon,
    Grant(u64),
    Wait(u64),
    Close,
}

fn label() -> impl Strategy<Value = Label> {
    let deadline = prop_oneof![3 => Just(u64::MAX), 1 => 0..400_u64];
    let cost = prop_oneof![3 => Just(0), 1 => 1..100_000_u32];
    (0..4_usize, 0..3_u64, deadline, 0..4_u64, cost, 1..8_u32).prop_map(
        |(level, tenant, at, key, cost, size)| Label {
            level: Level::ALL[level].into(),
            tenant,
            deadline: Time::from_nanos(at),
            key: NonZeroU64::new(key),
            size,
            ..costing(cost)
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        300 => (label(), any::<bool>()).prop_map(|(label, cancels)| Step::Send { label, cancels }),
        60 => Just(Step::Pop),
        30 => Just(Step::Claim),
        20 => Just(Step::Finish),
        10 => Just(Step::Abandon),
        30 => (0..5_u64).prop_map(Step::Grant),
        30 => (0..40_u64).prop_map(Step::Wait),
        1 => Just(Step::Close),
    ]
}

/// The test's own books, kept from what the buffer hands out and not from what it counts.
#[derive(Default)]
struct Books {
    inside: HashMap<usize, Label>,
    claimed: Vec<Labelled<usize>>,
    counts: PerLevel<Counts>,
    /// Credits granted, less those of items that were delivered without giving theirs back.
    granted: u64,
    /// Weight sent, less the weight of what has left for good.
    weight: f64,
    last_delivered: HashMap<(Level, u64), usize>,
}

impl Books {
    fn leave(&mut self, item: &Labelled<usize>) {
        let sent = self.inside.remove(&item.value).expect("it leaves once");
        assert_eq!(Label { weight: 1.0, ..item.label }, sent);
    }

    fn deliver(&mut self, item: &Labelled<usize>, now: Time) {
        self.leave(item);
        self.weight -= item.label.weight;
        assert!(item.label.deadline > now);
        // A keyed item may inherit an earlier place.
        if item.label.key.is_none() {
            let last = self.last_delivered.insert((item.label.level.get(), item.label.tenant), item.value);
            assert!(last < Some(item.value), "a tenant's items of one level keep their order");
        }
    }

    fn record_drops(&mut self, bench: &mut Bench<usize>) {
        for (item, reason) in bench.dropped.drain(..) {
            self.counts[item.label.level.get()].dropped[reason] += 1;
            assert!(reason != DropReason::Expired || item.label.deadline <= bench.now);
            assert!(reason != DropReason::Superseded || item.label.key.is_some());
            if reason != DropReason::Abandoned {
                self.leave(&item);
                self.weight -= if reason == DropReason::Sampled { 0.0 } else { item.label.weight };
            }
        }
    }

    fn check(&self, snapshot: &BufferSnapshot, settings: &Settings) {
        let mut counts = self.counts;
        self.inside.values().for_each(|label| counts[label.level.get()].waiting += 1);
        self.claimed.iter().for_each(|item| counts[item.label.level.get()].claimed += 1);
        assert_eq!(snapshot.levels, counts);
        assert_eq!(snapshot.used, self.inside.values().map(|label| u64::from(label.size)).sum::<u64>());
        assert!(snapshot.used <= snapshot.capacity);
        let in_flight = (self.inside.len() + self.claimed.len()) as u64;
        assert_eq!(snapshot.credits, settings.credits.map(|_| self.granted - in_flight));
        if matches!(settings.when_full, WhenFull::Block | WhenFull::Fail) {
            assert!(counts.iter().all(|(_, counts)| counts.dropped[DropReason::Overload] == 0));
        }
    }
}

fn run(settings: &Settings, seed: u64, steps: Vec<Step>) {
    let mut bench = Bench::with(settings, seed);
    let mut books = Books { granted: settings.credits.unwrap_or(0), ..Books::default() };
    for (value, step) in steps.into_iter().enumerate() {
        match step {
            Step::Send { mut label, cancels } => {
                label.size = if matches!(settings.bound, Bound::Bytes(_)) { label.size } else { 1 };
                books.counts[label.level.get()].sent += 1;
                let room = bench.buffer.room_for(label.size);
                let outcome = bench.offer(value, label);
                assert!(room == 0 || !outcome.is_err_and(|rejection| bench.buffer.should_wait(rejection)));
                if outcome.is_err() && !cancels {
                    bench.buffer.hand_back(label.level.get());
                    books.counts[label.level.get()].returned += 1;
                } else {
                    books.inside.insert(value, label);
                    books.weight += 1.0;
                }
                if outcome.is_err() && cancels {
                    bench.buffer.cancel(Labelled { label, value }, &mut recording(&mut bench.dropped));
                }
            }
            Step::Pop => {
                if let Some(item) = bench.pop() {
                    books.deliver(&item, bench.now);
                    books.counts[item.label.level.get()].delivered += 1;
                    books.granted = books.granted.saturating_sub(1);
                }
            }
            Step::Claim => {
                let mut claimed = None;
                bench.buffer.claim(|| bench.now, &mut claimed, &mut recording(&mut bench.dropped));
                claimed.iter().for_each(|item| books.deliver(item, bench.now));
                books.claimed.extend(claimed);
            }
            Step::Finish => {
                if let Some(item) = books.claimed.pop() {
                    bench.buffer.finish(item.label.level.get());
                    books.counts[item.label.level.get()].delivered += 1;
                }
            }
            Step::Abandon => {
                if let Some(item) = books.claimed.pop() {
                    bench.buffer.abandon(item, &mut recording(&mut bench.dropped));
                }
            }
            Step::Grant(more) => {
                bench.buffer.grant(more);
                books.granted += more;
            }
            Step::Wait(nanos) => bench.now = Time::from_nanos(bench.now.as_nanos() + nanos),
            Step::Close => bench.buffer.close(),
        }
        books.record_drops(&mut bench);
        books.check(&bench.snapshot(), settings);
    }
    bench.buffer.shut_down(&mut recording(&mut bench.dropped));
    books.record_drops(&mut bench);
    books.check(&bench.snapshot(), settings);
    assert!(books.inside.is_empty());
    assert_eq!(books.weight, 0.0, "weight is passed on, never made or lost");
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_vanishes_under_any_policy(
        bound in prop_oneof![(1..40_usize).prop_map(Bound::Items), (1..100_usize).prop_map(Bound::Bytes)],
        keep_latest in any::<bool>(),
        credits in prop::option::weighted(0.3, 0..40_u64),
        seed in any::<u64>(),
        steps in prop::collection::vec(step(), 0..400),
    ) {
        use WhenFull::*;
        for when_full in [Block, DropNewest, DropOldest, Fail, Shed, Sample] {
            run(&Settings { bound, when_full, keep_latest, credits }, seed, steps.clone());
        }
    }
}
