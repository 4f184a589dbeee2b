"""From the findings of checks to the fate of each day."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from asset_checks.check import Check, Finding
from asset_checks.subject import Fingerprint
from dwh_assets.catalog.table import Table
from dwh_assets.loading.state.results import Result, Status, describe, masked
from resources.sql import NO_DAY


@dataclass(frozen=True)
class Verdict:
    results: tuple[Result, ...] = ()
    # Days that wait whatever their checks say, each with the reason.
    blocked: Mapping[date, str] = field(default_factory=dict)

    def days(self, status: Status) -> dict[date, str]:
        """The days with a result of that status, each with the messages."""
        days: dict[date, list[str]] = {}
        for result in self.results:
            if result.status == status:
                days.setdefault(result.finding.day, []).append(result.message)
        return {day: "\n".join(messages) for day, messages in sorted(days.items())}

    @property
    def held(self) -> dict[date, str]:
        return self.days("failed")

    @property
    def waiting(self) -> dict[date, str]:
        held = self.held
        return {day: why for day, why in {**self.days("waiting"), **self.blocked}.items() if day not in held}

    @property
    def withheld(self) -> frozenset[date]:
        return frozenset({*self.held, *self.waiting})

    def quarantined(self, check: Check) -> set[date]:
        return {r.finding.day for r in self.results if r.finding.check == check and r.status == "quarantined"}

    def plus(self, results: Iterable[Result]) -> "Verdict":
        return Verdict((*self.results, *results), self.blocked)


@dataclass(frozen=True)
class Judge:
    table: Table
    personal: Collection[str]
    # (check, day, digest) of each acceptance.
    accepted: Collection[tuple[str, date, str]]
    census: Mapping[date, Fingerprint]
    # Names what a finding is waiting for, if it is no fault of this table.
    excuse: Callable[[Finding], str | None]
    query: Callable[[Finding], str | None]
    is_audit: bool = False

    def __call__(self, findings: Iterable[Finding]) -> list[Result]:
        results = []
        for finding in sorted(findings, key=lambda finding: finding.day):
            status, next_step = self._rule_on(finding)
            shown = masked(finding, self.personal)
            results.append(Result(shown, status, f"{describe(self.table, shown)} {next_step}", self.query(finding)))
        return results

    def _rule_on(self, finding: Finding) -> tuple[Status, str]:
        check, day = finding.check, finding.day
        it = "The day" if day != NO_DAY else "That part of the table" if self.table.day else "The table"
        if (check.name, day, finding.digest) in self.accepted:
            return "accepted", "This was accepted."
        if check.on_failure == "warn":
            return "warned", "This is a warning: the rows are published."
        if awaited := finding.awaits or self.excuse(finding):
            return "due" if self.is_audit else "waiting", f"{it} waits for {awaited}."
        if self.is_audit:
            first = day if day != NO_DAY else "FROM"
            return "failed", f"To rebuild it, run dwh backfill {first} {day if day != NO_DAY else 'TO'}."
        if check.on_failure == "quarantine":
            if finding.rows <= check.share * self.census[day].rows:
                return "quarantined", "They are set aside in dq.rejects."
            it = f"That is more than the {check.share:.4g} that may be quarantined. {it}"
        return "failed", f"{it} is held; correct the source and run dwh sync."
