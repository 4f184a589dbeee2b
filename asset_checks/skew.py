"""How evenly Greenplum's segments share a table."""

from dataclasses import dataclass

from asset_checks.check import Check, Finding, Phase, Policy
from asset_checks.subject import Reader, Subject
from resources.sql import NO_DAY

# A query takes as long as its fullest segment.
_TIMES_THE_MEAN = 1.5
_FEW_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class EvenDistribution(Check):
    phase = Phase.AUDIT
    of_whole_table = True

    name: str = "even_distribution"
    description: str = f"On Greenplum, no segment has more than {_TIMES_THE_MEAN} times its share of the rows."
    on_failure: Policy = "warn"

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        query = subject.table.skew_sql
        fullest, mean = reader.query(query)[0] if query else (0, 0)
        if fullest < _FEW_ROWS or fullest <= _TIMES_THE_MEAN * mean:
            return []
        cause = f"one segment has {fullest:,} rows and the mean is {mean:,}; choose another distributed_by"
        return [Finding(self, NO_DAY, fullest, "skew", {"fullest segment": fullest, "mean": mean}, cause=cause)]
