//! Rates and forecasts, on virtual time.

use std::time::Duration;

use fastrand::Rng;

use super::*;

const FIVE_SECONDS: Bound =
    Bound::Seconds { burst: Duration::from_secs(5), arrival_rate: 2_000.0, service_rate: 800.0 };

/// Poisson arrivals, and a consumer that takes 800 items a second at an even pace.
struct Pipeline {
    bench: Bench<()>,
    random: Rng,
    next_pop: Time,
}

impl Pipeline {
    fn new(bound: Bound, seed: u64) -> Self {
        Self {
            bench: Bench::new(bound, WhenFull::DropNewest),
            random: Rng::with_seed(seed),
            next_pop: Time::ZERO,
        }
    }

    /// Stops early at the first drop, if asked to.
    fn run(&mut self, rate: f64, seconds: f64, until_drop: bool) -> BufferSnapshot {
        let end = self.bench.now.plus_seconds(seconds);
        while self.bench.now < end && (!until_drop || self.bench.dropped.is_empty()) {
            let arrival = end.min(self.bench.now.plus_seconds(-(1.0 - self.random.f64()).ln() / rate));
            while self.next_pop <= arrival {
                self.bench.now = self.next_pop;
                self.bench.pop();
                self.next_pop = self.next_pop + Duration::from_micros(1_250);
            }
            self.bench.now = arrival;
            if arrival < end {
                self.bench.send((), plain());
            }
        }
        self.bench.snapshot()
    }
}

#[test]
fn a_buffer_sized_for_five_seconds_loses_nothing_in_a_burst_of_four() {
    for seed in 0..100 {
        let mut pipeline = Pipeline::new(FIVE_SECONDS, seed);
        assert_eq!(pipeline.run(400.0, 3.0, false).load, Load::Calm);
        let peak = pipeline.run(2_000.0, 4.0, false);
        assert_eq!(peak.load, Load::Burst);
        assert!((peak.arrival_rate - 2_000.0).abs() < 120.0 && (peak.service_rate - 800.0).abs() < 2.0);
        let draining = pipeline.run(400.0, 2.0, false);
        assert_eq!((draining.load, draining.time_until_full), (Load::Burst, None));
        assert_ne!(pipeline.run(400.0, 10.0, false).load, Load::Sustained);
        let after = pipeline.run(400.0, 3.0, false);
        assert_eq!((after.load, after.dropped()), (Load::Calm, 0));
    }
}

#[test]
fn it_predicts_when_it_will_fill() {
    for asked_at in [1.0, 2.0, 3.0, 4.0] {
        let error = |seed| {
            let mut pipeline = Pipeline::new(FIVE_SECONDS, seed);
            pipeline.run(400.0, 3.0 + seed as f64 / 100.0, false);
            let start = pipeline.bench.now;
            let predicted =
                asked_at + pipeline.run(2_000.0, asked_at, false).time_until_full.unwrap().as_secs_f64();
            pipeline.run(2_000.0, 10.0, true);
            (predicted / pipeline.bench.now.seconds_since(start) - 1.0).abs()
        };
        let errors: Vec<f64> = (0..100).map(error).collect();
        let (mean, worst) = (errors.iter().sum::<f64>() / 100.0, errors.iter().copied().fold(0.0, f64::max));
        println!("asked at {asked_at} s: mean error {:.1}%, worst {:.1}%", 100.0 * mean, 100.0 * worst);
        assert!(worst < 0.1);
    }
}

#[test]
fn overload_is_sustained_once_it_keeps_overflowing_and_ends_when_it_stops() {
    let mut pipeline = Pipeline::new(FIVE_SECONDS, 1);
    let full = pipeline.run(2_000.0, 6.0, false);
    assert_eq!(full.load, Load::Sustained);
    assert!(full.time_until_full.unwrap() < Duration::from_millis(100));
    assert_eq!(pipeline.run(0.1, 2.0, false).load, Load::Burst);
    let idle = pipeline.run(0.0, 60.0, false);
    assert_eq!((idle.load, idle.arrival_rate, idle.service_rate), (Load::Calm, 0.0, 0.0));
}

#[test]
fn a_backlog_that_only_grows_is_sustained_long_before_a_huge_buffer_fills() {
    let mut pipeline = Pipeline::new(Bound::Items(1_000_000), 1);
    assert_eq!(pipeline.run(1_000.0, 10.0, false).load, Load::Burst);
    assert_eq!(pipeline.run(1_000.0, 10.0, false).load, Load::Sustained);
}

#[test]
fn one_overflow_is_a_burst_but_a_sender_that_stays_blocked_is_sustained_overload() {
    for (when_full, later) in [(WhenFull::DropNewest, Load::Burst), (WhenFull::Block, Load::Sustained)] {
        let mut bench = Bench::new(Bound::Items(1), when_full);
        (0..2).for_each(|_| _ = bench.offer((), plain()));
        assert_eq!(bench.snapshot().load, Load::Burst);
        bench.now = bench.now + Duration::from_secs(3);
        assert_eq!(bench.snapshot().load, later);
    }
}

#[test]
fn fast_items_rarely_read_the_clock_and_are_still_measured() {
    let mut buffer = Buffer::new(Time::ZERO, &Settings::new(Bound::Items(8), WhenFull::Block), 1).unwrap();
    let reads = std::cell::Cell::new(0);
    for micros in 0..1_000_000 {
        let clock = || {
            reads.set(reads.get() + 1);
            Time::from_nanos(micros * 1_000)
        };
        buffer.push(clock, &mut Some(Labelled { label: plain(), value: () }), &mut |_, _| ()).unwrap();
        buffer.pop(clock, &mut None, &mut |_, _| ());
    }
    assert!(reads.get() < 40_000);
    assert!((buffer.snapshot(Time::from_nanos(1_000_000_000)).arrival_rate - 1e6).abs() < 1e3);
}

#[test]
fn a_clock_that_steps_back_changes_nothing() {
    let mut pipeline = Pipeline::new(FIVE_SECONDS, 1);
    let before = pipeline.run(2_000.0, 1.0, false);
    assert_eq!(pipeline.bench.buffer.snapshot(Time::ZERO), before);
}
