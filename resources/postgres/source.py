"""A PostgreSQL source, read through one snapshot however many sessions read it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from datetime import date
from typing import IO

from resources.errors import DwhError
from resources.postgres import readers
from resources.postgres.pool import Pool
from resources.postgres.result_types import result_types
from resources.postgres.session import Server, Session, StatementError
from resources.postgres.source_sql import SourceSql
from resources.source import Fingerprint, SourceQuery, UnreadableQuery
from resources.sql import NO_DAY, listed, literal, on_days, quote

_BAD_COPY_FORMAT = "22P04"
_READ_ONLY = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# A writer that queues for a table which the snapshot has locked would hold up its other sessions for ever.
_READING = {"work_mem": "128MB", "lock_timeout": "15s"}
# A row that a policy hides would count as deleted, so a table with one is refused.
_READING["row_security"] = "off"

_COLUMNS = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"
# Behind a view or a partitioned table there may be any other table, so then all of them count.
# A standby keeps no such statistics, but it knows how far it has replayed.
_ACTIVITY = """
WITH named AS (
    SELECT c.oid, c.relkind = 'r' AND NOT c.relhassubclass AS is_plain
    FROM unnest(%s::text[]) AS name LEFT JOIN pg_class AS c ON c.oid = to_regclass(name)
)
SELECT md5(concat(pg_postmaster_start_time(), pg_last_wal_replay_lsn(), string_agg(
    concat_ws(',', pg_relation_filenode(relid), n_tup_ins, n_tup_upd, n_tup_del), ';' ORDER BY relid
)))
FROM pg_stat_user_tables
WHERE relid IN (SELECT oid FROM named) OR EXISTS (SELECT 1 FROM named WHERE is_plain IS NOT TRUE)
"""


class PostgresSource(Server):
    def __init__(self, dsn: Callable[[], str], name: str, timezone: str) -> None:
        super().__init__(dsn, name, timezone)
        self.conventions |= _READING

    @contextmanager
    def snapshot(self, tables: Sequence[str]) -> Iterator["PostgresSnapshot"]:
        """Locks the tables first, as any reader would, because to an older snapshot a truncated table looks empty."""
        with self.session() as session, closing(Pool(self, size=1)) as pool:
            session.execute(_READ_ONLY)
            for table in tables:
                try:
                    with session.savepoint():
                        session.execute(f"LOCK {table} IN ACCESS SHARE MODE")
                except StatementError as error:
                    # What is missing, cannot be locked or is granted by column is judged when it is read.
                    if not error.is_bad_name:
                        raise
            yield PostgresSnapshot(self, session.value("SELECT pg_export_snapshot()"), pool)

    def activity(self, tables: Sequence[str]) -> str:
        with self.session() as session:
            return str(session.value(_ACTIVITY, [list(tables)]))

    def rows_sql(self, query: SourceQuery) -> str:
        return SourceSql(query).rows("true")


@dataclass(frozen=True)
class PostgresSnapshot:
    source: PostgresSource
    identifier: str
    pool: Pool

    def changed_types(self, query: SourceQuery) -> dict[str, str]:
        nulls = ", ".join(f"NULL::{type_name} AS {quote(name)}" for name, type_name in query.columns.items())
        with self._session() as session:
            try:
                actual, declared = result_types(session, query.select), result_types(session, f"SELECT {nulls}")
            except StatementError as error:
                raise (UnreadableQuery(str(error)) if error.is_bad_name else error) from None
        return {name: actual[name] for name in declared if actual[name] != declared[name]}

    def columns(self, table: str) -> list[str]:
        with self._session() as session:
            return [name for (name,) in session.rows(_COLUMNS, [table])]

    def total(self, query: SourceQuery) -> tuple[Fingerprint, str | None]:
        with self._session() as session:
            [(rows, hashed, first)] = session.query(SourceSql(query).total())
        return Fingerprint(rows, int(hashed)), first

    def fingerprints(self, query: SourceQuery, days: Collection[date] | None) -> dict[date, Fingerprint]:
        sql = SourceSql(query)
        with self._session() as session:
            # The planner expects a group for each moment, not for each day, and so sees no use in a second core.
            session.configure({"parallel_tuple_cost": "0.001"})
            found = session.query(sql.fingerprints(sql.on_days(days, session)))
        return {day or NO_DAY: Fingerprint(rows, int(hashed)) for day, rows, hashed in found}

    def rows(
        self, query: SourceQuery, days: Collection[date] | None, constants: Sequence[tuple[str, str]] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        sql = SourceSql(query)
        with self._session() as session:
            select = sql.rows(sql.on_days(days, session), constants)
        # The warehouse looks up the rows of a few days by key, which is fastest in the order of its index.
        return self.stream(select if days is None else f"{select} ORDER BY {listed(query.key)}")

    def sums(
        self, select: str, types: Mapping[str, str], day: str, days: Collection[date] | None
    ) -> AbstractContextManager[IO[bytes]]:
        outputs = ", ".join(f"r.{quote(name)}::{type_name}" for name, type_name in types.items())
        return self.stream(f"SELECT {outputs} FROM ({select}) AS r WHERE {on_days(day, 'r', days)}")

    @contextmanager
    def stream(self, select: str) -> Iterator[IO[bytes]]:
        """The rows pass through a pipe of fixed size, so memory does not grow with them."""
        with self._session() as session:
            wanted = self.source.settings | session.guard(select)
        setup = self._enter + "".join(f"; SET {name} = {literal(value)}" for name, value in wanted.items())
        with readers.lent() as reader, self.source.cancelling(reader):
            try:
                with reader.stream(self.source.options, setup, select) as stream:
                    yield stream
            except StatementError as error:
                # To the receiver, an extract that broke off is only a file that ends too soon.
                if error.code != _BAD_COPY_FORMAT:
                    raise
                cause: str | None = reader.failure() or error.cause
            else:
                cause = reader.failure()
        if cause:
            raise DwhError(f"{self.source.name}: the extract broke off: {cause}")

    @property
    def _enter(self) -> str:
        return f"{_READ_ONLY}; SET TRANSACTION SNAPSHOT {literal(self.identifier)}"

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self.pool.session({}) as session:
            session.execute(self._enter)
            yield session
