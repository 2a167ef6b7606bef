"""A web shop that sells swords in Frontier. Each order grants exactly one, whichever process dies.

An order is saved before anything is sent, and its number is the idempotency key, so sending it again is always safe.
The cursor is saved in one transaction with the events before it, so each event counts once.
If the world is rolled back, the orders that it may have lost are sent again.
"""

import argparse
import json
import logging
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import grpc
from worldmesh.outside.v1 import outside_pb2 as api
from worldmesh.outside.v1.outside_pb2_grpc import OutsideServiceStub

SWORD = 41
KEY_PREFIX = "shop-"
PAUSE_S = 0.5
MAX_FORM_BYTES = 1024
Code = grpc.StatusCode
# After any other failure the outcome is unknown, and the same call is made again.
REFUSALS = {Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED, Code.NOT_FOUND, Code.ALREADY_EXISTS}
LOST_PLACE = {Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE, Code.FAILED_PRECONDITION}

TABLES = """
    CREATE TABLE IF NOT EXISTS orders (
        number INTEGER PRIMARY KEY,
        account TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'paid', -- then 'sent' and 'delivered', or 'refused'
        position INTEGER, -- of the event that settled it
        was_taken INTEGER -- whether the world has ever acknowledged it
    );
    CREATE INDEX IF NOT EXISTS orders_unsent ON orders (number) WHERE state = 'paid';
    CREATE TABLE IF NOT EXISTS place (singleton INTEGER PRIMARY KEY, cursor TEXT NOT NULL);
"""
NEXT_UNSENT = "SELECT number, account, was_taken FROM orders WHERE state = 'paid' AND number > ? ORDER BY number"
# The form carries the order's number, so one that is submitted twice is still one order.
PAGE = """<!doctype html><title>Swords</title>
<form method="post" action="/orders">
  <input type="hidden" name="number" value="{number}">
  <label>Account <input name="account" required></label> <button>Buy a sword</button>
</form>"""

log = logging.getLogger("shop")


@dataclass
class Shop:
    database: Path
    world: OutsideServiceStub
    metadata: tuple[tuple[str, str], ...]
    # How many rollbacks this process has heard of.
    rollbacks: int = 0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.database, timeout=600)) as db, db:
            yield db

    def send(self, number: int, account: str, was_taken: bool) -> str:
        """Calls until the world answers, and gives the order's next state."""
        request = api.SendRequest(
            idempotency_key=f"{KEY_PREFIX}{number}",
            target=api.Target(account=account),
            name="Grant",
            fields_json=json.dumps({"item": SWORD, "order": number}),
        )
        while True:
            try:
                answer = self.world.Send(request, timeout=20, metadata=self.metadata)
            except grpc.RpcError as error:
                log.warning("order %d: %s: %s", number, error.code().name, error.details())
                # A rollback has undone the account's first login. It exists again when its player comes back.
                if error.code() == Code.NOT_FOUND and was_taken:
                    return "paid"
                if error.code() in REFUSALS:
                    return "refused"
                time.sleep(PAUSE_S)
            else:
                if answer.HasField("dead_letter"):
                    log.warning("order %d: %s", number, answer.dead_letter)
                    return "refused"
                log.info("order %d %s", number, "was sent before" if answer.repeat else "is sent")
                return "sent"

    def send_orders(self) -> None:
        number = -1
        while True:
            with self.transaction() as db:
                unsent = db.execute(NEXT_UNSENT, (number,)).fetchone()
            if unsent is None:
                number = -1
                time.sleep(PAUSE_S)
                continue
            number, account, was_taken = unsent
            rollbacks = self.rollbacks
            state = self.send(number, account, bool(was_taken))
            with self.transaction() as db:
                if state == "sent":
                    db.execute("UPDATE orders SET was_taken = TRUE WHERE number = ?", (number,))
                # Its delivery may have been heard of first.
                db.execute("UPDATE orders SET state = ? WHERE number = ? AND state = 'paid'", (state, number))
                # So may a rollback that has undone the answer.
                if self.rollbacks != rollbacks:
                    db.execute("UPDATE orders SET state = 'paid' WHERE number = ? AND position IS NULL", (number,))

    def follow_deliveries(self) -> None:
        while True:
            with self.transaction() as db:
                saved = db.execute("SELECT cursor FROM place").fetchone()
            start = api.FollowRequest(cursor=saved[0]) if saved else api.FollowRequest(end=api.END_OLDEST)
            start.accept_rollback = True
            try:
                for count, response in enumerate(self.world.Follow(start, metadata=self.metadata)):
                    self.record(response, is_first=count == 0)
            except grpc.RpcError as error:
                if error.code() in LOST_PLACE:
                    raise  # Somebody has to compare the orders with the world.
                log.warning("following: %s: %s", error.code().name, error.details())
            time.sleep(PAUSE_S)

    def record(self, response: api.FollowResponse, is_first: bool) -> None:
        with self.transaction() as db:
            if response.HasField("undone_after"):
                log.warning("the world was rolled back to event %d", response.undone_after)
                self.rollbacks += 1
                undone = (response.undone_after,)
                db.execute("UPDATE orders SET state = 'paid', position = NULL WHERE position > ?", undone)
            # A store that was replaced by a copy of its disk ends the stream, and may show no other sign.
            if is_first or response.HasField("undone_after"):
                db.execute("UPDATE orders SET state = 'paid' WHERE state = 'sent'")
            for event in response.events:
                if outcome := outcome_of(event):
                    db.execute("UPDATE orders SET state = ?, position = ?, was_taken = TRUE WHERE number = ?", outcome)
            db.execute("REPLACE INTO place VALUES (1, ?)", (response.cursor,))


