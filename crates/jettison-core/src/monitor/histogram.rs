/// Each decade from 100 µs to 1,000 s is divided at these hundredths.
const STEPS: [u64; 10] = [100, 125, 150, 200, 250, 300, 400, 500, 600, 800];
const BUCKETS: usize = 7 * STEPS.len() + 2;

/// Each bucket's upper bound, in seconds. The first holds work that did not wait at all.
const BOUNDS: [f64; BUCKETS] = {
    let (mut bounds, mut step) = ([0.0; BUCKETS], 0);
    while step < BUCKETS - 2 {
        let micros = STEPS[step % STEPS.len()] * 10u64.pow((step / STEPS.len()) as u32);
        bounds[step + 1] = micros as f64 / 1e6;
        step += 1;
    }
    bounds[BUCKETS - 1] = f64::INFINITY;
    bounds
};

/// Durations, counted in buckets with round bounds, so that those of many instances can be added up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    longest: f64,
    /// Their total.
    pub sum_seconds: f64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [0; BUCKETS], longest: 0.0, sum_seconds: 0.0 }
    }
}

impl Histogram {
    #[inline]
    pub(super) fn add(&mut self, seconds: f64) {
        self.counts[BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.longest = self.longest.max(seconds);
        self.sum_seconds += seconds;
    }

    pub(super) fn add_zeros(&mut self, count: u64) {
        self.counts[0] += count;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
        self.longest = self.longest.max(other.longest);
        self.sum_seconds += other.sum_seconds;
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// How many took at most `seconds`. It is exact for 1, 2.5 and 5 times a power of ten, from 100 µs to 500 s.
    pub fn count_within(&self, seconds: f64) -> u64 {
        self.counts[..BOUNDS.partition_point(|&bound| bound <= seconds)].iter().sum()
    }

    /// The seconds that this share of them stayed within, interpolated in a bucket at most a third wide.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for (bucket, &count) in self.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            if rank <= count as f64 {
                let (low, high) = (BOUNDS[bucket.saturating_sub(1)], BOUNDS[bucket].min(self.longest));
                return Some(low + (high - low) * rank / count as f64);
            }
            rank -= count as f64;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_close_and_round_bounds_are_exact() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        (1..=1_600).for_each(|millis| histogram.add(f64::from(millis) / 1e3));
        for (share, seconds) in [(0.5, 0.8), (0.99, 1.584)] {
            assert!((histogram.quantile(share).unwrap() - seconds).abs() < 0.002);
        }
        assert_eq!(
            [0.0, 0.0025, 0.25, f64::INFINITY].map(|bound| histogram.count_within(bound)),
            [0, 2, 250, 1_600]
        );
    }
}
