"""A user's own statement, with its rows as the server prints them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg2.extensions
from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError

from resources.errors import UsageError
from resources.interrupts import on_interrupt
from resources.postgres.session import Server, Session, StatementError

_FETCH = "FETCH 10000 FROM answer"
_QUERIES = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.TABLE, TokenType.L_PAREN)
_READ_ONLY = "25006"


@contextmanager
def ask(server: Server, sql: str, write: bool) -> Iterator[Iterator[Sequence[str | None]]]:
    """Yields the header and then the rows. A query's rows are streamed."""
    try:
        tokens = [token.token_type for token in Dialect.get_or_raise("postgres").tokenize(sql.strip().rstrip(";"))]
    except TokenError:
        raise UsageError("The statement has a quote or a comment that is never closed.") from None
    # A second statement could follow a COMMIT, outside the read-only transaction.
    if not tokens or (TokenType.SEMICOLON in tokens[:-1] and not write):
        raise UsageError("Give one statement, or add --write.")
    with on_interrupt(server.cancel), server.session() as session:
        known = tuple(psycopg2.extensions.string_types)
        as_printed = psycopg2.extensions.new_type(known, "AS_PRINTED", lambda text, _: text)
        psycopg2.extensions.register_type(as_printed, session.connection)
        try:
            if not write:
                session.execute("SET TRANSACTION READ ONLY")
            yield _rows(session, sql, streamed=not write and tokens[0] in _QUERIES)
            if write:
                session.commit()
        except StatementError as error:
            raise UsageError(f"{error.cause}.{' Add --write to change data.' * (error.code == _READ_ONLY)}") from None


def _rows(session: Session, sql: str, streamed: bool) -> Iterator[Sequence[str | None]]:
    with session.cursor() as cursor:
        if streamed:
            # A cursor is otherwise planned for a tenth of its rows.
            cursor.execute("SET LOCAL cursor_tuple_fraction = 1")
            cursor.execute(f"DECLARE answer NO SCROLL CURSOR FOR {sql}")
        cursor.execute(_FETCH if streamed else sql)
        if cursor.description is None:
            yield from (["status"], [cursor.statusmessage])
            return
        yield [column.name for column in cursor.description]
        while rows := cursor.fetchall():
            yield from rows
            if streamed:
                cursor.execute(_FETCH)
