"""One alert when a table begins to fail, and one when it has recovered.

Each pass compares what fails now with what each channel has been told, so what was not delivered is simply still due.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from dwh_assets.loading.ledger import bookkeeping
from dwh_assets.loading.results import abridged
from dwh_assets.loading.turn import Turn
from dwh_assets.report.errors import record_errors
from resources.errors import DwhError
from resources.notifier import EVERYONE, Channel, channels_of, setting_of
from resources.postgres import Session
from resources.sql import Statements
from resources.warehouse import lock_until_close

SQL = Statements(__file__)
_MESSAGES_PER_TABLE = 3
_TABLES_IN_A_TITLE = 3


@dataclass(frozen=True)
class Alert:
    """All the tables that one channel is to hear the same of."""

    channel: Channel
    is_failure: bool
    # What to say of each table, and the days on which it fails.
    tables: Mapping[str, tuple[list[str], list[date]]]

    def send(self, env: str) -> None:
        names = list(self.tables)
        subject = ", ".join(names) if len(names) <= _TABLES_IN_A_TITLE else f"{len(names)} tables"
        body = "\n\n".join(dict.fromkeys("\n".join(lines) for lines, _ in self.tables.values()))
        title = f"[dwh {env}] {'Failed' if self.is_failure else 'Recovered'}: {subject}"
        self.channel.send(title, body, is_failure=self.is_failure)

    def record(self, session: Session) -> None:
        to = (self.channel.setting, self.channel.place)
        with bookkeeping(session):
            session.execute(SQL.forget(), [*to, list(self.tables)])
            if self.is_failure:
                rows = [(name, *to, days or "{}") for name, (_, days) in self.tables.items()]
                session.insert("meta.alerts", rows)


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
    if not _due(turn):
        return
    with turn.warehouse.session() as session:
        # A run and the sensor that tries again may both get here.
        lock_until_close(session, "alerts")
        for alert in _due(turn):
            try:
                alert.send(turn.settings.env)
            except DwhError as error:
                yield f"An alert was not sent, and will be tried again: {error}"
            else:
                alert.record(session)


def _due(turn: Turn) -> list[Alert]:
    catalog = turn.catalog
    faults: dict[str, list[tuple[date | None, str]]] = defaultdict(list)
    for name, day, message in turn.ledger.read(SQL.faults()):
        faults[name].append((day, message))
    told = {(name, setting, place): waits for name, setting, place, waits in turn.ledger.read(SQL.told())}
    due: dict[tuple[Channel, bool], dict[str, tuple[list[str], list[date]]]] = defaultdict(dict)
    for table in catalog:
        name = table.name
        for channel in channels_of(turn.settings, catalog.owner(table)):
            key = (name, channel.setting, channel.place)
            if name in faults and key not in told:
                messages = abridged(list(dict.fromkeys(message for _, message in faults[name])), _MESSAGES_PER_TABLE)
                due[channel, True][name] = messages, sorted({day for day, _ in faults[name] if day})
            elif name not in faults and key in told and not told[key]:
                due[channel, False][name] = [f"{name} has no held day, failed check or error."], []
    return [Alert(channel, is_failure, tables) for (channel, is_failure), tables in due.items()]
