"""How a check's finding is put to a person."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from asset_checks.check import Finding, Sample
from dwh_assets.catalog.table import ROW_KEY, Table
from resources.masking import MASK
from resources.sql import NO_DAY

_KEYS_SHOWN = 3
_NOT_SHOWN = ("problem", "bad_column", "raw_value", ROW_KEY)


def where(table: Table, day: date) -> str:
    if day != NO_DAY:
        return f"{table.name}, {day}"
    return f"{table.name}, rows without a day" if table.day else table.name


def masked(finding: Finding, personal: Collection[str]) -> Finding:
    if sums := [name for name in finding.check.summed if name in personal]:
        personal = {*personal, *(f"{name}_expected" for name in sums)}
        finding = replace(finding, cause=f"the sums of {', '.join(finding.check.summed)} differ", figures={})

    def mask(row: Sample) -> Sample:
        hidden = {*personal, "raw_value"} if row.get("bad_column") in personal else personal
        if row.get("differs_in") in personal:
            hidden = {*hidden, "published", "expected"}
        return {name: MASK if name in hidden and value is not None else value for name, value in row.items()}

    return replace(finding, sample=tuple(map(mask, finding.sample)))


def describe(table: Table, finding: Finding) -> str:
    """Says what and where. The caller adds what happens next."""
    start, name = table.name if finding.check.of_whole_table else where(table, finding.day), finding.check.name
    if finding.cause:
        return f"{start}: {name} fails: {finding.cause}."
    counted = "1 row fails" if finding.rows == 1 else f"{finding.rows:,} rows fail"
    problems = ", ".join(problem for problem, rows in finding.figures.items() if problem and rows)
    keys = [_identify(row, table.natural_key) for row in finding.sample[:_KEYS_SHOWN]] + ["..."] * (
        finding.rows > _KEYS_SHOWN
    )
    return f"{start}: {counted} {name}{f': {problems}' if problems else ''} ({'; '.join(dict.fromkeys(keys))})."


def _identify(row: Sample, key: Sequence[str]) -> str:
    shown = key if key and all(name in row for name in key) else [name for name in row if name not in _NOT_SHOWN]
    named = [f"{name} {'NULL' if row[name] is None else row[name]}" for name in shown]
    if row.get("differs_in"):
        published, expected = ("NULL" if row[side] is None else row[side] for side in ("published", "expected"))
        named.append(f"whose {row['differs_in']} is {published} and should be {expected}")
    return ", ".join(named + ([f"{row['bad_column']} {row['raw_value']!r}"] if "raw_value" in row else []))


def abridged(messages: Sequence[str], most: int = 5, command: str | None = "dwh report") -> list[str]:
    """`command` shows the rest, if any command does."""
    rest = f"... and {len(messages) - most:,} more{f'; see {command}' if command else ''}."
    return [*messages[:most], *[rest] * (len(messages) > most)]
