"""The errors that stand: that of each table's latest load, and that of its latest audit."""

from collections.abc import Collection, Mapping

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state.ledger import bookkeeping
from resources.masking import without_quoted

_LONGEST_MESSAGE = 1000


def record_errors(turn: Turn, errors: Mapping[str, str | None], audits: Collection[str]) -> None:
    """A sound audit does not end a load's error, nor a sound load an audit's."""
    ended = {
        (name, "audit" if name in audits else "load"): None if error is None else _shown(turn.catalog, name, error)
        for name, error in errors.items()
    }
    standing = {
        (name, mode): text for name, mode, text in turn.ledger.read("SELECT table_name, mode, message FROM meta.errors")
    }
    if changed := {key: text for key, text in ended.items() if standing.get(key) != text}:
        with turn.warehouse.session() as session, bookkeeping(session):
            session.execute("DELETE FROM meta.errors WHERE (table_name, mode) IN %s", [tuple(changed)])
            session.insert("meta.errors", [(*key, text) for key, text in changed.items() if text])


def _shown(catalog: Catalog, name: str, error: str) -> str:
    """An engine does not say from which column a quoted value came."""
    # One that it could not reach has seen no value, and quotes its own name before the cause.
    if catalog.personal(catalog[name]) and not error.removeprefix(f"{name}: ").startswith("Cannot connect to "):
        tables = [catalog[other] for other in catalog.upstream([name])]
        names = {known for table in tables for known in (table.name, *table.stored)}
        error = without_quoted(error, names)
    return error.replace("\0", "")[:_LONGEST_MESSAGE] or f"{name} failed. The run's log has the traceback."
