"""Drives Docker and Compose. All that is started has this run's label, by which scripts/test-deploy removes it."""

import json
import os
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from processes import ROOT

PROJECT = os.environ["WORLDMESH_TEST_PROJECT"]
LABEL = f"--label=com.docker.compose.project={PROJECT}"
STAND_INS = dict(line.split("=", 1) for line in os.environ["WORLDMESH_TEST_STAND_INS"].splitlines())
GIVEN_IMAGE = os.environ.get("WORLDMESH_TEST_IMAGE")
# Taken out of the image.
PROGRAM = ROOT / "target/deploy/worldmesh"


def attempt(*words: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    # Long enough for a cold build.
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=2400, **options)


def run(*words: str | Path, **options: Any) -> str:
    ended = attempt(*words, **options)
    assert ended.returncode == 0, f"{' '.join(map(str, words))}\n{ended.stdout}{ended.stderr}"
    return ended.stdout.strip()


def result(output: str) -> Any:
    return json.loads(output.splitlines()[-1])


def inspect(container: str) -> Any:
    return json.loads(run("docker", "container", "inspect", container))[0]


def address(container: str) -> str:
    (network,) = inspect(container)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


def watch_exit(container: str) -> subprocess.Popen[str]:
    """Prints the container's exit status, even if it is then removed."""
    return subprocess.Popen(["docker", "wait", container], stdout=subprocess.PIPE, text=True)


def free_ports(count: int) -> list[int]:
    """Different ports, each free on loopback for both TCP and UDP."""
    ports: set[int] = set()
    while len(ports) < count:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.bind(("127.0.0.1", 0))
            try:
                udp.bind(tcp.getsockname())
            except OSError:
                continue
            ports.add(tcp.getsockname()[1])
    return list(ports)


def http(url: str, body: bytes | None = None, headers: dict[str, str] | None = None, tls: Any = None) -> int | None:
    """The status of the answer, or None if there was none."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=30) as answer:
            return answer.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


class Compose:
    """The compose file in `root`, with none of the user's own settings or overrides."""

    def __init__(self, image: str, root: Path = ROOT) -> None:
        self.game_port, self.console_port, grafana_port = free_ports(3)
        own = {name: value for name, value in os.environ.items() if not name.startswith(("WORLDMESH_", "COMPOSE_"))}
        self.environment = own | STAND_INS
        self.environment |= {
            "WORLDMESH_IMAGE": image,
            "WORLDMESH_GAME_PORT": str(self.game_port),
            "WORLDMESH_CONSOLE_PORT": str(self.console_port),
            "WORLDMESH_GRAFANA_PORT": str(grafana_port),
        }
        self.words = os.environ["WORLDMESH_TEST_COMPOSE"].split()
        self.words += [f"--project-name={PROJECT}", f"--file={root}/docker-compose.yml", f"--env-file={os.devnull}"]

    def __call__(self, line: str, **settings: str) -> str:
        return run(*self.words, *line.split(), env=self.environment | settings, stdin=subprocess.DEVNULL)

    def attempt(self, line: str, **settings: str) -> subprocess.CompletedProcess[str]:
        return attempt(*self.words, *line.split(), env=self.environment | settings, stdin=subprocess.DEVNULL)

    def running(self, services: str = "") -> list[str]:
        return sorted(self(f"ps --quiet --status=running {services}").split())

    def admin(self, line: str) -> Any:
        return result(self(f"run --rm admin {line} --json"))

    def status(self) -> Any:
        """For polling: it starts no container, and gives None while the orchestrator does not answer."""
        ended = self.attempt("exec orchestrator worldmesh status --json")
        return result(ended.stdout) if ended.returncode == 0 else None

    def key(self, name: str) -> str:
        return self(f"run --rm --entrypoint=cat keys /keys/all/{name}")
