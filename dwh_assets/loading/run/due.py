"""Which tables have work to do, and the runs that a sync takes to do it."""

from collections.abc import Callable, Collection, Iterator, Set
from concurrent.futures import ThreadPoolExecutor

from dwh_assets.catalog.table import Table
from dwh_assets.loading.run.loads import is_due
from dwh_assets.loading.run.turn import Turn
from resources.errors import DwhError


def due_tables(turn: Turn, names: Collection[str], ask_sources: bool = True) -> set[str]:
    """The tables with work to do now. Their dependants may have some after that."""
    return those_that(lambda table: is_due(turn, table, ask_sources), turn, names)


def runs_of_sync(turn: Turn, names: frozenset[str], broken: Set[str]) -> Iterator[frozenset[str]]:
    """Yields the tables of one run after another, while any is due. The caller adds to `broken` as loads raise.

    A failed check stops the dependants in its run, so a further run carries on with what was published.
    """
    tried: list[set[str]] = []
    while due := due_tables(turn, names - broken):
        if due in tried:
            raise DwhError(f"{min(due)} is still due after its run. See dwh status, and run dwh sync again.")
        tried.append(due)
        yield names.intersection(turn.catalog.downstream(due)) - broken


def those_that(holds: Callable[[Table], object], turn: Turn, names: Collection[str]) -> set[str]:
    """Asks about several tables at once, since an answer may take a scan of a source."""
    tables = [table for table in turn.catalog if table.name in names]
    with ThreadPoolExecutor(turn.engines.settings.workers) as pool:
        try:
            return {table.name for table, answer in zip(tables, pool.map(holds, tables), strict=True) if answer}
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            turn.engines.cancel()
            raise
