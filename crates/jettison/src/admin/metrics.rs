//! A snapshot as Prometheus metrics. Labels are levels and reasons only, so the set of series is fixed.

use std::fmt;

use jettison_core::{Level, Reason};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::ServerLayer;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A layer's metrics, for `Registry::register_collector` if you have a `prometheus-client` registry of
/// your own. They are read when scraped, and cost requests nothing.
#[derive(Clone, Debug)]
pub struct Metrics(ServerLayer);

impl Metrics {
    /// The metrics of `layer`.
    pub fn new(layer: &ServerLayer) -> Self {
        Self(layer.clone())
    }

    pub(super) fn render(self) -> String {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (snapshot, mut page) = (self.0.snapshot(), Page(encoder));
        let (levels, requests, streams) = (&snapshot.gate.levels, &snapshot.requests, &snapshot.streams);
        let (gauge, count) = (ConstGauge::<u32>::new, ConstCounter::<u64>::new);

        page.one("shadow", "1 if refusals are only counted.", gauge(snapshot.shadow.into()))?;
        page.one("limit", "How many requests may be in flight.", gauge(snapshot.gate.limit))?;
        page.one("streams", "Open streams.", gauge(streams.open))?;
        page.one("stream_bound", "How many streams may be open.", gauge(streams.bound))?;
        page.one("health_checks", "Health checks that passed the gate by.", count(snapshot.health_checks))?;
        if let Some(seconds) = snapshot.gate.latency_seconds {
            page.one(
                "latency_seconds",
                "Mean time that a request holds its slot.",
                ConstGauge::new(seconds),
            )?;
        }
        if let Some(fleet) = snapshot.gate.fleet {
            let is_sharing = fleet.state == crate::FleetState::Sharing;
            page.one("fleet_sharing", "1 while the fleet's shares are current.", gauge(is_sharing.into()))?;
            page.one("fleet_instances", "Instances in the fleet.", gauge(fleet.instances))?;
            page.one(
                "fleet_tenants_over_quota",
                "Tenants that the fleet holds back.",
                gauge(fleet.tenants_over_quota),
            )?;
        }
        page.by_level("in_flight", "Requests that hold a slot.", |l| gauge(levels[l].in_flight))?;
        page.by_level("waiting", "Requests that wait for a slot.", |l| gauge(levels[l].waiting))?;
        page.by_level("headroom", "Slots left free for higher levels.", |l| gauge(levels[l].headroom))?;
        page.by_level("overloaded", "1 while overload is sustained.", |l| gauge(levels[l].sustained.into()))?;
        page.by_level("admitted", "Requests given a slot.", |l| count(levels[l].admitted))?;
        page.by_level("cancelled", "Callers that left while waiting.", |l| count(levels[l].cancelled))?;
        page.by_level("wait_seconds", "Time that admitted requests waited.", |l| {
            ConstCounter::new(levels[l].wait_seconds)
        })?;
        page.by_level("streams_refused", "Streams refused at their bound.", |l| count(streams.refused[l]))?;
        page.by_level("unlabelled", "Requests with no known label.", |l| count(requests[l].unlabelled))?;
        page.by_level("demoted", "Untrusted claims of a higher level.", |l| count(requests[l].demoted))?;
        page.by_level("degraded", "Requests marked for the cheap answer.", |l| count(requests[l].degraded))?;
        page.by_level("fallbacks", "Refusals answered with a fallback.", |l| count(requests[l].fallbacks))?;
        page.by_level("would_refuse", "Refusals that shadow mode held back.", |l| {
            count(requests[l].would_refuse)
        })?;

        let help = "Requests refused by the gate.";
        let mut family = page.0.encode_descriptor("jettison_refused", help, None, MetricType::Counter)?;
        for (level, counts) in levels.iter() {
            for reason in Reason::ALL {
                let labels = [("level", level.name()), ("reason", reason.name())];
                count(counts.refused[reason]).encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn one(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(
            &format!("jettison_{name}"),
            help,
            None,
            metric.metric_type(),
        )?)
    }

    fn by_level<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        metric: impl Fn(Level) -> M,
    ) -> fmt::Result {
        let (name, kind) = (format!("jettison_{name}"), metric(Level::Critical).metric_type());
        let mut family = self.0.encode_descriptor(&name, help, None, kind)?;
        for level in Level::ALL {
            metric(level).encode(family.encode_family(&[("level", level.name())])?)?;
        }
        Ok(())
    }
}
