"""Accepts OTLP over HTTP and keeps nothing. It logs which of worldmesh's services sent each signal."""

import contextlib
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # Protobuf keeps a key and its value as plain text, a few bytes apart.
        service = re.search(rb"service\.name.{4}(worldmesh-[a-z]+)", body, re.DOTALL)
        print(self.path, "from", service[1].decode() if service else "another service")
        self.send_response_only(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


with contextlib.suppress(KeyboardInterrupt):
    ThreadingHTTPServer(("", 4318), Sink).serve_forever()
