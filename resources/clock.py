"""The time by which lines arrive and expire."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
