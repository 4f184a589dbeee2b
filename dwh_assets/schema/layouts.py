"""Each table's storage and distribution, as the migrations leave them.

They are read from the migrations' text, because a draft that is made on PostgreSQL may be applied on Greenplum.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.schema.migrations import CALL, SERIES, read_series
from resources.errors import UsageError

_EVENT = re.compile(
    r"--[^\n]*|/\*(?s:.*?)\*/|(?P<end>;)"
    r"""|(?i:CREATE\s+TABLE\s+(?:IF\s+NOT\s+EXISTS\s+)?(?P<created>["\w.]+))"""
    r"""|(?i:ALTER\s+TABLE\s+(?P<renamed>["\w.]+)\s+RENAME\s+TO\s+(?P<to>["\w]+))"""
    rf"|{CALL.pattern}"
)


@dataclass(frozen=True)
class Layout:
    storage: str
    # Without columns, the table is distributed randomly.
    distribution: tuple[str, ...] | str = ()

    @classmethod
    def of(cls, storage: str, by: Iterable[str] = ()) -> Self:
        return cls(storage, by if isinstance(by, str) else tuple(by))

    @classmethod
    def declared(cls, table: WarehouseTable) -> Self:
        return cls.of(table.storage, table.distribution)

    def is_spread_by(self, column: str | None) -> bool:
        return not isinstance(self.distribution, str) and column in self.distribution

    def __str__(self) -> str:
        by = self.distribution
        spread = by if isinstance(by, str) else f"distributed by {', '.join(by)}" if by else "distributed randomly"
        return f"{self.storage}, {spread}"


def call(name: str, *arguments: object) -> str:
    """Returns a call of one of the layout functions, as it is written in a migration."""
    return f"{{{{ {name}({', '.join(json.dumps(argument, ensure_ascii=False) for argument in arguments)}) }}}}"


def migrated_layouts(sql_folder: Path) -> dict[str, Layout]:
    layouts: dict[str, Layout] = {}
    for migration in read_series(sql_folder / SERIES):
        try:
            _follow(migration.text, layouts)
        except (SyntaxError, TypeError, ValueError):
            raise UsageError(
                f"Migration {migration} has a call that cannot be read. "
                f"Write its arguments as a draft does: {call('storage', 'heap', ['id'])}."
            ) from None
    return layouts


def created_tables(sql_folder: Path) -> set[str]:
    """The tables that some migration creates, or gives their name."""
    events = [found for migration in read_series(sql_folder / SERIES) for found in _EVENT.finditer(migration.text)]
    renamed = (f"{_plain(e['renamed']).partition('.')[0]}.{_plain(e['to'])}" for e in events if e["renamed"])
    return {*renamed, *(_plain(event["created"]) for event in events if event["created"])}


def tables_named(text: str) -> set[str]:
    return set(re.findall(r"\w+\.\w+", _plain(text)))


def layout_drift(sql_folder: Path, tables: Iterable[WarehouseTable]) -> Iterator[str]:
    layouts = migrated_layouts(sql_folder)
    for table in tables:
        if table.is_stored and (had := layouts.get(table.name)) and had != (declared := Layout.declared(table)):
            yield f"they leave {table.name} {had}, where its table file says {declared}"


def _follow(text: str, layouts: dict[str, Layout]) -> None:
    created = None
    for found in _EVENT.finditer(text):
        if found["end"] or found["created"]:
            created = _plain(found["created"] or "")
        elif found["renamed"] and (old := _plain(found["renamed"])) in layouts:
            layouts[f"{old.partition('.')[0]}.{_plain(found['to'])}"] = layouts.pop(old)
        elif found["function"]:
            first, *rest = ast.literal_eval(f"[{found['arguments']}]")
            if found["function"] == "storage" and created:
                layouts[created] = Layout.of(first, *rest)
            elif found["function"] == "store":
                layouts[first] = Layout.of(*rest)
            elif found["function"] == "distribute" and first in layouts:
                layouts[first] = Layout.of(layouts[first].storage, *rest)


def _plain(name: str) -> str:
    return name.replace('"', "").lower()
