"""The load of a feed's rejects. The parse has written them, in its one pass; this counts, announces and expires."""

from collections.abc import Collection
from datetime import date

from asset_checks.check import Finding
from asset_checks.messages import REJECTS_ARE_KEPT
from asset_checks.subject import Fingerprint
from dwh_assets.catalog.clickhouse.messages import RejectTable
from dwh_assets.loading.inputs.messages import arrivals
from dwh_assets.loading.load import Outcome, Request
from dwh_assets.loading.outputs.clickhouse.base import EXPIRED, ClickHouseLoad, as_figures, change_of
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import Day
from resources.clickhouse.session import ClickHouseSession


class Rejects(ClickHouseLoad[RejectTable]):
    def load(self, session: ClickHouseSession, request: Request) -> Outcome:
        self.expire(session)
        parser, known = self.table.header.rejects_of, self.ledger.days(self.table.name)
        news = unseen(self.ledger, parser, self.table.name)
        due = {*(self.ledger.days(parser) if news.bulk or not known else news.days), *request.days}
        rejected = arrivals.rejected(self.ledger, parser, due)
        # An expired day comes back only if more of its lines have been rejected since.
        expected = {
            day: count
            for day, count in rejected.items()
            if day not in known or known[day].basis != EXPIRED or known[day].source.rows != count
        }
        found, findings = self._count(session, expected)
        days = {day: Day(rows=found.get(day, 0), source=Fingerprint(count)) for day, count in expected.items()}
        change = change_of(days, known)
        with self.recording() as books:
            return self.conclude(books, request, days, change, self.judge(findings))

    def inspect(self, session: ClickHouseSession) -> tuple[Collection[date], list[Finding]]:
        known = self.ledger.days(self.table.name)
        expected = {day: record.source.rows for day, record in known.items() if record.basis != EXPIRED}
        return expected, [] if self.turn.is_behind(self.table.name) else self._count(session, expected)[1]

    def _count(self, session: ClickHouseSession, expected: dict[date, int]) -> tuple[dict[date, int], list[Finding]]:
        found = self.census(session, self.table.rows, expected)
        return found, REJECTS_ARE_KEPT.compare(as_figures("rejects", expected), as_figures("rejects", found))
