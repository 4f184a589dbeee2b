from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import psycopg2.extensions
import pytest

from resources.errors import DwhError, UsageError
from tests import shop
from tests.conftest import BOOKINGS


def set_odd_defaults(site):
    for dsn, run in ((site.source_dsn, site.source), (site.warehouse_dsn, site.rows)):
        name = psycopg2.extensions.parse_dsn(dsn)["dbname"]
        for setting in ("TimeZone = 'Asia/Kathmandu'", "DateStyle = 'German, DMY'", "IntervalStyle = 'sql_standard'"):
            run(f"ALTER DATABASE {name} SET {setting}")


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2025, 3, 30), 23),
        ("Europe/Berlin", date(2025, 10, 26), 25),
        # There the clocks skip midnight in spring, and show it twice in autumn.
        ("America/Havana", date(2025, 3, 9), 23),
        ("America/Havana", date(2025, 11, 2), 25),
    ],
)
def test_days_are_those_of_the_warehouse_zone(site, monkeypatch, zone, day, hours):
    monkeypatch.setenv("DWH_TIMEZONE", zone)
    shop.create(site).source("TRUNCATE orders, items")
    set_odd_defaults(site)
    moments = [datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(hours=n) for n in range(-24, 48)]
    site.source("INSERT INTO orders SELECT n, at, 'c', '1' FROM unnest(%s) WITH ORDINALITY AS m (at, n)", moments)
    site.run(days=[day])
    assert site.value("SELECT count(*) FROM ods.orders") == hours
    site.sync()
    expected = Counter(moment.astimezone(ZoneInfo(zone)).date() for moment in moments)
    assert dict(site.rows("SELECT day, count(*) FROM ods.orders GROUP BY day")) == expected


def test_the_airline_is_right_in_a_zone_far_from_utc(unloaded, monkeypatch):
    monkeypatch.setenv("DWH_TIMEZONE", "Pacific/Auckland")
    set_odd_defaults(unloaded)
    unloaded.sync(*BOOKINGS)
    unloaded.assert_matches_source()


def test_a_loaded_warehouse_refuses_another_zone(loaded_shop, monkeypatch):
    site = loaded_shop
    monkeypatch.setenv("DWH_TIMEZONE", "Asia/Tokyo")
    with pytest.raises(UsageError, match="days are those of UTC, and DWH_TIMEZONE is Asia/Tokyo"):
        site.run()


def test_a_table_file_cannot_choose_another_zone(site):
    shop.create(site, ods__orders="settings: {timezone: Asia/Tokyo}")
    with pytest.raises(DwhError, match=r"ods\.orders: timezone cannot be set"):
        site.run()
