"""One process's turn at the warehouse. Runs that overlap take turns, by a lock that dies with its holder."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from asset_checks.check import Finding
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SelectTable, SourceTable, Table, WarehouseTable
from dwh_assets.loading.extract import Extract
from dwh_assets.loading.ledger import Ledger, bookkeeping, write_fact
from dwh_assets.loading.load import Load
from dwh_assets.loading.survey import Survey
from dwh_assets.loading.transform import Transform
from dwh_assets.schema.drift import differences
from dwh_assets.schema.migrations import pending_in_warehouse
from resources.errors import UsageError
from resources.postgres import Session
from resources.settings import Settings
from resources.sql import NO_DAY
from resources.warehouse import Warehouse, lock_until_close

_LOADS: dict[type[Table], Callable[..., Load[Table]]] = {SourceTable: Extract, SelectTable: Transform}


class Turn:
    def __init__(
        self, catalog: Catalog, settings: Settings, warehouse: Warehouse, session: Session, cleanup: ExitStack
    ) -> None:
        self.catalog = catalog
        self.settings = settings
        self.warehouse = warehouse
        self.ledger = Ledger(session)
        self.survey = Survey(catalog, settings, self.ledger, cleanup)
        self._session = session

    def load_of(self, name: str) -> Load[Table]:
        table = self.catalog[name]
        return _LOADS[type(table)](table, self)

    def due(self, names: Collection[str]) -> set[str]:
        """The tables with work to do now. Their dependants may have some after that."""
        ordered = [table.name for table in self.catalog if table.name in names]
        flags = self._in_parallel(lambda name: self.load_of(name).is_due(), ordered)
        return {name for name, is_due in zip(ordered, flags, strict=True) if is_due}

    def prepare(self, names: Collection[str]) -> None:
        """Raises, before anything is written, if the tables cannot be loaded at all."""
        self.settings.first_day()
        needed = {*names, *(other for name in names for other in self.catalog[name].reads)}
        tables = [table for table in self.catalog.of_kind(WarehouseTable) if table.name in needed]
        if drift := [str(difference) for difference in differences(self._session, tables)]:
            raise UsageError(
                f"The schema differs from the table files: {'; '.join(drift[:5])}{'; ...' * (len(drift) > 5)}. "
                "Run dwh migrate --draft NAME, read the draft, and run dwh migrate."
            )
        self._session.commit()
        extracts = [table.name for table in self.catalog.of_kind(SourceTable) if table.name in names]
        self._in_parallel(lambda name: self.survey.total(self.catalog.get(name, SourceTable)), extracts)

    def claim_calendar(self) -> None:
        if self.ledger.fact("timezone") is None:
            with bookkeeping(self._session):
                write_fact(self._session, "timezone", self.settings.timezone)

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

    def cancel(self) -> None:
        for server in (self.warehouse, *self.survey.sources):
            server.cancel()

    def _in_parallel(self, work: Callable[[str], object], names: list[str]) -> list[object]:
        with ThreadPoolExecutor(self.settings.workers) as pool:
            try:
                return list(pool.map(work, names))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.cancel()
                raise


@contextmanager
def take_turn(catalog: Catalog, settings: Settings, on_wait: Callable[[], None] = lambda: None) -> Iterator[Turn]:
    warehouse = Warehouse(settings)
    with warehouse.session() as session:
        lock_until_close(session, "turn", on_wait)
        with _opened(catalog, settings, warehouse, session) as turn:
            yield turn


@contextmanager
def look(catalog: Catalog, settings: Settings) -> Iterator[Turn]:
    """The same view without the lock, for those who only read."""
    warehouse = Warehouse(settings)
    with warehouse.session() as session, _opened(catalog, settings, warehouse, session) as turn:
        yield turn


@contextmanager
def _opened(catalog: Catalog, settings: Settings, warehouse: Warehouse, session: Session) -> Iterator[Turn]:
    if behind := pending_in_warehouse(session, catalog.folder):
        raise UsageError(f"The warehouse lacks migration {behind[0]}. Run dwh migrate.")
    with ExitStack() as cleanup:
        turn = Turn(catalog, settings, warehouse, session, cleanup)
        if (zone := turn.ledger.fact("timezone")) not in (None, settings.timezone):
            raise UsageError(
                f"The warehouse's days are those of {zone}, and DWH_TIMEZONE is {settings.timezone}. "
                f"Set it back to {zone}, or load a new warehouse for the other zone."
            )
        yield turn
