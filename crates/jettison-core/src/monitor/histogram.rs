use serde::Serialize;

const BUCKETS: usize = Histogram::BOUNDS.len();

/// Durations, counted in fixed buckets so that those of many instances can be added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    /// How many fell in each bucket: above the bound before it, and up to its own.
    pub counts: [u64; BUCKETS],
    /// Their total.
    pub sum_seconds: f64,
}

impl Histogram {
    /// Each bucket's upper bound, in seconds. The first holds work that did not wait at all.
    pub const BOUNDS: [f64; 18] = [
        0.0,
        0.000_25,
        0.001,
        0.002_5,
        0.005,
        0.01,
        0.025,
        0.05,
        0.1,
        0.25,
        0.5,
        1.0,
        2.5,
        5.0,
        10.0,
        30.0,
        120.0,
        f64::INFINITY,
    ];

    #[inline]
    pub(super) fn add(&mut self, seconds: f64) {
        self.counts[Self::BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum_seconds += seconds;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum_seconds += other.sum_seconds;
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The seconds that this share of them stayed within, interpolated in its bucket.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for (bucket, &count) in self.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            if rank <= count as f64 {
                let (low, high) = (Self::BOUNDS[bucket.saturating_sub(1)], Self::BOUNDS[bucket]);
                return Some(if high.is_finite() { low + (high - low) * rank / count as f64 } else { low });
            }
            rank -= count as f64;
        }
        None
    }
}
