//! Totals that are corrected by weight, at ten times overload.

use super::*;

const ITEMS: u64 = 1_000_000;

/// The relative error of the sum of a million values, of which the consumer takes `batch` after every
/// `10 × batch` that arrive. The values are exponential, with a mean that drifts and a period of ten.
fn error_of_sum(when_full: WhenFull, bound: usize, batch: u64, seed: u64) -> f64 {
    let mut bench = Bench::with(&Settings::new(Bound::Items(bound), when_full), seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let (mut truth, mut sum, mut count, mut last) = (0.0, 0.0, 0.0, None);
    for index in 0..ITEMS {
        let mean = (1.0 + 2.0 * index as f64 / ITEMS as f64) * if index % 10 == 0 { 3.0 } else { 1.0 };
        let value = -(1.0 - random.f64()).ln() * mean;
        truth += value;
        bench.send((index, value), plain());
        bench.dropped.clear();
        let turn = if (index + 1) % (10 * batch) == 0 { batch } else { 0 };
        for item in (0..if index + 1 == ITEMS { ITEMS } else { turn }).map_while(|_| bench.pop()) {
            assert!(last.replace(item.value.0) < Some(item.value.0), "survivors keep their order");
            sum += item.label.weight * item.value.1;
            count += item.label.weight;
        }
    }
    assert_eq!(count, ITEMS as f64);
    sum / truth - 1.0
}

#[test]
fn totals_are_unbiased_and_within_two_percent() {
    const SEEDS: u64 = 10;
    for (when_full, bound, batch) in [
        (WhenFull::Sample, 16, 1),
        (WhenFull::Sample, 1_000, 1),
        (WhenFull::Sample, 1_000, 1_000),
        (WhenFull::Sample, 50_000, 25_000),
        (WhenFull::Shed, 1_000, 100),
    ] {
        let errors: Vec<f64> = (0..SEEDS)
            .map(|seed| error_of_sum(when_full, bound, batch, seed + 100 * batch + bound as u64))
            .collect();
        let mean = errors.iter().sum::<f64>() / SEEDS as f64;
        let spread =
            (errors.iter().map(|error| (error - mean).powi(2)).sum::<f64>() / (SEEDS - 1) as f64).sqrt();
        let worst = errors.iter().map(|error| error.abs()).fold(0.0, f64::max);
        let [mean, spread, worst] = [mean, spread, worst].map(|share| 100.0 * share);
        println!(
            "{when_full:?}, bound {bound}, batch {batch}: mean {mean:+.2}%, sd {spread:.2}%, worst {worst:.2}%"
        );
        assert!(worst < 2.0);
        assert!(mean.abs() < 4.0 * spread / (SEEDS as f64).sqrt());
    }
}

/// Bias too small to show in a total would show here, as a favoured position.
#[test]
fn every_item_has_an_expected_weight_of_one() {
    const RUNS: u64 = 20_000;
    let mut weights = [0.0; 40];
    for seed in 0..RUNS {
        let mut bench = Bench::with(&Settings::new(Bound::Items(8), WhenFull::Sample), seed);
        for index in 0..weights.len() {
            bench.send(
                index,
                Label { level: Level::ALL[index % 4].into(), tenant: index as u64 % 3, ..plain() },
            );
            let pops = match index {
                20 => 2,
                39 => 8,
                _ => 0,
            };
            (0..pops).map_while(|_| bench.pop()).for_each(|item| weights[item.value] += item.label.weight);
        }
    }
    assert!(weights.iter().all(|weight| (weight / RUNS as f64 - 1.0).abs() < 0.07), "{weights:?}");
}

#[test]
fn a_stalled_consumer_finds_an_even_sample() {
    let mut bench = Bench::new(Bound::Items(1_000), WhenFull::Sample);
    (0..100_000).for_each(|index| bench.send(index, plain()));
    let weights: Vec<f64> = std::iter::from_fn(|| bench.pop()).map(|item| item.label.weight).collect();
    assert_eq!(weights.len(), 1_000);
    assert!(weights.iter().all(|&weight| weight <= 400.0), "the mean is 100");
}
