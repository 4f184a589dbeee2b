"""From the findings of checks to the fate of each day: published, held or waiting."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from asset_checks.check import Check, Finding, RowCheck
from asset_checks.files import FileCheck
from dwh_assets.catalog.frames import FrameTable
from dwh_assets.catalog.table import Table, WarehouseTable
from dwh_assets.loading.state.results import Offence, Result, Status
from dwh_assets.loading.wording import describe, masked
from resources.sql import NO_DAY


@dataclass(frozen=True)
class Verdict:
    results: tuple[Result, ...] = ()
    # The days that wait for another table before their checks count, each with the reason.
    unchecked: Mapping[date, str] = field(default_factory=dict)

    @property
    def held(self) -> dict[date, str]:
        """The days that failed a blocking check, each with the messages."""
        return self._days("failed")

    @property
    def waiting(self) -> dict[date, str]:
        """The days that are not at fault, and cannot be published before another table is."""
        held = self.held
        return {day: why for day, why in {**self._days("waiting"), **self.unchecked}.items() if day not in held}

    @property
    def unpublished(self) -> frozenset[date]:
        return frozenset({*self.held, *self.waiting})

    def quarantined(self, check: Check) -> set[date]:
        return {r.finding.day for r in self.results if r.finding.check == check and r.status == "quarantined"}

    def plus(self, results: Iterable[Result]) -> "Verdict":
        return Verdict((*self.results, *results), self.unchecked)

    def _days(self, status: Status) -> dict[date, str]:
        days: dict[date, list[str]] = {}
        for result in self.results:
            if result.status == status:
                days.setdefault(result.finding.day, []).append(result.message)
        return {day: "\n".join(messages) for day, messages in sorted(days.items())}


@dataclass(frozen=True)
class Judge:
    """Applies a table's policies and acceptances to findings, and masks the personal values in them."""

    table: Table
    personal: Collection[str]
    accepted: Collection[Offence]
    rows_by_day: Mapping[date, int]
    is_audit: bool = False

    def __call__(self, findings: Iterable[Finding]) -> tuple[Result, ...]:
        results = []
        for finding in sorted(findings, key=lambda finding: finding.day):
            (status, next_step), shown = self._rule_on(finding), masked(finding, self.personal)
            message = f"{describe(self.table, shown)} {next_step} {finding.hint}".strip()
            if isinstance(finding.check, FileCheck):
                message = (
                    f"{self.table.name}: {finding.figures['file']} is held by {finding.check.name}: {finding.cause}."
                )
            results.append(Result(shown, status, message, finding.query))
        return tuple(results)

    def _rule_on(self, finding: Finding) -> tuple[Status, str]:
        check, day = finding.check, finding.day
        it = "The day" if day != NO_DAY else "That part of the table" if self.table.day else "The table"
        if finding.succeeds or Offence(day, check.name, finding.digest) in self.accepted:
            return "accepted", "This was accepted."
        if check.on_failure == "warn":
            what = "the rows are published" if isinstance(check, RowCheck) else "it holds nothing back"
            return "warned", f"This is a warning: {what}."
        if finding.awaits:
            return "due" if self.is_audit else "waiting", f"{it} waits for {finding.awaits}."
        if self.is_audit:
            return "failed", "Run dwh sync, which rebuilds what it can."
        if check.on_failure == "quarantine":
            if finding.rows <= check.share * self.rows_by_day[day]:
                return "quarantined", "They are set aside in dq.rejects."
            it = f"That is more than the {check.share:.4g} that may be quarantined. {it}"
        ways = ["correct the source and run dwh sync"]
        if isinstance(self.table, FrameTable):
            ways = [f"correct the rows and run {self.table.header.published_by} again"]
        if not check.always_blocks and not check.never_publishes:
            ways.append(f"accept it with dwh accept {self.table.name}{f' {day}' * (day != NO_DAY)} --reason TEXT")
        if isinstance(check, RowCheck) and not check.always_blocks and isinstance(self.table, WarehouseTable):
            ways.append(f"quarantine such rows with on_failure in {self.table.file}")
        return "failed", f"{it} is held; {', or '.join(ways)}."
