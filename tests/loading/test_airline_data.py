"""Real source data, each state restored over the one before."""

import pytest

from tests import airline_data
from tests.conftest import BOOKINGS

FIGURES = """
SELECT count(*), sum(price), count(*) FILTER (WHERE is_boarded), count(seat_no),
    (SELECT count(*) FROM dim.passengers WHERE NOT deleted_ind), (SELECT count(*) FROM dm.sales_report)
FROM fact.flight_sales
"""


@airline_data.required
@pytest.mark.servers
def test_each_state_loads_to_its_published_figures_with_no_check_failing(site, monkeypatch):
    monkeypatch.setenv("DWH_START_DATE", "2025-09-01")
    site.migrate()
    for state in airline_data.STATES:
        airline_data.restore(site.source_dsn, state)
        site.sync(*BOOKINGS)
        assert site.rows("SELECT message FROM dq.findings") == []
        assert list(site.rows(FIGURES)[0]) == list(airline_data.figures(state))
        site.assert_matches_source()
    site.run(*BOOKINGS, audit=True)
    assert site.rows("SELECT message FROM dq.results WHERE status <> 'passed'") == []
