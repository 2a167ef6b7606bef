"""A secure Frontier cluster and the example shop, whose processes can be killed and started again."""

import json
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from processes import PATIENCE_S, ROOT, Processes, eventually

SWORD = 41
CERTIFICATES = "--cert keys/cert.pem --key keys/key.pem --ca keys/ca.pem"


def reserved_address(stack):
    """Linux lets a server listen beside a socket that is only bound, and gives the port to nobody else."""
    held = stack.enter_context(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{held.getsockname()[1]}"


def fields_of(player, name):
    [fields] = [component["fields"] for component in player["components"] if component["name"] == name]
    return fields


def grants_in_mail(player):
    return sum(letter["name"] == "Grant" for letter in player["mail"])


class World:
    """Its players' accounts are p0, p1 and so on."""

    def __init__(self, stack, folder, store="sqlite:world.db", players=1):
        self.processes, self.running = Processes(folder), {}
        self.store, self.players = f"--store {store}", players
        stack.callback(self.processes.end_all)
        control, self.api = reserved_address(stack), reserved_address(stack)
        member = f"--orchestrator https://{control} {CERTIFICATES}"
        self.lines = {
            "orchestrator": f"orchestrator --listen {control} {self.store} {CERTIFICATES}"
            f" --api {self.api} --api-token-file keys/api-token",
            "zone": f"zone {member} {self.store}",
        }
        assert self.processes.run("keys keys")
        self.start("orchestrator", "zone")
        gateway = self.processes.start(f"gateway {member} --listen 127.0.0.1:0 --token-key keys/token-public.pem")
        self.gateway = gateway.announced(r"the gateway is at (\S+)")
        self.log_in()

    def start(self, *servers):
        self.running |= {server: self.processes.start(self.lines[server]) for server in servers}

    def kill(self, *servers):
        for server in servers:
            self.running.pop(server).kill()

    def player(self, number=0):
        return self.processes.run(f"inspect p{number} {self.store}")

    def is_playing(self, number):
        player = self.player(number)
        return player and player["components"] and not player["parked"]

    def log_in(self):
        flags = "--accounts p --seconds 3600 --ca keys/ca.pem --token-key keys/token-key.pem --json"
        self.bot = self.processes.start(f"bots --gateway {self.gateway} --count {self.players} {flags}")
        for number in range(self.players):
            eventually("the login", lambda number=number: self.is_playing(number))

    def log_out(self):
        self.bot.child.terminate()
        eventually("the avatar to be parked", lambda: self.player()["parked"])

    def grants(self):
        """The swords in the player's bag, and those in their mailbox."""
        player = self.player()
        return fields_of(player, "Bag")["0"].count(SWORD), grants_in_mail(player)

    def audit(self):
        audit = self.processes.run(f"audit {self.store}")
        return audit and {name: audit[name] for name in ("violations", "dead_letters", "quarantined")}


class Shop:
    def __init__(self, stack, folder, api):
        self.folder, self.api, self.log_file = folder, api, folder / "shop.log"
        self.start()
        stack.callback(lambda: print(f"--- the shop\n{self.log()}"))
        stack.callback(self.kill)

    def log(self):
        return self.log_file.read_text()

    def start(self):
        flags = f"--api {self.api} --ca keys/ca.pem --token-file keys/api-token --port 0"
        with self.log_file.open("a") as log:
            line, before = [sys.executable, ROOT / "examples/shop/shop.py", *flags.split()], len(self.log())
            self.child = subprocess.Popen(line, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.url = eventually("the shop", lambda: re.search(r"the shop is at (\S+)\n", self.log()[before:]))[1]

    def kill(self):
        self.child.kill()
        self.child.wait()

    def fetch(self, path, **form):
        body = urlencode(form).encode() if form else None
        with build_opener(ProxyHandler({})).open(self.url + path, body, PATIENCE_S) as response:
            return response.read().decode()

    def order(self, number, account="p0"):
        self.fetch("/orders", number=number, account=account)

    def state(self, number):
        return json.loads(self.fetch(f"/orders/{number}"))["state"]

    def wait_for(self, number, state):
        eventually(f"order {number} to be {state}", lambda: self.state(number) == state)

    @contextmanager
    def unable_to_save(self):
        with closing(sqlite3.connect(self.folder / "shop.db", timeout=PATIENCE_S)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def world(stack, tmp_path):
    return World(stack, tmp_path)


@pytest.fixture
def shop(stack, tmp_path, world):
    return Shop(stack, tmp_path, world.api)
