"""A PostgreSQL source, read through one snapshot however many sessions read it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from resources.errors import DwhError
from resources.postgres import readers
from resources.postgres.pool import Pool
from resources.postgres.session import Server, Session, StatementError
from resources.settings import Settings
from resources.sql import literal

_BAD_COPY_FORMAT = "22P04"
_READ_ONLY = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# A writer that queues for a table which the snapshot has locked would hold up its other sessions for ever.
_READING = {"work_mem": "128MB", "lock_timeout": "15s"}
# A row that a policy hides would count as deleted, so a table with one is refused.
_READING["row_security"] = "off"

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


class Source(Server):
    def __init__(self, settings: Settings, source: str) -> None:
        name = f"source {source} (DWH_{source.upper()}_DSN)"
        super().__init__(lambda: settings.source_dsn(source), name, settings.timezone)
        self.conventions |= _READING

    @contextmanager
    def snapshot(self, tables: Sequence[str] = ()) -> Iterator["Snapshot"]:
        """`tables` are locked first, as any reader would: to an older snapshot, a truncated table looks empty."""
        with self.session() as session, closing(Pool(self, size=1)) as pool:
            session.execute(_READ_ONLY)
            for table in tables:
                try:
                    with session.savepoint():
                        session.execute(f"LOCK {table} IN ACCESS SHARE MODE")
                except StatementError as error:
                    # What is missing, cannot be locked or is granted by column is judged when it is read.
                    if not error.code.startswith(("42", "3F")):
                        raise
            yield Snapshot(self, session.value("SELECT pg_export_snapshot()"), pool)

    def activity(self, tables: Sequence[str]) -> str:
        """A cheap token that moves soon after rows are written. Equal tokens suggest no change, and prove nothing."""
        with self.session() as session:
            return str(session.value(_ACTIVITY, [list(tables)]))


@dataclass(frozen=True)
class Snapshot:
    source: Source
    identifier: str
    pool: Pool

    @property
    def _enter(self) -> str:
        return f"{_READ_ONLY}; SET TRANSACTION SNAPSHOT {literal(self.identifier)}"

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self.pool.session({}) as session:
            session.execute(self._enter)
            yield session

    def copy(self, select: str, into: Session, table: str, columns: Sequence[str], freeze: bool = False) -> int:
        """Pipes a query's rows into a table that has exactly their types, through a buffer of fixed size."""
        with self.session() as session:
            wanted = self.source.settings | session.guard(select)
        setup = self._enter + "".join(f"; SET {name} = {literal(value)}" for name, value in wanted.items())
        with readers.lent() as reader, self.source.cancelling(reader):
            try:
                with reader.stream(self.source.options, setup, select) as stream:
                    rows = into.copy_in(table, columns, stream, f"(FORMAT binary{', FREEZE' * freeze})")
            except StatementError as error:
                # To the receiver, an extract that broke off is only a file that ends too soon.
                if error.code != _BAD_COPY_FORMAT:
                    raise
                cause: str | None = reader.failure() or error.cause
            else:
                cause = reader.failure()
        if cause:
            raise DwhError(f"{self.source.name}: the extract broke off: {cause}")
        return rows


def row_hash(columns: Sequence[tuple[str, str]]) -> str:
    """A 64-bit hash of (expression, type) pairs, to be summed over rows.

    Each column seeds the hash of the next, so values swapped between rows or columns change the sum.
    """
    seed = "0"
    for value, type_name in columns:
        seed = f"{seed} # ({value} IS NULL)::integer"
        if type_name in ("integer", "smallint", "boolean"):
            seed = f"hashint4extended(coalesce({value}::integer, 0), {seed})"
        elif type_name == "timestamptz":
            seed = f"timestamp_hash_extended(coalesce({value} AT TIME ZONE interval '0', 'epoch'), {seed})"
        else:
            seed = f"hashtextextended(coalesce({value}::text, '') COLLATE \"C\", {seed})"
    return seed
