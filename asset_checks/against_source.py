"""An extract against the snapshot that it came from."""

from dataclasses import dataclass

from asset_checks.check import Check, Finding
from asset_checks.subject import Reader, Subject
from resources.source import Fingerprint, total

# Below this many deleted keys, a small table may lose most of its rows in the ordinary way.
_FEW_ROWS = 10


def is_great_loss(gone: int, of: int, keeps_some: bool) -> bool:
    """Whether over half of the rows are gone, and those are ten or more, or none of the old data is left."""
    return gone * 2 > of and (gone >= _FEW_ROWS or not keeps_some)


@dataclass(frozen=True, kw_only=True)
class CountMatchesSource(Check):
    category = "between layers"
    always_blocks = True

    name: str = "count_matches_source"
    description: str = "As many rows as the source has, with the same hash sum."

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        assert subject.source
        days = subject.source.days
        compared = {d: (subject.census.get(d, Fingerprint()), days.get(d, Fingerprint())) for d in subject.days}
        return [
            Finding(
                self,
                day,
                abs(here.rows - there.rows),
                f"{here}{there}",
                {"rows here": here.rows, "rows in the source": there.rows},
                cause=f"{here.rows:,} rows here, {there.rows:,}{' others' * (here.rows == there.rows)} in the source",
            )
            for day, (here, there) in compared.items()
            if here != there
        ]


@dataclass(frozen=True, kw_only=True)
class SourceIsWhole(Check):
    category = "between layers"
    loads_only = True

    name: str = "source_is_whole"
    description: str = "The source has not come back empty or mostly gone, as during a restore or from a wrong DSN."

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        assert subject.source
        gone, published, left = subject.staging.vanished, subject.source.published_rows, total(subject.source.days).rows
        if not is_great_loss(gone, published, bool(left)):
            return []
        figures = {"keys gone": gone, "rows published": published, "rows in the source": left}
        cause = f"{gone:,} of the {published:,} published keys are gone from the source"
        return [
            Finding(self, day, gone, f"{gone}{subject.census.get(day)}", figures, cause=cause) for day in subject.days
        ]
