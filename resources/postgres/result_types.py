"""The types of the columns that a SELECT returns, as a table file would declare them."""

from resources.postgres.session import Session

# Enums and the character types all count as text, and arrays of them as text[].
_TYPE_NAMES = """
SELECT t.oid, CASE
    WHEN t.typcategory IN ('S', 'E') THEN 'text'
    WHEN t.typcategory = 'A' AND e.typcategory IN ('S', 'E') THEN 'text[]'
    ELSE format_type(t.oid, NULL) END
FROM pg_type AS t LEFT JOIN pg_type AS e ON e.oid = t.typelem WHERE t.oid = ANY(%s)
"""
_NO_LIMIT = 65535


def result_types(session: Session, select: str) -> dict[str, str]:
    with session.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({select}) AS described LIMIT 0")
        columns = cursor.description or ()
    names = dict(session.rows(_TYPE_NAMES, [[column.type_code for column in columns]]))
    return {
        c.name: names[c.type_code]
        + (
            f"({c.precision},{c.scale})"
            if names[c.type_code] == "numeric" and c.precision not in (None, _NO_LIMIT)
            else ""
        )
        for c in columns
    }
