//! Writing families of series.

use std::fmt;

use jettison_core::Level;
use jettison_core::monitor::Histogram;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// The bounds of exported buckets, in seconds. The first holds requests that did not wait at all.
const BOUNDS: [f64; 17] = [
    0.0,
    0.001,
    0.0025,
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
    25.0,
    100.0,
    f64::INFINITY,
];

pub(super) struct Page<'a>(pub(super) DescriptorEncoder<'a>);

pub(super) fn count(value: u64) -> ConstCounter {
    ConstCounter::new(value)
}

pub(super) fn gauge(value: impl Into<u32>) -> ConstGauge<u32> {
    ConstGauge::new(value.into())
}

pub(super) fn real(value: f64) -> ConstGauge<f64> {
    ConstGauge::new(value)
}

pub(super) struct Buckets<'a>(pub(super) &'a Histogram);

impl EncodeMetric for Buckets<'_> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let mut below = 0;
        let buckets = BOUNDS.map(|bound| {
            let within = self.0.count_within(bound);
            (bound, within - std::mem::replace(&mut below, within))
        });
        encoder.encode_histogram::<NoLabelSet>(self.0.sum_seconds, self.0.count(), &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

impl Page<'_> {
    pub(super) fn one(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(
            &format!("jettison_{name}"),
            help,
            None,
            metric.metric_type(),
        )?)
    }

    pub(super) fn by_level<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        metric: impl Fn(Level) -> M,
    ) -> fmt::Result {
        self.family(name, help, ["level"], Level::ALL.map(|level| ([level.name()], metric(level))))
    }

    /// Each of `series` has a value for each of `labels`. With no series, nothing is written.
    pub(super) fn family<'v, const N: usize, M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([&'v str; N], M)>,
    ) -> fmt::Result {
        let (name, mut series) = (format!("jettison_{name}"), series.into_iter().peekable());
        let Some((_, first)) = series.peek() else { return Ok(()) };
        let mut family = self.0.encode_descriptor(&name, help, None, first.metric_type())?;
        series.try_for_each(|(values, metric)| {
            let labels: [_; N] = std::array::from_fn(|index| (labels[index], values[index]));
            metric.encode(family.encode_family(&labels)?)
        })
    }
}
