"""A PostgreSQL primary with a streaming replica. After each failover, the old primary becomes the new replica."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from processes import eventually

# PostgreSQL will not run as root.
USER = "nobody" if os.geteuid() == 0 else None


class Database:
    def __init__(self, stack, address):
        self.address, self.url = address, f"postgres://tester@{address}/postgres"
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="worldmesh-postgres-")))
        self.data, self.server = self.folder / "data", None
        if USER:
            shutil.chown(self.folder, USER)
        stack.callback(self.crash)

    def start_program(self, program, *words, **options):
        path = Path(os.environ["WORLDMESH_TEST_POSTGRES_BIN"], program)
        return subprocess.Popen([path, *words], cwd=self.folder, user=USER, env={"LC_ALL": "C"}, text=True, **options)

    def run(self, program, *words):
        """Its output, and whether it succeeded."""
        child = self.start_program(program, *words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        return child.communicate()[0].strip(), child.returncode == 0

    def sql(self, statement):
        rows, has_worked = self.run("psql", "-XAtq", self.url, "-c", statement)
        assert has_worked, statement
        return rows

    def start(self):
        host, port = self.address.split(":")
        self.server = self.start_program("postgres", "-D", self.data, "-h", host, "-p", port, "-k", "")
        eventually("PostgreSQL", lambda: self.run("pg_isready", "-d", self.url)[1])

    def create(self):
        assert self.run("initdb", "-D", self.data, "--no-sync", "--auth=trust", "--username=tester")[1]
        self.start()

    def follow(self, primary):
        shutil.rmtree(self.data, ignore_errors=True)
        assert self.run("pg_basebackup", "-D", self.data, "-d", primary.url, "-R", "-N", "-c", "fast")[1]
        self.start()

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")

    def crash(self):
        if self.server:
            self.server.send_signal(signal.SIGQUIT)
            self.server.wait()


class Pair:
    def __init__(self, stack, addresses, is_synchronous):
        self.primary, self.replica = (Database(stack, address) for address in addresses)
        self.url, self.is_synchronous = f"postgres://tester@{','.join(addresses)}/postgres", is_synchronous
        self.frozen = None
        self.primary.create()
        self.add_replica()

    def add_replica(self):
        self.primary.set("synchronous_standby_names", "")
        self.replica.follow(self.primary)
        if self.is_synchronous:
            self.primary.set("synchronous_standby_names", "*")
        wanted = f"streaming|{'sync' if self.is_synchronous else 'async'}"
        query = "SELECT state, sync_state FROM pg_stat_replication"
        eventually("the replica to catch up", lambda: self.primary.sql(query) == wanted)

    def freeze_replication(self):
        self.frozen = int(self.primary.sql("SELECT pid FROM pg_stat_replication"))
        os.kill(self.frozen, signal.SIGSTOP)

    def crash_primary(self):
        """Gives how many commits the replica lacks."""
        self.primary.server.send_signal(signal.SIGQUIT)
        if self.frozen:
            os.kill(self.frozen, signal.SIGKILL)
            self.frozen = None
        self.primary.crash()
        eventually("the stream to end", lambda: self.replica.sql("SELECT count(*) FROM pg_stat_wal_receiver") == "0")
        has_replayed = "SELECT pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()"
        eventually("the replay", lambda: self.replica.sql(has_replayed) == "t")
        start = self.replica.sql("SELECT pg_last_wal_replay_lsn()")
        timeline = max(int(path.name[:8], 16) for path in (self.primary.data / "pg_wal").glob("0*"))
        # It always fails, at the end of the log.
        records, _ = self.primary.run("pg_waldump", "-p", self.primary.data, "-t", str(timeline), "-s", start)
        return records.count("desc: COMMIT")

    def promote(self):
        self.replica.sql("SELECT pg_promote()")
        self.primary, self.replica = self.replica, self.primary
        self.add_replica()
