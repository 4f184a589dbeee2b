"""The record of the one-off scripts that have run in this warehouse."""

import getpass
from collections.abc import Iterable
from datetime import datetime

from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session


def earlier_runs(ledger: Ledger, name: str, checksum: str) -> list[tuple[str, str, datetime]]:
    """The name, the user and the moment of each run of a script with that name or that text."""
    return ledger.read("SELECT name, run_by, run_at FROM meta.scripts WHERE name = %s OR checksum = %s", name, checksum)


def write(session: Session, name: str, checksum: str, header: Iterable[object], touched: list[str]) -> None:
    values = [name, checksum, *header, touched, getpass.getuser()]
    session.execute("INSERT INTO meta.scripts VALUES (%s, %s, %s, %s, %s, %s, %s::text[], %s)", values)
