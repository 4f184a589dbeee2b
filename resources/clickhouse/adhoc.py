"""A user's own statement on ClickHouse, with its rows as the engine prints them."""

import io
import re
from collections.abc import Iterator, Sequence

from resources.clickhouse.session import ClickHouse, ClickHouseError
from resources.clickhouse.sql import statements
from resources.errors import UsageError

_HAS_ROWS = re.compile(r"(?i)\(|(select|with|from|show|desc|describe|explain|exists|check)\b")
_READ_ONLY = 164
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}


def ask(server: ClickHouse, sql: str, write: bool) -> Iterator[Sequence[str | None]]:
    """Returns the header and then the rows. All are fetched at once, so that a slow reader keeps no load waiting."""
    script = statements(sql)
    if not script or (len(script) > 1 and not write):
        raise UsageError("Give one statement, or add --write.")
    with server.session(
        {"output_format_decimal_trailing_zeros": "1"} | ({} if write else {"readonly": "2"})
    ) as session:
        try:
            for statement in script:
                if _HAS_ROWS.match(statement):
                    with session.speaking() as client:
                        printed = client.raw_query(statement, fmt="TabSeparatedWithNames")
                else:
                    session.execute(statement)
                    printed = b"status\nOK\n"
        except ClickHouseError as error:
            raise UsageError(f"{error.cause}.{' Add --write to change data.' * (error.code == _READ_ONLY)}") from None
    lines = (line.decode(errors="backslashreplace").removesuffix("\n") for line in io.BytesIO(printed))
    return ([_value(field) for field in line.split("\t")] for line in lines)


def _value(field: str) -> str | None:
    # The \x of a byte that is no UTF-8 stays.
    return None if field == r"\N" else re.sub(r"\\([^x])", lambda escape: _ESCAPES.get(escape[1], escape[1]), field)
