use serde::Deserialize;
use serde::de::Error;

/// A value that changes in steps: one number, or `[[from second, value], ...]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps(Vec<[f64; 2]>);

impl Steps {
    /// The same value throughout.
    pub fn constant(value: f64) -> Self {
        Self(vec![[0.0, value]])
    }

    /// Changes to `value` at `second`, which must be later than the last change.
    #[must_use]
    pub fn then(mut self, second: f64, value: f64) -> Self {
        self.0.push([second, value]);
        self
    }

    /// The value at `second`.
    pub fn at(&self, second: f64) -> f64 {
        self.0[self.0.partition_point(|&[from, _]| from <= second).saturating_sub(1)][1]
    }

    /// When the value next changes after `second`, or infinity.
    pub fn next_change(&self, second: f64) -> f64 {
        self.0.get(self.0.partition_point(|&[from, _]| from <= second)).map_or(f64::INFINITY, |step| step[0])
    }

    /// The integral of the value from `from` to `to`.
    pub fn total(&self, mut from: f64, to: f64) -> f64 {
        let mut total = 0.0;
        while from < to {
            let until = self.next_change(from).min(to);
            total += self.at(from) * (until - from);
            from = until;
        }
        total
    }

    /// When the next event of a Poisson process at this rate follows `second`, or infinity.
    pub fn next_arrival(&self, mut second: f64, random: &mut fastrand::Rng) -> f64 {
        while second.is_finite() {
            let (arrival, change) =
                (second - (1.0 - random.f64()).ln() / self.at(second), self.next_change(second));
            if arrival < change {
                return arrival;
            }
            second = change;
        }
        second
    }
}

impl<'de> Deserialize<'de> for Steps {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number, or steps such as [[0, 100], [5, 400]]")]
        enum Written {
            Constant(f64),
            Steps(Vec<[f64; 2]>),
        }
        let steps = match Written::deserialize(deserializer)? {
            Written::Constant(value) => vec![[0.0, value]],
            Written::Steps(steps) => steps,
        };
        if steps.first().is_none_or(|&[from, _]| from != 0.0) {
            Err(D::Error::custom("the first step must be at second 0"))
        } else if !steps.is_sorted_by(|a, b| a[0] < b[0]) {
            Err(D::Error::custom("each step must be at a later second than the one before"))
        } else if steps.as_flattened().iter().any(|number| !(0.0..=1e9).contains(number)) {
            Err(D::Error::custom("numbers here must be from 0 to 1,000,000,000"))
        } else {
            Ok(Self(steps))
        }
    }
}
