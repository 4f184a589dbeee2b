"""ClickHouse's errors, without the values that the engine quotes in them."""

import re

from resources.errors import DwhError

# The engine prints a value with quotes, without them or in a dump of the row, so no pattern can take it out. The text
# is shown only for these errors, which describe the statement, the schema or the server and never a row.
_TEXT_HAS_NO_VALUES = re.compile(
    r"UNKNOWN_(IDENTIFIER|TABLE|DATABASE|FUNCTION|AGGREGATE_FUNCTION|TYPE|SETTING|STORAGE|CODEC|POLICY)"
    r"|SYNTAX_ERROR|ILLEGAL_(TYPE_OF_ARGUMENT|AGGREGATION|COLUMN|FINAL|TYPE_OF_COLUMN_FOR_FILTER)|NO_COMMON_TYPE"
    r"|NOT_AN_AGGREGATE|NUMBER_OF_(ARGUMENTS|COLUMNS)_DOESNT_MATCH|AMBIGUOUS_\w+|MULTIPLE_EXPRESSIONS_FOR_ALIAS"
    r"|NO_SUCH_COLUMN_IN_TABLE|NOT_FOUND_COLUMN_IN_BLOCK|THERE_IS_NO_COLUMN|DUPLICATE_COLUMN|INCOMPATIBLE_COLUMNS"
    r"|(TABLE|DATABASE|REPLICA)_ALREADY_EXISTS|ALTER_OF_COLUMN_IS_FORBIDDEN|CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN"
    r"|SUSPICIOUS_TYPE_FOR_LOW_CARDINALITY|SUPPORT_IS_DISABLED|DISTRIBUTED_IN_JOIN_SUBQUERY_DENIED|ILLEGAL_DIVISION"
    r"|ACCESS_DENIED|AUTHENTICATION_FAILED|REQUIRED_PASSWORD|READONLY|QUERY_IS_PROHIBITED|SETTING_CONSTRAINT_VIOLATION"
    r"|MEMORY_LIMIT_EXCEEDED|TIMEOUT_EXCEEDED|NOT_ENOUGH_SPACE|TOO_MANY_(PARTS|ROWS|BYTES|SIMULTANEOUS_QUERIES)"
    r"|TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT|QUERY_WAS_CANCELLED|CLUSTER_DOESNT_EXIST|NO_ELEMENTS_IN_CONFIG"
    r"|ALL_CONNECTION_TRIES_FAILED|NETWORK_ERROR|SOCKET_TIMEOUT|NO_ZOOKEEPER|KEEPER_EXCEPTION|TABLE_IS_READ_ONLY"
)


class ClickHouseError(DwhError):
    """The engine refused a statement, or the connection to it broke.

    The message holds no value of any row. `cause` is the engine's own text, and is only for a user who typed the
    statement or for a statement that reads no rows.
    """

    def __init__(self, server: str, error: Exception) -> None:
        self.code: int | None = getattr(error, "code", None)
        printed = str(error)
        # After the cause, the engine quotes the whole statement or the rows.
        text = re.split(r"DB::\w*Exception: ", printed, maxsplit=1)[-1]
        self.cause = re.split(r"\n|: [wW]hile |\.? \(version |\.? In scope |: In scope ", text)[0][:400].rstrip(". ")
        name = getattr(error, "name", None) or f"error {self.code}"
        shown = self.cause
        if (self.code or text != printed) and not _TEXT_HAS_NO_VALUES.fullmatch(name):
            function = re.findall(r": while executing 'FUNCTION (\w+)\(", printed)
            shown = (
                f"{name}{f' in the function {function[-1]}' if function else ''}. The engine's text is left out, "
                "because it may quote personal values. To see it, run the SQL with dwh query --clickhouse"
            )
        # Dagster logs the exception that was being handled, even after `raise ... from None`.
        error.args, error.__cause__, error.__context__ = (), None, None
        super().__init__(f"{server}: {shown}")
