"""Writes the table file of a feed from one of its CSV files."""

import csv
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from dwh_assets.authoring.init import own_sql
from dwh_assets.authoring.table_files import free_names, header_text, looks_personal
from dwh_assets.project import Project
from resources.errors import UsageError
from resources.files.csv_columns import plain_heading

_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# A column has the first of these types that all its values are spelled as. Leading zeros make a code, which is text.
_TYPES = {
    "bigint": r"0|-?[1-9]\d{0,17}",
    "numeric": r"-?(0|[1-9]\d{0,17})(\.\d+)?",
    "boolean": r"(?i)true|false",
    "date": _DAY,
    "timestamp": f"{_DAY}({_CLOCK})?",
    "timestamptz": rf"{_DAY}{_CLOCK} ?(Z|[+-]\d\d(:?\d\d)?)",
    "text": r"(?s).*",
}


def scaffold_feed(project: Project, file: Path, key: Sequence[str], day: str | None) -> list[Path]:
    """Returns the table file, and the copy of the CSV file in the feed's folder."""
    name = re.sub(r"[^a-z0-9]+", "_", file.stem.lower()).strip("_")
    folder = own_sql(project.settings)
    path, landed = folder / f"stg/{name}.sql", project.settings.landing_dir / name / file.name
    if not re.fullmatch(r"[a-z]\w{0,58}", name) or path.exists() or f"stg.{name}" in project.catalog.by_name:
        raise UsageError(f"stg.{name} is taken, or is no table name. Rename {file.name}.")
    headings, *rows = _records(file)
    names = free_names([_column_name(heading) for heading in headings], ("src_file", "src_row", "src_delivered_at"))
    values = {column: [row[n].strip() for row in rows] for n, column in enumerate(names.values())}
    if unknown := [column for column in (*key, *filter(None, [day])) if column not in values]:
        raise UsageError(f"{file.name} has no column {unknown[0]}. It has: {', '.join(values)}.")
    columns = {
        column: {"type": _type(own)} | ({"personal": True} if looks_personal(column) else {})
        for column, own in values.items()
    }
    if day and not str(columns[day]["type"]).startswith(("date", "timestamp")):
        raise UsageError(f"--day: not every value of {day} is a date or a timestamp, such as 2025-03-14.")
    header = {
        "feed": name,
        "key": list(key or _key(values, file)),
        "partition": day,
        "snapshot": not day,
        "headings": {new: [old] for old, new in names.items() if old != new},
        "columns": columns,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(header_text(header), encoding="utf-8")
    if not landed.exists():
        landed.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, landed)
    return [path, landed]


def _records(file: Path) -> list[list[str]]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            first_line = text.readline()
            text.seek(0)
            records = [record for record in csv.reader(text, delimiter=max(",;\t|", key=first_line.count)) if record]
    except (OSError, UnicodeError, csv.Error) as error:
        raise UsageError(f"{file} cannot be read as CSV in UTF-8: {error}.") from None
    names = {plain_heading(heading) for heading in records[0]} - {""} if records else set()
    if len(records) < 2 or any(len(record) != len(names) for record in records):
        raise UsageError(f"{file.name} needs a first line of different headings, then rows with a value under each.")
    return records


def _column_name(heading: str) -> str:
    """A feed matches headings without regard to case, spaces and punctuation, so the name can be a plain one."""
    plain = re.sub(r"\W+", "_", heading.strip().lower()).strip("_")
    return plain if plain_heading(plain) == plain_heading(heading) else heading.strip()


def _type(values: Sequence[str]) -> str:
    filled = set(values) - {""}
    return (
        next(name for name, spelling in _TYPES.items() if all(re.fullmatch(spelling, v) for v in filled))
        if filled
        else "text"
    )


def _key(values: dict[str, list[str]], file: Path) -> list[str]:
    """The fewest first columns that tell the rows apart."""
    filled = [name for name, own in values.items() if all(own)]
    for size in range(1, len(filled) + 1):
        rows = list(zip(*(values[name] for name in filled[:size]), strict=True))
        if len(set(rows)) == len(rows):
            return filled[:size]
    raise UsageError(f"No filled columns tell the rows of {file.name} apart. Remove its repeated rows, or number them.")
