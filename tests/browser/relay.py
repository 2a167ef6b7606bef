"""A bad link on loopback. It relays UDP and TCP on one port number, as a gateway listens."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

UDP_HEADER_BYTES = 28
TCP_HEADER_BYTES = 52
SEGMENT_BYTES = 1448
# Linux's waits before it first sends a segment again, beyond the round trip, and a SYN. Each doubles with every loss.
SEGMENT_TIMEOUT_S = 0.2
SYN_TIMEOUT_S = 1.0


@dataclass
class Link:
    """Any of these can be changed while the relay runs."""

    # Each way.
    delay_s: float = 0
    # Towards clients there is a router of this rate, or of any if it is 0, with a queue.
    kbit: float = 0
    queue_bytes: float = 64_000
    # An outage, in which every packet is lost.
    is_out: bool = False
    drops_udp: bool = False


def split(address: str) -> tuple[str, int]:
    host, port = address.removeprefix("http://").rsplit(":", 1)
    return host, int(port)


def bind_both() -> tuple[socket.socket, socket.socket]:
    while True:
        tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        try:
            udp.bind(tcp.getsockname())
            return tcp, udp
        except OSError:
            tcp.close()
            udp.close()


class Relay:
    """A relay cannot lose TCP's packets. So in an outage it holds a connection's bytes, and a new connection, until the
    first retransmission that would have got through. A full queue holds TCP's sender back, and loses datagrams."""

    def __init__(self, address: str, link: Link, udp_address: str | None = None) -> None:
        self.target, self.udp_target, self.link = split(address), split(udp_address or address), link
        self.bytes_down, self.datagrams_up, self.router_free_at = 0, 0, 0.0
        self.tcp, self.udp = bind_both()
        self.address = f"http://127.0.0.1:{self.tcp.getsockname()[1]}"
        self.flows: dict[object, socket.socket] = {}
        self.loop, self.stopping = asyncio.new_event_loop(), asyncio.Event()
        self.thread = threading.Thread(target=self.run)

    def __enter__(self) -> "Relay":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.call_soon_threadsafe(self.stopping.set)
        self.thread.join()
        for each in (self.tcp, self.udp, *self.flows.values()):
            each.close()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self.serve())

    async def serve(self) -> None:
        self.loop.add_reader(self.udp, self.datagram_up)
        server = await asyncio.start_server(self.connection, sock=self.tcp)
        await self.stopping.wait()
        server.close()

    def queued_bytes(self) -> float:
        return max(self.router_free_at - time.monotonic(), 0) * self.link.kbit * 125

    def route_down(self, payload_bytes: int, header_bytes: int) -> float:
        """Queues a packet at the router, and gives the time at which it arrives."""
        self.bytes_down += payload_bytes
        sending_s = (payload_bytes + header_bytes) / (self.link.kbit * 125) if self.link.kbit else 0
        self.router_free_at = max(self.router_free_at, time.monotonic()) + sending_s
        return self.router_free_at + self.link.delay_s

    def datagram_up(self) -> None:
        data, client = self.udp.recvfrom(1 << 16)
        self.datagrams_up += 1
        if self.link.is_out or self.link.drops_udp:
            return
        if client not in self.flows:
            self.flows[client] = socket.socket(type=socket.SOCK_DGRAM)
            self.flows[client].bind(("127.0.0.1", 0))
            self.loop.add_reader(self.flows[client], self.datagram_down, client)
        self.loop.call_later(self.link.delay_s, self.flows[client].sendto, data, self.udp_target)

    def datagram_down(self, client: object) -> None:
        data = self.flows[client].recv(1 << 16)
        if not self.link.is_out and self.queued_bytes() <= self.link.queue_bytes:
            self.loop.call_at(self.route_down(len(data), UDP_HEADER_BYTES), self.udp.sendto, data, client)

    async def retransmit(self, timeout_s: float) -> None:
        while self.link.is_out:
            await asyncio.sleep(timeout_s)
            timeout_s *= 2

    async def connection(self, near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        with contextlib.closing(near), contextlib.suppress(OSError, asyncio.CancelledError):
            await self.retransmit(SYN_TIMEOUT_S)
            await asyncio.sleep(2 * self.link.delay_s)
            # Small buffers, so that the router's queue is nearly all that the path holds.
            upstream = socket.socket()
            upstream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            upstream.connect(self.target)
            far_reader, far = await asyncio.open_connection(sock=upstream, limit=SEGMENT_BYTES)
            with contextlib.closing(far):
                await asyncio.gather(
                    self.pump(near_reader, far, self.segment_up), self.pump(far_reader, near, self.segment_down)
                )

    async def segment_up(self, _: int) -> float:
        return time.monotonic() + self.link.delay_s

    async def segment_down(self, size: int) -> float:
        while self.queued_bytes() > self.link.queue_bytes:
            await asyncio.sleep(0.005)
        return self.route_down(size, TCP_HEADER_BYTES)

    async def pump(
        self,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        arrival_of: Callable[[int], Coroutine[None, None, float]],
    ) -> None:
        due = 0.0
        with contextlib.suppress(OSError):
            while data := await source.read(SEGMENT_BYTES):
                await self.retransmit(SEGMENT_TIMEOUT_S + 2 * self.link.delay_s)
                # Timers that are due at the same moment run in any order.
                due = max(due + 1e-6, await arrival_of(len(data)))
                self.loop.call_at(due, lambda data=data: sink.is_closing() or sink.write(data))
        await self.retransmit(SEGMENT_TIMEOUT_S + 2 * self.link.delay_s)
        await asyncio.sleep(max(due - time.monotonic(), 0) + 0.001)
        sink.close()
