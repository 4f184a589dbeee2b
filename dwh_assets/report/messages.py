"""Rejected messages by day and class. They are the report's one read of ClickHouse, and it can do without them."""

import threading
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import date

from dwh_assets.project import Project
from resources.errors import DwhError

SUMMARY = "dm.dq_errors_daily"
# A run may have the embedded engine open, and a server may never answer.
SECONDS_TO_WAIT = 15


@dataclass(frozen=True)
class RejectedMessages:
    # (day, feed, class, lines)
    counts: list[tuple[str, str, str, int]] = field(default_factory=list)
    # Why they could not be read.
    trouble: str = ""


def read_rejected_messages(project: Project, loaded: Collection[str]) -> RejectedMessages | None:
    """None for a project that has no such summary, or has yet to load it."""
    if SUMMARY not in project.catalog.by_name or SUMMARY not in loaded:
        return None
    answer: Future[list[tuple[date, str, str, int]]] = Future()

    def ask() -> None:
        try:
            with project.engines.clickhouse.session() as session:
                rows = session.rows(f"SELECT load_date, source, error_class, error_rows FROM {SUMMARY}_v")
            answer.set_result(rows)
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        rows = sorted(answer.result(SECONDS_TO_WAIT))
    except TimeoutError:
        return RejectedMessages(trouble=f"ClickHouse did not answer within {SECONDS_TO_WAIT} s.")
    except DwhError as error:
        return RejectedMessages(trouble=str(error))
    return RejectedMessages([(str(day), feed, error_class, lines) for day, feed, error_class, lines in rows])