def outcome_of(event: api.Event) -> tuple[str, int, int] | None:
    """The state that an event gives an order, the event's position, and the order's number."""
    fields = json.loads(event.fields_json)
    if event.name == "Granted":
        # An integer above 2**53 comes as text.
        return "delivered", event.position, int(fields["order"])
    if event.name == "worldmesh.DeadLetter" and fields["idempotency_key"].startswith(KEY_PREFIX):
        return "refused", event.position, int(fields["idempotency_key"].removeprefix(KEY_PREFIX))
    return None


def request_handler(shop: Shop) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def answer(self, status: HTTPStatus, header: tuple[str, str], body: str = "") -> None:
            self.send_response(status)
            self.send_header(*header)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self) -> None:
            if self.path == "/":
                page = PAGE.format(number=secrets.randbits(63))
                return self.answer(HTTPStatus.OK, ("Content-Type", "text/html; charset=utf-8"), page)
            with shop.transaction() as db:
                number = self.path.removeprefix("/orders/")
                order = db.execute("SELECT account, state FROM orders WHERE number = ?", (number,)).fetchone()
            if order is None:
                return self.send_error(HTTPStatus.NOT_FOUND, "There is no such order")
            body = json.dumps({"account": order[0], "state": order[1]})
            self.answer(HTTPStatus.OK, ("Content-Type", "application/json"), body)

        def do_POST(self) -> None:
            """A real shop would check here who the buyer is, and that they have paid."""
            try:
                length = int(self.headers.get("Content-Length", 0))
                form = dict(parse_qsl(self.rfile.read(length).decode())) if 0 < length <= MAX_FORM_BYTES else {}
                number, account = int(form["number"]), form["account"]
            except (KeyError, ValueError):
                number = -1
            if not 0 <= number < 2**63:
                return self.send_error(HTTPStatus.BAD_REQUEST, "An order needs a number and an account")
            with shop.transaction() as db:
                db.execute("INSERT OR IGNORE INTO orders (number, account) VALUES (?, ?)", (number, account))
            self.answer(HTTPStatus.SEE_OTHER, ("Location", f"/orders/{number}"))

    return Handler


def stop(failure: threading.ExceptHookArgs) -> None:
    """Being killed is safe, and carrying on without a thread is not."""
    log.critical("stopping", exc_info=failure.exc_value)
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sells swords in Frontier.")
    parser.add_argument("--api", default="127.0.0.1:7779", help="an orchestrator's --api")
    parser.add_argument("--ca", type=Path, help="the cluster's authority, which turns TLS on")
    parser.add_argument("--token-file", type=Path, help="holds the API token")
    parser.add_argument("--database", type=Path, default=Path("shop.db"))
    parser.add_argument("--port", type=int, default=8000, help="where the shop is, on loopback")
    flags = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    # Keepalives end a stream whose server has vanished, which would otherwise look like a quiet world.
    options = [("grpc.keepalive_time_ms", 20_000), ("grpc.http2.max_pings_without_data", 0)]
    options.append(("grpc.max_reconnect_backoff_ms", 2000))
    if flags.ca:
        channel = grpc.secure_channel(flags.api, grpc.ssl_channel_credentials(flags.ca.read_bytes()), options)
    else:
        channel = grpc.insecure_channel(flags.api, options)
    metadata = (("authorization", f"Bearer {flags.token_file.read_text().strip()}"),) if flags.token_file else ()
    shop = Shop(flags.database, OutsideServiceStub(channel), metadata)
    with shop.transaction() as db:
        db.executescript(TABLES)

    threading.excepthook = stop
    for work in (shop.send_orders, shop.follow_deliveries):
        threading.Thread(target=work, daemon=True).start()
    with ThreadingHTTPServer(("127.0.0.1", flags.port), request_handler(shop)) as server:
        log.info("the shop is at http://127.0.0.1:%d", server.server_port)
        server.serve_forever()


if __name__ == "__main__":
    main()
