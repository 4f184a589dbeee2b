"""Fills the stack's empty source container with the demo airline, from DWH_START_DATE to today."""

import sys

from dwh_assets.demo import source
from resources.errors import DwhError, UsageError
from resources.postgres.source import Source
from resources.settings import Settings


def seed(settings: Settings) -> str:
    with Source(settings, "bookings").session() as session:
        if session.rows("SELECT 1 FROM pg_namespace WHERE nspname IN ('bookings', 'demo')"):
            raise UsageError("The source already has a schema bookings or demo. Nothing was changed.")
    days = (settings.today() - settings.first_day()).days + 1
    source.create(settings.source_dsn("bookings"), days=days, bookings_per_day=300, last_day=settings.today())
    return f"Generated {days} days of bookings."


if __name__ == "__main__":
    try:
        print(seed(Settings.load()))
    except DwhError as error:
        sys.exit(str(error))
