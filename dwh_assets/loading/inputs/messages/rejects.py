"""The load of a feed's rejects. The parse has written the rows, so this only counts them and expires old days."""

from asset_checks.check import Finding
from asset_checks.messages import REJECTS_ARE_KEPT
from dwh_assets.catalog.clickhouse.messages import RejectTable
from dwh_assets.loading.outputs.clickhouse.base import ClickHouseLoad, change_of
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.state import message_files
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.verdict import Verdict
from resources.source import Fingerprint


class Rejects(ClickHouseLoad[RejectTable]):
    def write(self, verdict: Verdict) -> list[Finding]:
        self.expire()
        parser, known = self.table.header.rejects_of, self.ledger.days(self.table.name)
        news = unseen(self.ledger, parser, self.table.name)
        due = {*(self.ledger.days(parser) if news.bulk or not known else news.days), *self.request.days}
        # An expired day comes back only if more of its lines have been rejected since.
        expected = {
            day: count
            for day, count in message_files.rejected(self.ledger, parser, due).items()
            if day not in known or not known[day].is_expired or known[day].source.rows != count
        }
        found = self.census(self.table.rows, expected)
        days = {day: Day(rows=found.get(day, 0), source=Fingerprint(count)) for day, count in expected.items()}
        self.written = Entry(change_of(days, known), days, judged=days, rebuilt=days)
        return REJECTS_ARE_KEPT.compare_counts("rejects", expected, found)

    def audit(self) -> Checked:
        known = self.ledger.days(self.table.name)
        expected = {day: record.source.rows for day, record in known.items() if not record.is_expired}
        found = expected if self.backlog.is_behind(self.table.name) else self.census(self.table.rows, expected)
        return self.audited(expected, REJECTS_ARE_KEPT.compare_counts("rejects", expected, found))
