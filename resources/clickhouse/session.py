"""Sessions on ClickHouse: a server or a cluster at DWH_CLICKHOUSE_DSN, or the embedded engine."""

import logging
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from resources.clickhouse.errors import ClickHouseError as ClickHouseError
from resources.clickhouse.settings import changes
from resources.clickhouse.sql import Layout, day_or_none, literal, on_days
from resources.errors import DwhError, UsageError
from resources.settings import Settings
from resources.sql import NO_DAY

# Older servers lack functions that the checks use, and some settings that keep rows from being lost.
_OLDEST_SERVER = "24.8"
_PARTITIONS_AT_ONCE = 100
_LONGEST_STATEMENT_SECONDS = 6 * 3600


class ClickHouseSession:
    """One client of the engine, which has no transactions. A `local` argument names a table `layer.table_rep`."""

    def __init__(self, client: Any, server: str, layout: Layout, is_embedded: bool) -> None:
        self.client = client
        self.server = server
        self.layout = layout
        self.is_embedded = is_embedded
        self.is_cancelled = False

    @contextmanager
    def speaking(self) -> Iterator[Any]:
        """Gives the driver's client, and turns the errors that it raises in the block into ClickHouseError."""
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

    query = rows

    def summarize(self, bad_rows: str, sample_rows: int) -> list[tuple[Any, ...]]:
        shown = "toValidUTF8(formatRowNoNewline('JSONEachRow', * EXCEPT _problem))"
        return self.rows(
            f"SELECT _day, _problem, count(), sum(cityHash64(_row)), arrayJoin(groupArraySorted({sample_rows})(_row))"
            f" FROM (SELECT _day, _problem, {shown} AS _row FROM ({bad_rows})) GROUP BY _day, _problem"
        )

    def exists(self, table: str) -> bool:
        database, name = map(literal, table.split("."))
        return bool(self.value(f"SELECT count() FROM system.tables WHERE database = {database} AND name = {name}"))

    def census(self, rows: str, day: str | None, days: Iterable[date] | None = None) -> dict[date, int]:
        """Counts the rows of each of those days that has any. `day` is SQL for a row's day, in a table with days."""
        counted = self.rows(f"SELECT {day_or_none(day)}, count() FROM {rows} WHERE {on_days(day, days)} GROUP BY 1")
        return {date.fromisoformat(day): count for day, count in counted if count}

    def spell(self, types: Iterable[str]) -> tuple[str, ...]:
        """Returns each type as the engine spells it."""
        return self.rows("SELECT " + ", ".join(f"toTypeName(defaultValueOfTypeName({literal(t)}))" for t in types))[0]

    def configure(self, settings: Mapping[str, str]) -> None:
        with self.speaking() as client:
            for name, value in changes(self.server, client.server_settings, settings).items():
                client.set_client_setting(name, value)

    @contextmanager
    def inserting(self, into: str, select: Callable[[str], str], structure: str, form: str) -> Iterator[IO[bytes]]:
        """Gives a file for rows in the format `form`. When the block ends, it inserts `select(those rows)`."""
        # The file has no name, so a killed process leaves no rows on the disk.
        with tempfile.TemporaryFile() as spool:
            yield spool
            if not spool.tell():
                return
            spool.seek(0)
            if self.is_embedded:
                rows = f"file('/dev/fd/{spool.fileno()}', {form}, {literal(structure)})"
                self.execute(f"INSERT INTO {into} {select(rows)}")
                return
            with self.speaking() as client:
                client.raw_insert(f"{into} {select(f'input({literal(structure)})')}", insert_block=spool, fmt=form)

    def await_replicas(self, local: str) -> None:
        """Waits until every replica has the rows of an INSERT. One that lags would be read or swapped in short."""
        if self.layout.cluster:
            # Without LIGHTWEIGHT it would wait for merges too.
            self.execute(f"SYSTEM SYNC REPLICA {self.layout.on_cluster} {local} LIGHTWEIGHT")

    def truncate(self, local: str) -> None:
        self.execute(f"TRUNCATE TABLE {local} {self.layout.on_cluster} SYNC")

    def delete(self, local: str, where: str) -> None:
        self.execute(f"ALTER TABLE {local} {self.layout.on_cluster} DELETE WHERE {where}")

    def replace_days(self, local: str, days: Collection[date], stage: str) -> None:
        self._alter_days(local, days, f"REPLACE PARTITION {{}} FROM {stage}")

    def drop_days(self, local: str, days: Collection[date]) -> None:
        self._alter_days(local, days, "DROP PARTITION {}")

    def end_others(self, label: str) -> None:
        """Ends the statements whose log_comment is `label`, because a server goes on with those of a killed run."""
        if not self.is_embedded:
            # On the other shards, a statement runs as the user that the cluster's configuration names.
            user = literal(self.value("SELECT currentUser()"))
            theirs = f"Settings['log_comment'] = {literal(label)} AND initial_user = {user}"
            with self.speaking() as client:
                client.command(f"KILL QUERY {self.layout.on_cluster} WHERE {theirs} SYNC", settings={"log_comment": ""})

    def _alter_days(self, local: str, days: Collection[date], command: str) -> None:
        commands = [command.format("tuple()" if day == NO_DAY else literal(day)) for day in sorted(days)]
        for start in range(0, len(commands), _PARTITIONS_AT_ONCE):
            some = ", ".join(commands[start : start + _PARTITIONS_AT_ONCE])
            self.execute(f"ALTER TABLE {local} {self.layout.on_cluster} {some}")


class ClickHouse:
    """The configured server, or the embedded engine. Messages call it by `name`, and never show the DSN."""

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
            if not client.min_version(_OLDEST_SERVER):
                raise UsageError(f"{self.name} is version {client.server_version}. Use {_OLDEST_SERVER} or later.")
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

        from resources.embedded.clickhouse import embedded_in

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
        "host": url.hostname,
        "port": port or (8443 if url.scheme == "https" else 8123),
        "username": unquote(url.username or "default"),
        "password": unquote(url.password or ""),
        "database": unquote(url.path.strip("/")) or "default",
        "autogenerate_session_id": False,
        # Otherwise a command's answer may begin with status 200 and end in an error, which the driver does not read.
        "settings": {"wait_end_of_query": "1"},
        "send_receive_timeout": _LONGEST_STATEMENT_SECONDS,
    }
