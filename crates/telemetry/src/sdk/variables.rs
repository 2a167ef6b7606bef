//! The `OTEL_*` variables that the SDK ignores, or reads in a way that does not suit. It reads the rest itself.
//!
//! An empty variable counts as unset. So does one with a value that we do not support, after a warning, as the
//! specification asks. A warning never quotes a value, since one may hold a secret.

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use percent_encoding::percent_decode_str;
use std::collections::BTreeSet;
use std::time::Duration;
use tonic::transport::Uri;

/// The standard's minute is too coarse for a game, and for the dashboards' windows.
const METRICS_EVERY: Duration = Duration::from_secs(10);
const EXPORT_WITHIN: Duration = Duration::from_secs(10);

/// What is wrong with the variables, kept until there is a log. The three signals often share a variable.
#[derive(Default)]
pub(super) struct Warnings(BTreeSet<String>);

impl Warnings {
    /// The value of `variable`, if it is set and `parse` takes it.
    fn parse<T>(
        &mut self,
        variable: Option<Variable>,
        parse: impl FnOnce(&Variable) -> anyhow::Result<T>,
    ) -> Option<T> {
        match parse(&variable?) {
            Ok(value) => Some(value),
            Err(error) => {
                self.0.insert(format!("{error}; the value is ignored"));
                None
            }
        }
    }

    /// For an address or a certificate. No default can stand in for one, since it would send to the wrong place or
    /// trust the wrong collector.
    pub(super) fn unless_unusable<T>(&mut self, export: anyhow::Result<T>) -> Option<T> {
        match export {
            Ok(export) => Some(export),
            Err(error) => {
                self.0.insert(format!("{error}; the signals that need it are not exported"));
                None
            }
        }
    }

    pub(super) fn into_lines(self) -> Vec<String> {
        self.0.into_iter().collect()
    }
}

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
    fn read(signal: &str, warnings: &mut Warnings) -> anyhow::Result<Option<Self>> {
        let own = |setting: &str| variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"));
        let any = |setting: &str| own(setting).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")));
        let Some(endpoint) = any("ENDPOINT") else { return Ok(None) };
        if !is_exported(signal, warnings) {
            return Ok(None);
        }
        let shared = |setting: &str| variable(&format!("OTEL_EXPORTER_OTLP_{setting}"));
        let protocol = |it: &Variable| it.one_of(&["http/protobuf", "grpc"]);
        let protocol = warnings
            .parse(own("PROTOCOL"), protocol)
            .or_else(|| warnings.parse(shared("PROTOCOL"), protocol));
        let is_grpc = protocol == Some("grpc");
        // The SDK reads these two. It passes over a bad one before there is a log to say so in.
        warnings.parse(any("HEADERS"), Variable::pairs);
        warnings.parse(any("COMPRESSION"), |it| it.one_of(&["gzip", "none"]));

        let Variable { name, value: mut url } = endpoint;
        if is_grpc && !url.contains("://") {
            let is_insecure = warnings.parse(any("INSECURE"), Variable::is_true) == Some(true);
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
        let timeout = warnings.parse(any("TIMEOUT"), Variable::milliseconds).unwrap_or(EXPORT_WITHIN);
        Ok(Some(Self { is_grpc, uri, timeout, authorities: any("CERTIFICATE"), identity }))
    }
}

/// Whether the signal's list of exporters has OTLP, which is the default.
fn is_exported(signal: &str, warnings: &mut Warnings) -> bool {
    let Some(Variable { name, value }) = variable(&format!("OTEL_{signal}_EXPORTER")) else { return true };
    // `/metrics` is served in any case.
    let known: &[_] = if signal == "METRICS" { &["otlp", "none", "prometheus"] } else { &["otlp", "none"] };
    let mut chosen = Vec::new();
    for exporter in value.split(',') {
        let exporter = Variable { name: name.clone(), value: exporter.trim().to_owned() };
        if let Some(exporter) = warnings.parse(Some(exporter), |it| it.one_of(known)) {
            chosen.push(exporter);
        }
    }
    chosen.is_empty() || chosen.contains(&"otlp")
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
    pub(super) fn read(service: &'static str, warnings: &mut Warnings) -> anyhow::Result<Option<Self>> {
        if warnings.parse(variable("OTEL_SDK_DISABLED"), Variable::is_true) == Some(true) {
            return Ok(None);
        }
        let [metrics, traces, logs] = ["METRICS", "TRACES", "LOGS"].map(|signal| {
            let collector = Collector::read(signal, warnings);
            warnings.unless_unusable(collector).flatten()
        });
        let metrics_every = warnings.parse(variable("OTEL_METRIC_EXPORT_INTERVAL"), Variable::milliseconds);
        Ok(Some(Self {
            resource: resource(service, warnings)?,
            metrics,
            traces,
            logs,
            metrics_every: metrics_every.unwrap_or(METRICS_EVERY),
        }))
    }
}

/// Later attributes replace earlier ones.
fn resource(service: &'static str, warnings: &mut Warnings) -> anyhow::Result<Resource> {
    let filed = || Some(std::fs::read_to_string("/etc/hostname").ok()?.trim().to_owned());
    let host = variable("HOSTNAME").map(|it| it.value).or_else(filed).filter(|name| !name.is_empty());
    // The host's name says where to look, and the rest tells its processes, and their restarts, apart.
    let random = getrandom::u32().map_err(|error| anyhow::anyhow!("cannot get random numbers: {error}"))?;
    let instance = format!("{}-{random:08x}", host.as_deref().unwrap_or(service));
    let given = warnings.parse(variable("OTEL_RESOURCE_ATTRIBUTES"), Variable::pairs);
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
