"""The embedded ClickHouse: chDB on a folder that one process at a time may open."""

import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

# A server's stock configuration has a cluster of this name with the server alone in it, and so has the embedded one.
ONE_NODE = "default"
# The engine takes a replica with its own port for itself, so it neither listens nor connects.
_CONFIG = f"""<clickhouse>
    <tcp_port>1</tcp_port>
    <remote_servers>
        <{ONE_NODE}><shard><replica><host>127.0.0.1</host><port>1</port></replica></shard></{ONE_NODE}>
    </remote_servers>
</clickhouse>
"""


class EmbeddedClickHouse:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder.with_suffix(".lock"), thread_local=False)
        self._guard = threading.Lock()

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Gives a client. Those of one process share the engine, and other processes wait until the last closes."""
        import clickhouse_connect

        with self._turn():
            with self._guard:
                self.folder.mkdir(mode=0o700, exist_ok=True)
                config = self.folder / "engine.xml"
                config.write_text(_CONFIG)
                options = {"config-file": str(config)}
                client = clickhouse_connect.get_client(interface="chdb", path=str(self.folder), chdb_options=options)
            try:
                yield client
            finally:
                with self._guard:
                    client.close()

    def erase(self) -> None:
        with self._turn():
            if self.folder.exists():
                shutil.rmtree(self.folder)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._guard:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=2)
            except Timeout:
                print("Another process has the embedded ClickHouse open. Waiting for it.", file=sys.stderr, flush=True)
                self._lock.acquire()
        try:
            yield
        finally:
            with self._guard:
                self._lock.release()


@cache
def embedded_in(home: Path) -> EmbeddedClickHouse:
    """Returns the same engine for the same home. With two, a process would wait for its own lock."""
    return EmbeddedClickHouse(home / "clickhouse")
