"""One alert for each new fault of a table, and one when none is left.

Each pass compares what fails now with what each channel has been told, so what was not delivered is simply still due.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable, Table
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state import faults as on_record
from dwh_assets.loading.state.faults import Fault, Faults, SentAlert
from dwh_assets.loading.wording import abridged
from dwh_assets.project import Project
from resources.errors import DwhError
from resources.masking import without_quoted
from resources.notifier import EVERYONE, Channel, channels_of, setting_of
from resources.warehouse import lock_until_close

_LONGEST_ERROR = 1000
_MESSAGES_PER_TABLE = 3
_TABLES_IN_A_TITLE = 3


@dataclass(frozen=True)
class Alert:
    """All the tables that one channel is to hear the same of."""

    channel: Channel
    is_failure: bool
    # The faults that the channel has not heard of.
    tables: Mapping[str, Sequence[Fault]]

    def send(self, env: str) -> None:
        names = list(self.tables)
        subject = ", ".join(names) if len(names) <= _TABLES_IN_A_TITLE else f"{len(names)} tables"
        self.channel.send(env, subject, "\n\n".join(dict.fromkeys(map(self._about, names))), is_failure=self.is_failure)

    def _about(self, table: str) -> str:
        messages = list(dict.fromkeys(fault.message for fault in self.tables[table]))
        return "\n".join(abridged(messages, _MESSAGES_PER_TABLE)) or f"{table} has no held day, failed check or error."


def send_alerts(turn: Turn, errors: Mapping[str, str | None], audits: Collection[str] = ()) -> list[str]:
    """`errors` has each table whose load or audit ended, with its error if it had one. Returns warnings."""
    try:
        shown = {name: None if error is None else _shown(turn.catalog, name, error) for name, error in errors.items()}
        on_record.write_errors(turn.ledger, {(n, "audit" if n in audits else "load"): e for n, e in shown.items()})
        return [*_settings_of_nobody(turn), *_deliver(turn)] if turn.engines.settings.alert_urls else []
    except DwhError as error:
        return [f"Errors and alerts could not be recorded: {error}"]


@contextmanager
def alerting(
    turn: Turn, tables: Collection[str], warn: Callable[[str], object], audits: Collection[str] = ()
) -> Iterator[None]:
    """An error that keeps the tables from starting, such as a dead source, counts for those furthest upstream."""
    try:
        yield
    except DwhError as error:
        blamed = [name for name in tables if _needs(turn.catalog[name], str(error))] or tables
        first = [name for name in blamed if not set(turn.catalog[name].inputs).intersection(blamed)]
        for warning in send_alerts(turn, dict.fromkeys(first, str(error)), audits):
            warn(warning)
        raise


def _needs(table: Table, error: str) -> bool:
    """Whether the error names the database that the table is read from or kept in."""
    if isinstance(table, SourceTable) and f"source {table.header.source} " in error:
        return True
    return table.engine == "clickhouse" and "ClickHouse" in error


def _shown(catalog: Catalog, name: str, error: str) -> str:
    """An engine does not say from which column a quoted value came, so all are hidden if any column is personal."""
    # An engine that could not be reached has seen no value.
    if catalog.personal(catalog[name]) and not error.removeprefix(f"{name}: ").startswith("Cannot connect to "):
        tables = [catalog[other] for other in catalog.upstream([name])]
        error = without_quoted(error, {known for table in tables for known in (table.name, *table.stored)})
    return error.replace("\0", "")[:_LONGEST_ERROR] or f"{name} failed. The run's log has the traceback."


def _settings_of_nobody(turn: Turn) -> Iterator[str]:
    owners = set(map(turn.catalog.owner, turn.catalog))
    known = sorted({EVERYONE, *(setting_of(owner) for owner in owners if owner)})
    for setting in sorted(turn.engines.settings.alert_urls.keys() - known):
        yield f"{setting} gets no alerts, because no table has that owner. The settings in use are {', '.join(known)}."


def _deliver(turn: Turn) -> Iterator[str]:
    faults, told = on_record.standing(turn.ledger), on_record.sent_alerts(turn.ledger)
    _forget_mended(turn, faults, told)
    if not _due(turn, faults, told):
        return
    with turn.engines.warehouse.session() as session:
        # A run and the sensor that tries again may both get here.
        lock_until_close(session, "alerts")
        for alert in _due(turn, on_record.standing(turn.ledger), on_record.sent_alerts(turn.ledger)):
            try:
                alert.send(turn.engines.settings.env)
            except DwhError as error:
                yield f"An alert was not sent, and will be tried again: {error}"
            else:
                record = on_record.write_alert if alert.is_failure else on_record.forget_alerts
                record(turn.ledger, alert.channel.setting, alert.channel.place, alert.tables)


def _forget_mended(turn: Turn, faults: Faults, alerts: Sequence[SentAlert]) -> None:
    """A fault that returns is new, although others of its table have stood all along."""
    for alert in alerts:
        standing = [one for one in alert.faults if one in {fault.name for fault in faults[alert.table]}]
        if faults[alert.table] and standing != alert.faults and not alert.waits:
            on_record.narrow_alert(turn.ledger, alert, standing)


def _due(turn: Turn, faults: Faults, alerts: Sequence[SentAlert]) -> list[Alert]:
    told: dict[tuple[str, str, int], set[str]] = {}
    for name, setting, place, named, _ in alerts:
        told.setdefault((name, setting, place), set()).update(named)
    waiting = {(name, setting, place) for name, setting, place, _, waits in alerts if waits}
    due: dict[tuple[Channel, bool], dict[str, list[Fault]]] = defaultdict(dict)
    for table in turn.catalog:
        name = table.name
        for channel in channels_of(turn.engines.settings, turn.catalog.owner(table)):
            key = (name, channel.setting, channel.place)
            if new := [fault for fault in faults[name] if fault.name not in told.get(key, ())]:
                due[channel, True][name] = new
            elif not faults[name] and key in told and key not in waiting:
                due[channel, False][name] = []
    return [Alert(channel, is_failure, tables) for (channel, is_failure), tables in due.items()]


def send_outage(project: Project, error: str | None, told: Collection[str]) -> set[str]:
    """The warehouse cannot keep the record of its own outage, so the caller does: the channels that know of it."""
    settings, knowing = project.settings, set(told)
    owners = {None, *map(project.catalog.owner, project.catalog)}
    for channel in {channel for owner in owners for channel in channels_of(settings, owner)}:
        if (str(channel) in told) != bool(error):
            # What a channel did not take is still due at the next call.
            with suppress(DwhError):
                channel.send(settings.env, "the warehouse", error or "It can be used again.", is_failure=bool(error))
                knowing ^= {str(channel)}
    return knowing
