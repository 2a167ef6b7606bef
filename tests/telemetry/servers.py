"""Starts servers with a monitoring port each."""

import signal
import socket

from processes import PATIENCE_S


class Servers:
    def __init__(self, processes, security="--insecure-dev"):
        self.processes, self.security, self.url = processes, security, None

    def start(self, line, **variables):
        server = self.processes.start(f"{line} --http 127.0.0.1:0 {self.security}", **variables)
        server.http = server.announced(r"/readyz are at (http://[\d.:]+)")
        return server

    def orchestrator(self, flags="", **variables):
        server = self.start(f"orchestrator --listen 127.0.0.1:0 --store sqlite:world.db {flags}", **variables)
        self.url = server.announced(r"the orchestrator is at (\w+://[\d.:]+)")
        return server

    def zone(self, flags="", **variables):
        return self.start(f"zone --orchestrator {self.url} --store sqlite:world.db {flags}", **variables)

    def gateway(self, flags="", **variables):
        server = self.start(f"gateway --orchestrator {self.url} --listen 127.0.0.1:0 {flags}", **variables)
        server.address = server.announced(r"the gateway is at ([\d.:]+)")
        return server

    def admin(self, command):
        return self.processes.run(f"{command} --orchestrator {self.url} {self.security}")


def stop(server):
    """Its exit status after SIGTERM."""
    server.child.send_signal(signal.SIGTERM)
    return server.child.wait(PATIENCE_S)


def reserved_port(listens=False):
    """A socket of the test's own, and its URL. It refuses connections, or takes them and never answers."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    if listens:
        held.listen()
    return held, f"http://127.0.0.1:{held.getsockname()[1]}"
