"""The faults that stand, and the alerts that have told of them. A fault is an error, a failed check or a held day."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from dwh_assets.loading.state.ledger import Ledger
from dwh_assets.loading.state.results import Mode
from resources.sql import Statements

SQL = Statements(__file__)


class Fault(NamedTuple):
    # A check's name, or what else went wrong.
    kind: str
    day: date | None
    message: str

    @property
    def name(self) -> str:
        """It stays the same fault when its rows or its message change."""
        return f"{self.kind} {self.day or ''}".strip()


# The faults of each table.
Faults = defaultdict[str, list[Fault]]


class SentAlert(NamedTuple):
    table: str
    # The channel: a setting, and a URL's place in it.
    setting: str
    place: int
    faults: list[str]
    # A day that the alert named now waits for another table, so it has not recovered yet.
    waits: bool


def standing(ledger: Ledger) -> Faults:
    faults: Faults = defaultdict(list)
    for name, *fault in ledger.read(SQL.faults()):
        faults[name].append(Fault(*fault))
    return faults


def failed_audits(ledger: Ledger) -> list[tuple[str, str]]:
    """The table and the message of each failure that an audit has found, and no load has repaired."""
    return ledger.read(
        "SELECT table_name, message FROM dq.results WHERE mode = 'audit' AND status = 'failed' ORDER BY 1, day"
    )


def standing_errors(ledger: Ledger) -> dict[str, str]:
    return dict(ledger.read("SELECT table_name, message FROM meta.errors ORDER BY 1, mode"))


def write_errors(ledger: Ledger, ended: Mapping[tuple[str, Mode], str | None]) -> None:
    """Records the error of each table's latest load or audit. None ends the one on record."""
    known = {
        (name, mode): text for name, mode, text in ledger.read("SELECT table_name, mode, message FROM meta.errors")
    }
    if changed := {key: text for key, text in ended.items() if known.get(key) != text}:
        with ledger.writing() as session:
            session.execute("DELETE FROM meta.errors WHERE (table_name, mode) IN %s", [tuple(changed)])
            session.insert("meta.errors", [(*key, text) for key, text in changed.items() if text])


def sent_alerts(ledger: Ledger) -> list[SentAlert]:
    return list(map(SentAlert._make, ledger.read(SQL.told())))


def write_alert(ledger: Ledger, setting: str, place: int, tables: Mapping[str, Sequence[Fault]]) -> None:
    rows = [
        (name, setting, place, list({fault.day for fault in faults if fault.day}), [fault.name for fault in faults])
        for name, faults in tables.items()
    ]
    with ledger.writing() as session:
        session.insert("meta.alerts (table_name, setting, place, days, faults)", rows)


def forget_alerts(ledger: Ledger, setting: str, place: int, tables: Collection[str]) -> None:
    with ledger.writing() as session:
        session.execute(SQL.forget(), [setting, place, list(tables)])


def narrow_alert(ledger: Ledger, alert: SentAlert, faults: list[str]) -> None:
    with ledger.writing() as session:
        session.execute(SQL.narrow(), [faults, alert.table, alert.faults])
