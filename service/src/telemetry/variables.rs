//! The `OTEL_*` variables that the SDK ignores, or reads in a way that does not suit. It reads the rest itself.
//!
//! An empty variable counts as unset. An error never quotes a value, since one may hold a secret.

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use percent_encoding::percent_decode_str;
use std::time::Duration;
use tonic::transport::Uri;

/// The standard's minute is too coarse for a game, and for the dashboards' windows.
const METRICS_EVERY: Duration = Duration::from_secs(10);
const EXPORT_WITHIN: Duration = Duration::from_secs(10);

/// A variable that is set.
#[derive(Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
}

fn variable(name: &str) -> Option<Variable> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
}

impl Variable {
    fn one_of(&self, choices: &[&'static str]) -> anyhow::Result<&'static str> {
        let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&self.value));
        choice.copied().with_context(|| format!("{} must be one of: {}", self.name, choices.join(", ")))
    }

    fn is_true(&self) -> anyhow::Result<bool> {
        Ok(self.one_of(&["true", "false"])? == "true")
    }

    fn milliseconds(&self) -> anyhow::Result<Duration> {
        let count = self.value.parse::<u32>().ok().filter(|count| *count > 0);
        let count =
            count.with_context(|| format!("{} must be a number of milliseconds, above 0", self.name))?;
        Ok(Duration::from_millis(count.into()))
    }

    fn pairs(&self) -> anyhow::Result<Vec<(String, String)>> {
        let pair = |text: &str| {
            let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            Some((key.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
        };
        let pairs = self.value.split(',').filter(|text| !text.trim().is_empty()).map(pair);
        pairs
            .collect::<Option<_>>()
            .with_context(|| format!("{} must be key=value pairs, with commas", self.name))
    }
}

/// Where one signal goes, and how.
pub(super) struct Collector {
    pub(super) is_grpc: bool,
    pub(super) uri: Uri,
    pub(super) timeout: Duration,
    /// The authorities to trust, in place of the system's.
    pub(super) authorities: Option<Variable>,
    /// A certificate to show, and its key.
    pub(super) identity: Option<(Variable, Variable)>,
}

impl Collector {
    /// `signal` is METRICS, TRACES or LOGS.
    fn read(signal: &str) -> anyhow::Result<Option<Self>> {
        let own = |setting: &str| variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"));
        let any = |setting: &str| own(setting).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")));
        let Some(endpoint) = any("ENDPOINT") else { return Ok(None) };
        if let Some(Variable { name, value }) = variable(&format!("OTEL_{signal}_EXPORTER")) {
            // `/metrics` is served in any case.
            let known = &["otlp", "none", "prometheus"][..if signal == "METRICS" { 3 } else { 2 }];
            let choose =
                |one: &str| Variable { name: name.clone(), value: one.trim().to_owned() }.one_of(known);
            if !value.split(',').map(choose).collect::<Result<Vec<_>, _>>()?.contains(&"otlp") {
                return Ok(None);
            }
        }
        let protocol = any("PROTOCOL").map(|it| it.one_of(&["http/protobuf", "grpc"])).transpose()?;
        let is_grpc = protocol == Some("grpc");
        // The SDK reads these two. It would pass over a bad one, and the collector would then refuse in silence.
        any("HEADERS").map(|it| it.pairs()).transpose()?;
        any("COMPRESSION").map(|it| it.one_of(&["gzip", "none"])).transpose()?;

        let Variable { name, value: mut url } = endpoint;
        if is_grpc && !url.contains("://") {
            let is_insecure = any("INSECURE").map(|it| it.is_true()).transpose()? == Some(true);
            url = format!("{}://{url}", if is_insecure { "http" } else { "https" });
        } else if !is_grpc && own("ENDPOINT").is_none() {
            url = format!("{}/v1/{}", url.trim_end_matches('/'), signal.to_lowercase());
        }
        let is_whole = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        let Some(uri) = url.parse().ok().filter(is_whole) else {
            bail!(
                "{name} must be a URL such as http://127.0.0.1:4318; credentials go in OTEL_EXPORTER_OTLP_HEADERS"
            );
        };
        let identity = match (any("CLIENT_CERTIFICATE"), any("CLIENT_KEY")) {
            (Some(only), None) | (None, Some(only)) => {
                bail!("{} is half of a pair; set both CLIENT_CERTIFICATE and CLIENT_KEY", only.name)
            }
            (certificate, key) => certificate.zip(key),
        };
        let timeout = any("TIMEOUT").map_or(Ok(EXPORT_WITHIN), |it| it.milliseconds())?;
        Ok(Some(Self { is_grpc, uri, timeout, authorities: any("CERTIFICATE"), identity }))
    }
}

pub(super) struct Variables {
    pub(super) resource: Resource,
    pub(super) metrics: Option<Collector>,
    pub(super) traces: Option<Collector>,
    pub(super) logs: Option<Collector>,
    pub(super) metrics_every: Duration,
}

impl Variables {
    /// `None` if telemetry is turned off.
    pub(super) fn read(service: &'static str) -> anyhow::Result<Option<Self>> {
        if variable("OTEL_SDK_DISABLED").map_or(Ok(false), |it| it.is_true())? {
            return Ok(None);
        }
        Ok(Some(Self {
            resource: resource(service)?,
            metrics: Collector::read("METRICS")?,
            traces: Collector::read("TRACES")?,
            logs: Collector::read("LOGS")?,
            metrics_every: variable("OTEL_METRIC_EXPORT_INTERVAL")
                .map_or(Ok(METRICS_EVERY), |it| it.milliseconds())?,
        }))
    }
}

/// Later attributes replace earlier ones.
fn resource(service: &'static str) -> anyhow::Result<Resource> {
    let filed = || Some(std::fs::read_to_string("/etc/hostname").ok()?.trim().to_owned());
    let host = variable("HOSTNAME").map(|it| it.value).or_else(filed).filter(|name| !name.is_empty());
    // The host's name says where to look, and the rest tells its processes, and their restarts, apart.
    let instance = format!("{}-{:08x}", host.as_deref().unwrap_or(service), crate::entropy()? as u32);
    let given = variable("OTEL_RESOURCE_ATTRIBUTES").map(|it| it.pairs()).transpose()?;
    let resource = Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name(service)
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(host.map(|name| KeyValue::new("host.name", name)))
        .with_attributes(given.into_iter().flatten().map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|it| KeyValue::new("service.name", it.value)));
    Ok(resource.build())
}
