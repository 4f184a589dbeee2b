"""One alert for each new fault of a table, and one when none is left.

Each pass compares what fails now with what each channel has been told, so what was not delivered is simply still due.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state.ledger import bookkeeping
from dwh_assets.loading.state.results import abridged
from dwh_assets.project import Project
from dwh_assets.report.errors import record_errors
from resources.errors import DwhError
from resources.notifier import EVERYONE, Channel, channels_of, setting_of
from resources.postgres.session import Session
from resources.sql import Statements
from resources.warehouse import lock_until_close

SQL = Statements(__file__)
_MESSAGES_PER_TABLE = 3
_TABLES_IN_A_TITLE = 3


class Fault(NamedTuple):
    # A check's name, or what else went wrong.
    kind: str
    day: date | None
    message: str

    @property
    def name(self) -> str:
        """It stays the same fault when its rows or its message change."""
        return f"{self.kind} {self.day or ''}".strip()


# By table.
Faults = defaultdict[str, list[Fault]]


class Told(NamedTuple):
    """An alert that a channel has had."""

    table: str
    setting: str
    place: int
    faults: list[str]
    waits: bool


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

    def record(self, session: Session) -> None:
        to = (self.channel.setting, self.channel.place)
        with bookkeeping(session):
            if self.is_failure:
                rows = [
                    (name, *to, list({f.day for f in faults if f.day}), [f.name for f in faults])
                    for name, faults in self.tables.items()
                ]
                session.insert("meta.alerts (table_name, setting, place, days, faults)", rows)
            else:
                session.execute(SQL.forget(), [*to, list(self.tables)])


def send_alerts(turn: Turn, errors: Mapping[str, str | None], audits: Collection[str] = ()) -> list[str]:
    """`errors` has each table whose load or audit ended, with its error if it had one. Returns warnings."""
    try:
        record_errors(turn, errors, audits)
        return [*_settings_of_nobody(turn), *_deliver(turn)] if turn.settings.alert_urls else []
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
        first = [name for name in tables if not set(turn.catalog[name].inputs).intersection(tables)]
        for warning in send_alerts(turn, dict.fromkeys(first, str(error)), audits):
            warn(warning)
        raise


def _settings_of_nobody(turn: Turn) -> Iterator[str]:
    owners = set(map(turn.catalog.owner, turn.catalog))
    known = sorted({EVERYONE, *(setting_of(owner) for owner in owners if owner)})
    for setting in sorted(turn.settings.alert_urls.keys() - known):
        yield f"{setting} gets no alerts, because no table has that owner. The settings in use are {', '.join(known)}."


def _deliver(turn: Turn) -> Iterator[str]:
    faults, told = _standing(turn)
    _forget_mended(turn, faults, told)
    if not _due(turn, faults, told):
        return
    with turn.warehouse.session() as session:
        # A run and the sensor that tries again may both get here.
        lock_until_close(session, "alerts")
        for alert in _due(turn, *_standing(turn)):
            try:
                alert.send(turn.settings.env)
            except DwhError as error:
                yield f"An alert was not sent, and will be tried again: {error}"
            else:
                alert.record(session)


def _standing(turn: Turn) -> tuple[Faults, list[Told]]:
    faults: Faults = defaultdict(list)
    for name, *fault in turn.ledger.read(SQL.faults()):
        faults[name].append(Fault(*fault))
    return faults, [Told(*row) for row in turn.ledger.read(SQL.told())]


def _forget_mended(turn: Turn, faults: Faults, alerts: Sequence[Told]) -> None:
    """A fault that returns is new, although others of its table have stood all along."""
    for name, _, _, named, waits in alerts:
        standing = [one for one in named if one in {fault.name for fault in faults[name]}]
        if faults[name] and standing != named and not waits:
            with turn.warehouse.session() as session, bookkeeping(session):
                session.execute(SQL.narrow(), [standing, name, named])


def _due(turn: Turn, faults: Faults, alerts: Sequence[Told]) -> list[Alert]:
    told: dict[tuple[str, str, int], set[str]] = {}
    for name, setting, place, named, _ in alerts:
        told.setdefault((name, setting, place), set()).update(named)
    waiting = {(name, setting, place) for name, setting, place, _, waits in alerts if waits}
    due: dict[tuple[Channel, bool], dict[str, list[Fault]]] = defaultdict(dict)
    for table in turn.catalog:
        name = table.name
        for channel in channels_of(turn.settings, turn.catalog.owner(table)):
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
