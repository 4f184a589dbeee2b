"""Reads one CSV file into a scratch table that has the feed's staged columns."""

import re
from collections.abc import Collection
from datetime import datetime

from dwh_assets.catalog.feeds import FeedTable, Reading
from dwh_assets.loading.inputs.files.deliveries import Delivery
from resources.files.csv_columns import kind_of
from resources.files.csv_file import ROW, BadFile, copy_block, records
from resources.files.csv_values import Spellings
from resources.files.landing import LandedFile
from resources.postgres.session import Session
from resources.sql import Statements, listed, quote

SQL = Statements(__file__)
ARRIVED = "arrived"
# An index entry may be about 2,700 bytes long.
_LONGEST_KEY = 2000


class Reader:
    def __init__(self, session: Session, table: FeedTable, personal: Collection[str]) -> None:
        self.session = session
        self.table = table
        self._personal = personal
        self._typed = [name for name, type_name in table.types.items() if kind_of(type_name)]
        # One pair of tables serves all the files: each table made would hold locks until the commit.
        no_rows = f"FROM {table.relation} WHERE false"
        session.scratch("as_written", f"SELECT {listed([ROW, *table.types])} {no_rows}")
        session.scratch(
            ARRIVED, f"SELECT {listed(table.staged)}, NULL::boolean[] AS _unread {no_rows}", table.spread_by
        )
        for statement in self._spellings(Reading()).functions():
            session.execute(statement)

    def read(self, delivery: Delivery, delivered_at: datetime) -> int:
        """Fills ARRIVED, and returns the number of records. Raises BadFile, or one of UNREADABLE."""
        table, session, reading = self.table, self.session, self.table.reading_of(delivery.data.name)
        headings = {name: (name, *reading.headings.get(name, ())) for name in table.types}
        spellings, count = self._spellings(reading), 0
        session.execute(f"TRUNCATE as_written, {ARRIVED}")
        with delivery.data.open() as content:
            for block in map(spellings.narrowed, records(content, reading.encoding, headings, reading.optional)):
                spellings.observe(block)
                count += copy_block(block, session, "as_written")
        values = {name: spellings.read(name, "w") for name in self._typed}
        quoted_name = session.value("SELECT quote_literal(%s::text)", [delivery.name])
        session.execute(SQL.arrive(table, values, spellings.left_unread, quoted_name, delivered_at))
        session.analyze(ARRIVED)
        self._refuse_misfits(spellings)
        return count

    def moment(self, alias: str) -> str:
        """Returns SQL for the moment that dates a row which was read earlier and is stored as text."""
        assert self.table.header.partition
        return f"({self._spellings(Reading()).read(self.table.header.partition, alias)})::timestamptz"

    def _spellings(self, reading: Reading) -> Spellings:
        table = self.table
        return Spellings(
            table.types, table.header.partition, self._personal, reading.decimal, reading.date_order, reading.timezone
        )

    def _refuse_misfits(self, spellings: Spellings) -> None:
        """Refuses a file with an overlong key, or a column that is mostly unreadable and so in another format."""
        [(long_key, *counts)] = self.session.rows(SQL.misfits(self.table, self._typed, _LONGEST_KEY))
        if long_key:
            raise BadFile(f"the key on row {long_key:,} is longer than the limit of {_LONGEST_KEY:,} bytes. Correct it")
        for n, name in enumerate(self._typed):
            filled, unread, row = counts[3 * n : 3 * n + 3]
            if unread > max(1, filled / 2):
                value = self.session.value(f"SELECT {quote(name)} FROM as_written WHERE {ROW} = %s", [row])
                like = "1234.50, without a unit" if kind_of(self.table.types[name]) == "number" else "2025-03-14 09:30"
                raise BadFile(
                    f"{unread:,} of {filled:,} values cannot be read as {self.table.types[name]}, such as "
                    f"{spellings.cite(name, row, value)}. Write them like {like}"
                )


def expected_records(ctl: LandedFile) -> int:
    with ctl.open() as content:
        text = content.read(100).decode("utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"\d{1,18}|\d{1,3}([,. ]\d{3})+", text):
        raise BadFile(f"{ctl.name} should hold the number of records, and nothing else. Correct it or remove it")
    return int(re.sub(r"\D", "", text))
