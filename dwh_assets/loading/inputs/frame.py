"""The rows of a DataFrame. They replace the table or, if it has days, the days that they are on."""

import io
import json
import uuid
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from asset_checks.check import Finding
from asset_checks.subject import Staging, Subject
from dwh_assets.catalog.frames import FrameTable
from dwh_assets.loading.backlog import Backlog
from dwh_assets.loading.outputs.warehouse.input import LoadPlan, Measured
from dwh_assets.loading.outputs.warehouse.writer import Candidate, Writer
from dwh_assets.loading.pipeline import Entry
from dwh_assets.loading.request import Request
from dwh_assets.loading.scope import EVERYTHING, Scope
from resources.errors import UsageError
from resources.postgres.session import Session
from resources.sql import NO_DAY, Statements, day_of

if TYPE_CHECKING:
    import pandas as pd

SQL = Statements(__file__)
_WHOLE_NUMBERS = ("smallint", "integer", "bigint", "int", "int2", "int4", "int8")


@dataclass
class Frame:
    table: FrameTable
    request: Request
    backlog: Backlog
    _replaced: frozenset[date] = frozenset()

    def plan(self, writer: Writer) -> LoadPlan:
        table, session, chosen = self.table, writer.session, self.request.days
        self._take_in(session, self.request.frames[table.name])
        days = frozenset(day for (day,) in session.rows(f"SELECT DISTINCT {day_of(table.day, 'r')} FROM frame AS r"))
        if not table.day:
            if not days and self.backlog.ledger.rows(table.name):
                raise UsageError("the DataFrame is empty, and would replace all its rows. Nothing is published.")
            self._replaced = frozenset({NO_DAY})
            return LoadPlan(EVERYTHING)
        if chosen and (others := days - chosen):
            on = "without a day" if min(others) == NO_DAY else f"on {min(others)}"
            raise UsageError(f"the DataFrame has rows {on}, which is not among `days`. Nothing is published.")
        # Rows without a day that were held belong to an earlier DataFrame, and no later one could name them.
        self._replaced = days | chosen | (self.backlog.ledger.unpublished_days(table.name).keys() & {NO_DAY})
        return LoadPlan(Scope(days=self._replaced))

    def stage(self, writer: Writer, scope: Scope) -> Staging:
        """A further day that the load takes up, such as one that a key has left, keeps its other rows."""
        if self.table.name in self.request.audits:
            writer.stage(SQL.published(self.table))
        else:
            writer.stage(SQL.with_kept(self.table, scope.days - self._replaced))
        return Staging()

    def measure(self, writer: Writer, candidate: Candidate, subject: Subject) -> Measured:
        return Measured(subject)

    def explain(self, writer: Writer, subject: Subject, finding: Finding) -> Finding:
        """No query can find rows that were only in the DataFrame."""
        awaited = self.backlog.awaited_in_audit if subject.is_audit else self.backlog.awaited
        return replace(finding, awaits=awaited(self.table, finding))

    def complete(self, entry: Entry, subject: Subject) -> Entry:
        return entry

    def _take_in(self, session: Session, frame: "pd.DataFrame") -> None:
        """Fills the scratch table `frame`. The warehouse reads each value, and refuses one that is not of its type."""
        types, names = {name: column.type for name, column in self.table.staged.items()}, list(map(str, frame.columns))
        if sorted(names) != sorted(types):
            raise UsageError(
                f"the DataFrame has the columns {', '.join(names)}, and {self.table.file} has {', '.join(types)}."
            )
        frame = frame.set_axis(names, axis="columns").reset_index(drop=True)
        for name, type_name in types.items():
            if type_name in _WHOLE_NUMBERS:
                # Pandas turns whole numbers into floats as soon as one is missing.
                frame[name] = frame[name].convert_dtypes()
            elif type_name in ("json", "jsonb"):
                frame[name] = frame[name].map(lambda v: v if isinstance(v, str) else json.dumps(v), na_action="ignore")
        null = uuid.uuid4().hex
        text = frame.to_csv(header=False, na_rep=null, lineterminator="\r\n")
        session.scratch("frame", SQL.no_rows(self.table), self.table.spread_by, is_ours=True)
        options = f"(FORMAT csv, NULL '{null}', ENCODING 'UTF8')"
        session.copy_in("frame", ["_seq", *names], io.BytesIO(text.encode()), options)
        session.analyze("frame")
