"""The views and functions that the project's migrations create, as far as their text tells without a connection."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from dwh_assets.analysis.mentions import INERT, mentions
from dwh_assets.catalog.table import SelectTable, Table
from dwh_assets.catalog.unstored import ExternalHeader, ExternalTable, ViewTable

_CREATES = re.compile(
    r"\bcreate\s+(?:(?:or|replace|materialized|recursive)\s+)*(?P<kind>view|function)\s+(?:if\s+not\s+exists\s+)?"
    rf"(?P<name>[\w.]+)(?P<body>(?>{INERT}|\bbegin\s+atomic\b.*?\bend\s*(?=;)|[^;])*)",
    re.DOTALL,
)
# SQL that reads columns without naming them.
_WHOLE_ROWS = re.compile(r"(?:select|distinct|[.,])\s*\*|_to_json|to_jsonb?\(|jsonb?_agg|\btable\s+\w+\.")


@dataclass
class MigratedObjects:
    # A SELECT can read these although they have no table file.
    views: dict[str, ExternalTable] = field(default_factory=dict)
    # By an object's name without its schema: the names in all its definitions, and * if it reads whole rows.
    _words: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, sql_folder: Path) -> Self:
        objects = cls()
        for path in sorted(sql_folder.glob("migrations/greenplum/*.sql")):
            for found in _CREATES.finditer(path.read_text("utf-8-sig", "replace").replace('"', "").lower()):
                name, body = found["name"], found["body"]
                words = objects._words.setdefault(name.rpartition(".")[2], set())
                words.update(
                    re.findall(r"\w+\.\w+", body), re.findall(r"\w+", body), "*" * bool(_WHOLE_ROWS.search(body))
                )
                if found["kind"] == "view" and name.count(".") == 1:
                    header = ExternalHeader(external="true", description=f"A view that {path.name} creates.")
                    objects.views[name] = ExternalTable(name, path, header, None)
        return objects

    def noted_in(self, table: Table) -> Table:
        """The table, with the words of the objects that its SELECT and its checks reach."""
        if not self._words or not isinstance(table, SelectTable | ViewTable):
            return table
        texts = (table.query.text, *table.check_queries.values())
        edge = {name.lower() for found in map(mentions, texts) for _, name in found.calls}
        edge |= {name.partition(".")[2] for name in self.views.keys() & table.reads}
        words = set[str]()
        while edge := {word for name in edge for word in self._words.get(name, ())} - words:
            words |= edge
        return replace(table, words_behind=frozenset(words)) if words else table
