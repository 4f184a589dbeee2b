"""Runs a migration or a script inside the open transaction, and says who or what stands in its way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg2

from resources.errors import DwhError
from resources.postgres.session import Server, Session
from resources.sql import literal

# While a statement waits for a table, every later reader of that table waits behind it.
LOCK_WAIT_SECONDS = 5
_POLL_SECONDS = 0.25
_BLOCKERS_NAMED = 3
_NOT_SUPPORTED, _HAS_DEPENDANTS, _LOCK_TIMEOUT = "0A000", "2BP01", "55P03"
# Greenplum 6 has no pg_blocking_pids(). A blocker's statement is left out, because it may quote personal values.
_BLOCKERS = """
SELECT DISTINCT a.xact_start, a.pid, coalesce(wanted.relation::regclass::text, 'a row'), concat_ws(
    ', ', 'user ' || a.usename, nullif(a.application_name, ''),
    'in a transaction for ' || date_trunc('second', now() - a.xact_start)
)
FROM pg_locks AS wanted
JOIN pg_locks AS held
    ON (held.database, held.relation) = (wanted.database, wanted.relation) OR held.transactionid = wanted.transactionid
JOIN pg_stat_activity AS a ON a.pid = held.pid
WHERE wanted.pid = %s AND NOT wanted.granted AND held.granted AND held.pid <> wanted.pid
ORDER BY 1, 2
"""


def execute_file(server: Server, session: Session, text: str) -> None:
    """Runs the statements from a DO block, where the server lets none of them end the transaction."""
    session.configure({"lock_timeout": f"{LOCK_WAIT_SECONDS}s"}, until_commit=True)
    with _watching(server, session.value("SELECT pg_backend_pid()")) as blockers, session.cursor() as cursor:
        try:
            cursor.execute("DO " + literal(f"BEGIN EXECUTE {literal(text)}; END"))
        except psycopg2.Error as error:
            if obstacle := _obstacle(error, blockers):
                raise DwhError(obstacle) from None
            raise
    # The file may have changed how the session prints values.
    session.configure(server.settings)


def _obstacle(error: psycopg2.Error, blockers: list[str]) -> str | None:
    cause, detail = error.diag.message_primary or "", error.diag.message_detail
    if error.pgcode == _LOCK_TIMEOUT:
        return (
            f"it gave up waiting for {'; '.join(blockers[:_BLOCKERS_NAMED]) or 'a lock'}, so that other readers need "
            "not wait behind it. Run it again when that has ended, or end it with SELECT pg_terminate_backend(PROCESS)"
        )
    if error.pgcode in (_NOT_SUPPORTED, _HAS_DEPENDANTS) and detail:
        dependants = "; ".join(detail.replace("rule _RETURN on ", "").splitlines())
        return f"{cause}: {dependants}. In the same file, drop what depends on it first, and create it again after"
    if error.pgcode == _NOT_SUPPORTED and "transaction" in cause:
        return "it runs in one transaction, so take out its BEGIN, COMMIT and ROLLBACK"
    return None


@contextmanager
def _watching(server: Server, pid: int) -> Iterator[list[str]]:
    """Keeps in the list the sessions that the process last waited for. Once it has given up, the server cannot tell."""
    blockers, has_ended = list[str](), threading.Event()

    def watch() -> None:
        if has_ended.wait(_POLL_SECONDS):
            return
        with suppress(DwhError), server.session() as session:
            while not has_ended.wait(_POLL_SECONDS):
                found = session.rows(_BLOCKERS, [pid])
                session.rollback()
                blockers[:] = [f"{what}, which process {by} holds ({who})" for _, by, what, who in found] or blockers

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield blockers
    finally:
        has_ended.set()
        watcher.join()
