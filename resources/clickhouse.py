"""Sessions on ClickHouse: a server or a cluster at DWH_CLICKHOUSE_DSN, or the embedded engine."""

import logging
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from resources.clickhouse_sql import Layout, literal
from resources.errors import DwhError, UsageError
from resources.settings import Settings
from resources.sql import NO_DAY

# A server is given those that it knows. A table file may override the first group only.
_DEFAULTS = {
    "max_partitions_per_insert_block": "0",
    # No load inserts two rows with one key, and looking for them costs more than the insert.
    "optimize_on_insert": "0",
    "max_query_size": "16777216",
    "date_time_input_format": "best_effort",
}
_SAFEGUARDS = {
    "session_timezone": "UTC",
    # An INSERT has reached its shards when it returns, each row by the sharding key, and none is taken for a repeat.
    "distributed_foreground_insert": "1",
    "async_insert": "0",
    "parallel_distributed_insert_select": "0",
    "insert_deduplicate": "0",
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
    "insert_null_as_default": "0",
    "skip_unavailable_shards": "0",
    "prefer_localhost_replica": "1",
    "alter_sync": "2",
    "mutations_sync": "2",
    # A small day leaves some shard's stage empty, and an emptied day all of them.
    "allow_replace_partition_from_empty_source": "1",
}
_PARTITIONS_AT_ONCE = 100
_LONGEST_STATEMENT_SECONDS = 6 * 3600


class ClickHouseError(DwhError):
    """The engine refused a statement, or the connection to it broke."""

    def __init__(self, server: str, error: Exception) -> None:
        self.code: int | None = getattr(error, "code", None)
        # After the cause, the engine quotes the whole statement or the rows, which may be personal.
        text = re.split(r"DB::(?:Err[nN]o)?Exception: ", str(error))[-1]
        self.cause = re.split(r"\n|: [wW]hile |\.? \(version |\.? In scope |: In scope ", text)[0][:400].rstrip(". ")
        super().__init__(f"{server}: {self.cause}")


