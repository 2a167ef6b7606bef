//! OTLP exporters, over gRPC or HTTP. Their sockets have a runtime of their own, which outlasts the servers'.

use super::outages::{Monitored, Outages};
use super::variables::{Collector, Variable};
use anyhow::{Context, anyhow};
use bytes::Bytes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{
    LogExporter, MetricExporter, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig,
    WithTonicConfig,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use std::sync::Arc;
use tokio::runtime::{Handle, Runtime};
use tonic::transport::{Channel, Endpoint};
use worldmesh_text::read_secret;

/// The error has the cause without the value, which may be a secret in the wrong variable.
fn read(Variable { name, value }: &Variable) -> anyhow::Result<String> {
    read_secret(name, value.as_ref())
        .map_err(|error| anyhow::anyhow!("{name} must name a readable file: {}", error.root_cause()))
}

fn certificates(file: &Variable) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let name = &file.name;
    let text = read(file)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{name} must name a file of certificates in PEM form"))
}

fn connector(collector: &Collector) -> anyhow::Result<HttpsConnector<HttpConnector>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &collector.authorities {
        Some(file) => certificates(file)?,
        None if collector.uri.scheme_str() == Some("https") => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    });
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let tls = match &collector.identity {
        Some((certificate, key)) => {
            let chain = certificates(certificate)?;
            let name = &key.name;
            let text = read(key)?;
            let paired = PrivateKeyDer::from_pem_slice(text.as_bytes())
                .ok()
                .and_then(|key| tls.with_client_auth_cert(chain, key).ok());
            paired.with_context(|| format!("{name} must name a file with the certificate's key"))?
        }
        None => tls.with_no_client_auth(),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(collector.timeout));
    let builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if collector.is_grpc {
        Ok(builder.enable_http2().wrap_connector(tcp))
    } else {
        Ok(builder.enable_http1().wrap_connector(tcp))
    }
}

/// The SDK exports from plain threads, and hyper needs a runtime.
#[derive(Debug)]
struct OnRuntime(HyperClient<HttpsConnector<HttpConnector>>, Handle);

#[tonic::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.0.clone();
        self.1.spawn(async move { client.send_bytes(request).await }).await?
    }
}

pub(super) struct Otlp {
    runtime: &'static Runtime,
    pub(super) outages: Arc<Outages>,
}

/// The three builders have the same methods, and no trait in common.
macro_rules! exporter {
    ($method:ident, $Exporter:ident, $retries:expr) => {
        pub(super) fn $method(&self, collector: &Collector) -> anyhow::Result<Monitored<$Exporter>> {
            let built = if collector.is_grpc {
                $Exporter::builder()
                    .with_tonic()
                    .with_channel(self.channel(collector)?)
                    .with_timeout(collector.timeout)
                    .with_retry_policy($retries)
                    .build()
            } else {
                $Exporter::builder()
                    .with_http()
                    .with_protocol(Protocol::HttpBinary)
                    .with_endpoint(collector.uri.to_string())
                    .with_http_client(self.client(collector)?)
                    .with_timeout(collector.timeout)
                    .with_retry_policy($retries)
                    .build()
            };
            let signal = stringify!($method);
            Ok(self.outages.watch(signal, built.map_err(|error| anyhow!("cannot export {signal}: {error}"))?))
        }
    };
}

impl Otlp {
    pub(super) fn start() -> anyhow::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("telemetry").enable_all().build()?;
        // It is never shut down: an export that is left behind at exit would panic without its timers.
        Ok(Self { runtime: Box::leak(runtime.into()), outages: Arc::default() })
    }

    // The next export has all that a failed one had.
    exporter!(metrics, MetricExporter, RetryPolicy::disabled());
    exporter!(traces, SpanExporter, RetryPolicy::recommended());
    exporter!(logs, LogExporter, RetryPolicy::recommended());

    fn channel(&self, collector: &Collector) -> anyhow::Result<Channel> {
        let _inside = self.runtime.enter();
        let endpoint = Endpoint::from(collector.uri.clone())
            .connect_timeout(collector.timeout)
            .timeout(collector.timeout)
            // A collector that vanishes without closing the connection would otherwise keep it for many minutes.
            .http2_keep_alive_interval(collector.timeout)
            .keep_alive_timeout(collector.timeout);
        Ok(endpoint.connect_with_connector_lazy(connector(collector)?))
    }

    fn client(&self, collector: &Collector) -> anyhow::Result<OnRuntime> {
        let client = HyperClient::new(connector(collector)?, collector.timeout, None);
        Ok(OnRuntime(client, self.runtime.handle().clone()))
    }
}
