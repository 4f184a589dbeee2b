"""A table's plan as a person reads it: in a terminal, or as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence

from dwh_assets.loading.wording import abridged
from dwh_assets.plan.build import TablePlan
from dwh_assets.plan.row_diff import RowDiff, Sample
from dwh_assets.schema.drift import Difference

_LONGEST_VALUE = 60


def lines_of(plan: TablePlan) -> Iterator[str]:
    yield f"{plan.table.name}: {_headline(plan)}"
    shape = [_column(difference) for difference in plan.differences if difference.column]
    rows = _rows(plan.rows) if plan.rows else []
    results = abridged([result.message for result in plan.results], command="dwh sync")
    for line in filter(None, (*shape, *plan.ddl.splitlines(), *rows, *results, plan.error, plan.note)):
        yield f"    {line}"


def markdown(env: str, plans: Sequence[TablePlan], notices: Sequence[str]) -> str:
    """All that comes from the data or from a file stands in a code block, where it can be no markup."""
    lines = [f"## Plan for `{env}`", "", conclusion(plans), ""]
    if plans:
        lines += ["| Table | Change | Added | Removed | Changed | Checks |", "|---|---|--:|--:|--:|---|"]
    for plan in plans:
        counts = [f"{n:,}" for n in (plan.rows.added, plan.rows.removed, plan.rows.changed)] if plan.rows else [""] * 3
        checks = "**fail**" if plan.fails else "pass" if plan.rows else "not run"
        lines.append(f"| `{plan.table.name}` | {_headline(plan)} | {' | '.join(counts)} | {checks} |")
    if details := "\n".join([*notices, *(line for plan in plans for line in lines_of(plan))]):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", details))])
        lines += ["", f"{fence}text", details, fence]
    return "\n".join(lines) + "\n"


def conclusion(plans: Sequence[TablePlan]) -> str:
    if not plans:
        return "No table would change."
    failing = [plan.table.name for plan in plans if plan.fails]
    verdict = f"It would fail in {', '.join(failing)}." if failing else "No SELECT or blocking check fails."
    return f"{len(plans)} table{'s' * (len(plans) > 1)} would be loaded anew. {verdict}"


def _headline(plan: TablePlan) -> str:
    if plan.needs_migration:
        return f"{plan.why}, needs a migration"
    return f"{plan.why}, with another shape" if plan.differences and plan.why != "new" else plan.why


def _column(difference: Difference) -> str:
    if difference.actual and difference.declared:
        return f"~ {difference.column}: {difference.actual} -> {difference.declared}"
    return f"+ {difference.column} {difference.declared}" if difference.declared else f"- {difference.column}"


def _rows(rows: RowDiff) -> list[str]:
    by_column = ", ".join(f"{name} in {count:,}" for name, count in rows.changed_by_column.items())
    counts = f"Rows: {rows.added:,} added, {rows.removed:,} removed, {rows.changed:,} changed, {rows.same:,} the same."
    return [counts, f"Changed: {by_column}." if by_column else "", *map(_sample, rows.samples)]


def _sample(sample: Sample) -> str:
    def shown(value: str | None) -> str:
        return "NULL" if value is None else " ".join(value.splitlines())[:_LONGEST_VALUE]

    key = ", ".join(f"{name} {shown(value)}" for name, value in sample.key.items())
    values = ", ".join(f"{name} {shown(old)} -> {shown(new)}" for name, (old, new) in sample.values.items())
    return f"  {sample.kind} ({key}){': ' * bool(values)}{values}"