class ClickHouseSession:
    """Tables are named as `layer.table_rep` or `layer.table_dist`. There are no transactions."""

    def __init__(self, client: Any, server: str, layout: Layout, is_embedded: bool) -> None:
        self.client = client
        self.server = server
        self.layout = layout
        self.is_embedded = is_embedded
        self.is_cancelled = False

    @contextmanager
    def speaking(self) -> Iterator[Any]:
        from clickhouse_connect.driver.exceptions import ClickHouseError as DriverError

        if self.is_cancelled:
            raise DwhError("The run was stopped.")
        try:
            yield self.client
        except DriverError as error:
            raise ClickHouseError(self.server, error) from None

    def execute(self, sql: str) -> None:
        with self.speaking() as client:
            client.command(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.speaking() as client:
            return [tuple(row) for row in client.query(sql).result_rows]

    def value(self, sql: str) -> Any:
        rows = self.rows(sql)
        return rows[0][0] if rows else None

    def exists(self, table: str) -> bool:
        database, name = map(literal, table.split("."))
        return bool(self.value(f"SELECT count() FROM system.tables WHERE database = {database} AND name = {name}"))

    def configure(self, settings: Mapping[str, str]) -> None:
        known = self.client.server_settings
        for name in settings:
            if name in _SAFEGUARDS:
                raise UsageError(f"The ClickHouse setting {name} keeps loads from losing rows, and cannot be changed.")
            if name not in known:
                raise UsageError(f"{self.server} has no setting {name}.")
        with self.speaking() as client:
            for name, value in {**_DEFAULTS, **_SAFEGUARDS, **settings}.items():
                if name in known and known[name].value != value:
                    client.set_client_setting(name, value)

    @contextmanager
    def inserting(self, into: str, select: Callable[[str], str], structure: str, form: str) -> Iterator[IO[bytes]]:
        """Inserts what `select` makes of the rows that the block writes to the file that it is given."""
        with tempfile.NamedTemporaryFile(prefix="dwh_") as spool:
            yield spool
            spool.seek(0)
            if self.is_embedded:
                self.execute(
                    f"INSERT INTO {into} {select(f'file({literal(spool.name)}, {form}, {literal(structure)})')}"
                )
                return
            with self.speaking() as client:
                client.raw_insert(f"{into} {select(f'input({literal(structure)})')}", insert_block=spool, fmt=form)

    def await_replicas(self, local: str) -> None:
        """After an INSERT. A replica that lags would be read short, or replace a partition with nothing."""
        if self.layout.cluster:
            self.execute(f"SYSTEM SYNC REPLICA {self.layout.on_cluster} {local}")

    def truncate(self, local: str) -> None:
        self.execute(f"TRUNCATE TABLE {local} {self.layout.on_cluster} SYNC")

    def delete(self, local: str, where: str) -> None:
        self.execute(f"ALTER TABLE {local} {self.layout.on_cluster} DELETE WHERE {where}")

    def replace_days(self, local: str, days: Collection[date], stage: str) -> None:
        self._alter_days(local, days, f"REPLACE PARTITION {{}} FROM {stage}")

    def drop_days(self, local: str, days: Collection[date]) -> None:
        self._alter_days(local, days, "DROP PARTITION {}")

    def end_others(self, label: str) -> None:
        """Ends the statements with that log_comment. A server goes on with those of a run that was killed."""
        if not self.is_embedded:
            theirs = f"Settings['log_comment'] = {literal(label)} AND user = {literal(self.value('SELECT user()'))}"
            with self.speaking() as client:
                client.command(f"KILL QUERY {self.layout.on_cluster} WHERE {theirs} SYNC", settings={"log_comment": ""})

    def _alter_days(self, local: str, days: Collection[date], command: str) -> None:
        commands = [command.format("tuple()" if day == NO_DAY else literal(day)) for day in sorted(days)]
        for start in range(0, len(commands), _PARTITIONS_AT_ONCE):
            some = ", ".join(commands[start : start + _PARTITIONS_AT_ONCE])
            self.execute(f"ALTER TABLE {local} {self.layout.on_cluster} {some}")


class ClickHouse:
    """`name` is how messages call it; the DSN never appears in one."""

    def __init__(self, settings: Settings) -> None:
        self.is_embedded = not settings.clickhouse_dsn
        self.name = "the embedded ClickHouse" if self.is_embedded else "ClickHouse (DWH_CLICKHOUSE_DSN)"
        self.layout = Layout(settings.clickhouse_cluster)
        self._settings = settings
        self._open: set[ClickHouseSession] = set()

    @contextmanager
    def session(self, settings: Mapping[str, str] | None = None) -> Iterator[ClickHouseSession]:
        from clickhouse_connect.driver.exceptions import ClickHouseError as DriverError

        # The driver logs each failure that it raises.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        with ExitStack() as cleanup:
            try:
                client = cleanup.enter_context(self._client())
            except DriverError as error:
                raise DwhError(f"Cannot connect to {ClickHouseError(self.name, error)}") from None
            session = ClickHouseSession(client, self.name, self.layout, self.is_embedded)
            session.configure(settings or {})
            self._open.add(session)
            cleanup.callback(self._open.discard, session)
            yield session

    def cancel(self) -> None:
        """Lets no open session start another statement."""
        for session in list(self._open):
            session.is_cancelled = True

    def _client(self) -> Any:
        import clickhouse_connect

        from resources.clickhouse_embedded import embedded_in

        if dsn := self._settings.clickhouse_dsn:
            return closing(clickhouse_connect.get_client(**_connection_options(dsn.get_secret_value())))
        if self.layout.cluster:
            raise UsageError("DWH_CLICKHOUSE_CLUSTER needs a server. Set DWH_CLICKHOUSE_DSN too, or unset it.")
        return embedded_in(self._settings.home).client()


def _connection_options(dsn: str) -> dict[str, Any]:
    malformed = UsageError(
        "DWH_CLICKHOUSE_DSN is malformed. Write http://USER:PASSWORD@HOST:8123 or https://USER:PASSWORD@HOST:8443, "
        "and percent-encode @, /, ?, # and % in the password."
    )
    try:
        url = urlsplit(dsn)
        port = url.port
    except ValueError:
        raise malformed from None
    if url.scheme not in ("http", "https") or not url.hostname or url.query or "@" in url.path + url.fragment:
        raise malformed
    return {
        "interface": url.scheme,
        "host": f"[{url.hostname}]" if ":" in url.hostname else url.hostname,
        "port": port or (8443 if url.scheme == "https" else 8123),
        "username": unquote(url.username or "default"),
        "password": unquote(url.password or ""),
        "database": unquote(url.path.strip("/")) or "default",
        "autogenerate_session_id": False,
        "send_receive_timeout": _LONGEST_STATEMENT_SECONDS,
    }
