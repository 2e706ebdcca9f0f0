//! A snapshot as Prometheus metrics. Every label has a bounded set of values.

mod gate;
mod page;
mod surroundings;

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;

use self::page::Page;
use crate::ServerLayer;

/// Every scraper reads this format. Those that know no OpenMetrics would take its counters for untyped.
pub(super) const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

/// A layer's metrics, for `Registry::register_collector` if you have a `prometheus-client` registry of
/// your own. They are read when scraped, and cost requests nothing.
#[derive(Clone, Debug)]
pub struct Metrics(ServerLayer);

impl Metrics {
    /// The metrics of `layer`.
    pub fn new(layer: &ServerLayer) -> Self {
        layer.keep_watch();
        Self(layer.clone())
    }

    pub(super) fn render(self) -> String {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.0.keep_watch();
        let (snapshot, page) = (&self.0.snapshot(), &mut Page(encoder));
        gate::state(page, snapshot)?;
        gate::outcomes(page, snapshot)?;
        gate::budgets(page, snapshot)?;
        gate::demand(page, snapshot)?;
        surroundings::tenants(page, snapshot)?;
        surroundings::dependencies(page, snapshot)?;
        surroundings::buffers(page, snapshot)
    }
}
