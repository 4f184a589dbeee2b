"""One process's turn at the warehouse. Runs that overlap take turns, by a lock that dies with its holder."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from asset_checks.check import Finding
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.feeds import FeedTable
from dwh_assets.catalog.table import SelectTable, SourceTable, Table, WarehouseTable
from dwh_assets.loading.inputs.database.change_detection import Survey
from dwh_assets.loading.inputs.database.extract import Extract
from dwh_assets.loading.inputs.files import feed as feeds
from dwh_assets.loading.inputs.select.transform import Transform
from dwh_assets.loading.load import Load
from dwh_assets.loading.run import loads as clickhouse
from dwh_assets.loading.state.ledger import Ledger, bookkeeping, write_fact
from dwh_assets.schema.drift import differences, refuse_drift, refuse_misread_money
from dwh_assets.schema.migrations import pending_in_warehouse
from resources.engines import Engines
from resources.errors import UsageError
from resources.postgres.pool import Pool
from resources.postgres.session import Session
from resources.sql import NO_DAY
from resources.warehouse import lock_until_close

# The records whose rows each load replaces.
_REWRITTEN = ("meta.tables", "meta.days", "meta.publishes", "dq.results", "dq.rejects", "dq.comparisons")


class Turn:
    has_loaded = False

    def __init__(self, catalog: Catalog, engines: Engines, session: Session, cleanup: ExitStack) -> None:
        self.catalog = catalog
        self.engines = engines
        self.settings = engines.settings
        self.warehouse = engines.warehouse
        self.ledger = Ledger(session)
        self.survey = Survey(catalog, engines, self.ledger, cleanup)
        # What is entered here is left when the turn ends.
        self.cleanup = cleanup
        self.pool = cleanup.enter_context(closing(Pool(self.warehouse, self.settings.workers)))
        self._session = session

    def load_of(self, name: str) -> Load[Table]:
        table = self.catalog[name]
        if isinstance(table, SourceTable):
            return Extract(table, self)
        if isinstance(table, SelectTable):
            return Transform(table, self)
        return (feeds if isinstance(table, FeedTable) else clickhouse).load_for(table, self)  # type: ignore[no-any-return]

    def due(self, names: Collection[str], ask_sources: bool = True) -> set[str]:
        """The tables with work to do now. Their dependants may have some after that."""

        def is_due(name: str) -> bool:
            load = self.load_of(name)
            return load.is_due() if ask_sources else load.is_due_unasked()

        ordered = [table.name for table in self.catalog if table.name in names]
        flags = self._in_parallel(is_due, ordered)
        return {name for name, is_due in zip(ordered, flags, strict=True) if is_due}

    def prepare(self, names: Collection[str]) -> None:
        """Raises, before anything is written, if the tables cannot be loaded at all."""
        self.settings.first_day()
        needed = {*names, *(other for name in names for other in self.catalog[name].reads)}
        tables = [table for table in self.catalog.of_kind(WarehouseTable) if table.name in needed]
        refuse_drift("The schema", list(differences(self._session, tables)))
        refuse_misread_money(self._session, tables)
        self._session.commit()
        self._in_parallel(lambda name: self.load_of(name).prepare(), [t.name for t in self.catalog if t.name in names])

    def note_origin(self) -> None:
        """Records whose calendar the warehouse keeps, and that it holds more than a demo if it does."""
        self.has_loaded = True
        facts = {"timezone": self.settings.timezone} | ({} if self.settings.demo else {"own_source": "true"})
        for name, value in facts.items():
            if self.ledger.fact(name) is None:
                with bookkeeping(self._session):
                    write_fact(self._session, name, value)

    def is_behind(self, name: str) -> bool:
        """Whether the table has yet to follow its inputs. It asks no source."""
        return bool(self.catalog[name].inputs) and self.load_of(name).is_due()

    def awaited(self, table: Table, finding: Finding) -> str | None:
        """An upstream table that is held or not yet loaded, and so may be why a check across tables fails."""
        upstream, calendar = (
            self.catalog.built_from([*table.inputs, *finding.check.reads]),
            self.catalog.calendar(table.name),
        )
        for other in (other for other in self.catalog if other.name in upstream):
            surveyed = isinstance(other, SourceTable) and self.survey.has_seen(other)
            days = self.load_of(other.name).unsettled_days() if surveyed else self.ledger.open_days(other.name).keys()
            if self.catalog.calendar(other.name) == calendar:
                days = days & {finding.day, NO_DAY}
            if days or self.is_behind(other.name) or self.ledger.table(other.name).version is None:
                return other.name
        return None

    def _in_parallel(self, work: Callable[[str], object], names: list[str]) -> list[object]:
        with ThreadPoolExecutor(self.settings.workers) as pool:
            try:
                return list(pool.map(work, names))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.engines.cancel()
                raise


@contextmanager
def take_turn(catalog: Catalog, engines: Engines, on_wait: Callable[[], None] = lambda: None) -> Iterator[Turn]:
    with engines.warehouse.session() as session:
        lock_until_close(session, "turn", on_wait)
        with _opened(catalog, engines, session) as turn:
            yield turn
            if turn.has_loaded:
                session.vacuum(_REWRITTEN)


@contextmanager
def look(catalog: Catalog, engines: Engines) -> Iterator[Turn]:
    """The same view without the lock, for those who only read."""
    with engines.warehouse.session() as session, _opened(catalog, engines, session) as turn:
        yield turn


@contextmanager
def _opened(catalog: Catalog, engines: Engines, session: Session) -> Iterator[Turn]:
    if behind := pending_in_warehouse(session, catalog.folder):
        raise UsageError(f"The warehouse lacks migration {behind[0]}. Run dwh migrate.")
    with ExitStack() as cleanup:
        turn = Turn(catalog, engines, session, cleanup)
        if (zone := turn.ledger.fact("timezone")) not in (None, turn.settings.timezone):
            raise UsageError(
                f"The warehouse's days are those of {zone}, and DWH_TIMEZONE is {turn.settings.timezone}. "
                f"Set it back to {zone}, or load a new warehouse for the other zone."
            )
        yield turn
