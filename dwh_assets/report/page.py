"""The report as one HTML file, with its styles, its scripts and plotly.js inside."""

import base64
import hashlib
import json
import re
import uuid
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from dwh_assets.project import Project
from dwh_assets.report.content import LATEST_ENTRIES, Content, read_content
from resources.errors import UsageError
from resources.sql import NO_DAY, literal, spans

_FOLDER = Path(__file__).parent
_SPANS_SHOWN = 4


def write_report(project: Project, path: Path) -> Content:
    """A reader sees the old file or the new one, never half of one."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Name the file to write, such as report.html.")
    target = path.resolve()
    if target == project.settings.report_file:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}. Create it, or name a file elsewhere.")
    content = read_content(project)
    draft = target.with_name(f".report.{uuid.uuid4().hex}")
    try:
        # It has sample rows. Where no file is named, it is as private as the data in the home.
        draft.touch(mode=0o600 if target == project.settings.report_file else 0o666)
        draft.write_text(render(content), encoding="utf-8")
        draft.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name a file elsewhere.") from None
    finally:
        draft.unlink(missing_ok=True)
    return content


def render(content: Content) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "days": _days,
        "number": "{:,}".format,
        "moment": "{:%Y-%m-%d %H:%M}".format,
        "counted": counted,
        "literal": literal,
        "unbroken": _unbroken,
    }
    comparisons = [comparison.total.shown() for comparison in content.comparisons]
    today = str(content.read_at.date())
    data = {
        "today": today,
        "grid": content.grid,
        "comparisons": comparisons,
        "rejected": content.messages and content.messages.counts,
    }
    scripts = [get_plotlyjs(), (_FOLDER / "page.js").read_text(encoding="utf-8")]
    return pages.get_template("page.html").render(
        report=content,
        verdict=verdict(content),
        latest=LATEST_ENTRIES,
        # No value can end the script element that holds it.
        data=json.dumps(data, default=vars, separators=(",", ":")).replace("<", "\\u003c"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def verdict(content: Content) -> str:
    if failing := len(content.failing_tables):
        return f"{counted(failing, 'table')} {'is' if failing == 1 else 'are'} failing"
    if not content.last_load:
        return "Nothing has been loaded yet"
    warnings = len(content.problems)
    return f"No table is failing, with {counted(warnings, 'warning')}" if warnings else "No table is failing"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _unbroken(text: str) -> Markup:
    """Keeps a browser from breaking a date at its hyphens."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(text))))


def _days(days: Sequence[date]) -> str:
    """The latest runs of days, as `2025-03-03 to 2025-03-05, 2025-03-09`."""
    runs = [(start, end - timedelta(1)) for start, end in spans(day for day in days if day != date.max)]
    named = [str(first) if first == last else f"{first} to {last}" for first, last in runs]
    named += [str(date.max)] * (date.max in days) + ["no day"] * (NO_DAY in days)
    return ", ".join(["…"] * (len(named) > _SPANS_SHOWN) + named[-_SPANS_SHOWN:])
