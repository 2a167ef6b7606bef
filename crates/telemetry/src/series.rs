//! What identifies and describes one series of a metric.

#[derive(Clone)]
#[cfg_attr(not(feature = "sdk"), allow(dead_code, reason = "only the SDK reads it"))]
pub(crate) struct Series {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
    pub(crate) help: &'static str,
    pub(crate) labels: Vec<(&'static str, String)>,
}
