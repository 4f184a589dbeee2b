from datetime import timedelta

from dwh_assets.demo import source
from tests.conftest import BOOKINGS
from tests.site import FIRST_DAY


def test_a_day_more_in_the_source_reaches_every_table(airline):
    source.advance(airline.source_dsn)
    airline.sync(*BOOKINGS)
    airline.assert_matches_source()


def test_commands_load_check_and_show(unloaded):
    assert "fact.flight_sales" in unloaded.dwh("sync").stdout
    unloaded.assert_matches_source()
    assert unloaded.dwh("sync").stdout == "Nothing has changed.\n"
    assert unloaded.dwh("backfill", FIRST_DAY, FIRST_DAY + timedelta(2)).stderr == ""
    assert unloaded.dwh("check").stderr == ""
    [(segments,)] = unloaded.source("SELECT count(*) FROM bookings.segments")
    assert f"{segments:,}" in unloaded.dwh("status").stdout
    assert unloaded.dwh("query", "SELECT count(*) AS n FROM fact.flight_sales").stdout == f"n\n{segments}\n"
