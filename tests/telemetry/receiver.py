"""An OTLP receiver on loopback, for gRPC and HTTP, which keeps all that it is sent."""

import gzip
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

# Each signal's gRPC service, its request, and the word for its items in that.
SIGNALS = {
    "metrics": ("metrics.v1.MetricsService", ExportMetricsServiceRequest, "metrics"),
    "traces": ("trace.v1.TraceService", ExportTraceServiceRequest, "spans"),
    "logs": ("logs.v1.LogsService", ExportLogsServiceRequest, "logs"),
}


def attributes(holder: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


@dataclass
class Export:
    signal: str
    protocol: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Item:
    """A metric, a span or a log record, with the attributes of the process that sent it."""

    resource: dict[str, Any]
    data: Any

    @property
    def service(self) -> str:
        return self.resource["service.name"]

    @property
    def instance(self) -> str:
        return self.resource["service.instance.id"]


class Receiver:
    def __init__(self, keys=None):
        """With a folder of `keys`, it speaks TLS and asks for a certificate."""
        self.exports, self.items, self.status = [], {signal: [] for signal in SIGNALS}, 200
        receiver, scheme = self, "https" if keys else "http"

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
                headers = {name.lower(): value for name, value in self.headers.items()} | {":path": self.path}
                receiver.take(Export(self.path.rsplit("/", 1)[1], "http/protobuf", headers, body))
                self.send_response(receiver.status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.grpc = grpc.server(ThreadPoolExecutor(2), [self.service(signal) for signal in SIGNALS])
        if keys:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.pem")
            tls.load_cert_chain(keys / "cert.pem", keys / "key.pem")
            tls.verify_mode = ssl.CERT_REQUIRED
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
            key, cert, ca = ((keys / f"{name}.pem").read_bytes() for name in ["key", "cert", "ca"])
            port = self.grpc.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, cert)], ca, True))
        else:
            port = self.grpc.add_insecure_port("127.0.0.1:0")
        self.urls = {
            "grpc": f"{scheme}://127.0.0.1:{port}",
            "http/protobuf": f"{scheme}://127.0.0.1:{self.http.server_port}",
        }
        self.grpc.start()
        threading.Thread(target=self.http.serve_forever, args=[0.05], daemon=True).start()

    def service(self, signal):
        def export(body, context):
            self.take(Export(signal, "grpc", dict(context.invocation_metadata()), body))
            return b""

        name = f"opentelemetry.proto.collector.{SIGNALS[signal][0]}"
        return grpc.method_handlers_generic_handler(name, {"Export": grpc.unary_unary_rpc_method_handler(export)})

    def take(self, export):
        _, request, word = SIGNALS[export.signal]
        for group in getattr(request.FromString(export.body), f"resource_{word}"):
            resource, scopes = attributes(group.resource), getattr(group, f"scope_{word}")
            found = [data for scope in scopes for data in getattr(scope, "log_records" if word == "logs" else word)]
            self.items[export.signal].extend([Item(resource, data) for data in found])
        self.exports.append(export)

    def variables(self, protocol="http/protobuf"):
        """What has a server export here, and soon."""
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.urls[protocol],
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_METRIC_EXPORT_INTERVAL": "1000",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_BLRP_SCHEDULE_DELAY": "200",
        }

    def signals(self):
        return {export.signal for export in list(self.exports)}

    def spans(self, name):
        return [span for span in self.items["traces"] if span.data.name == name]

    def children(self, parent, name):
        ids = (parent.data.trace_id, parent.data.span_id)
        return [span for span in self.spans(name) if (span.data.trace_id, span.data.parent_span_id) == ids]

    def logged(self, text):
        return [line for line in self.items["logs"] if text in line.data.body.string_value]

    def close(self):
        self.grpc.stop(None).wait()
        self.http.shutdown()
        self.http.server_close()
