"""After a deliberate change, write the snapshot again with UPDATE_SNAPSHOTS=1."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from dwh_assets.catalog.project import load_catalog
from dwh_assets.cli.selection import select
from dwh_assets.definitions.build import definitions
from dwh_assets.definitions.keys import key_of, name_of
from resources.errors import UsageError
from resources.settings import Settings
from tests.conftest import BOOKINGS
from tests.site import FIRST_DAY, ROOT

SNAPSHOT = Path(__file__).with_name("bookings_graph.txt")


@pytest.fixture(scope="module")
def catalog():
    return load_catalog(ROOT)


@pytest.fixture(scope="module")
def defs(catalog, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = Settings(project=ROOT, home=home, landing_dir=home, start_date=FIRST_DAY, timezone="Asia/Tokyo")
    return definitions(catalog, settings)


def test_the_bookings_graph_is_as_reviewed(catalog, defs):
    graph, lines = defs.resolve_asset_graph(), []
    for name in sorted(select(catalog, BOOKINGS)):
        node = graph.get(key_of(name))
        lines.append(f"{name} <- {', '.join(sorted(map(name_of, node.parent_keys))) or 'the source'}\n")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("".join(lines))
    assert "".join(lines) == SNAPSHOT.read_text()


def test_every_table_is_documented_partitioned_and_checked(catalog, defs):
    graph = defs.resolve_asset_graph()
    for name in select(catalog, BOOKINGS):
        node = graph.get(key_of(name))
        assert node.description
        assert node.code_version
        assert node.group_name == name.partition(".")[0]
        assert node.partitions_def.timezone == "Asia/Tokyo"
        assert node.partitions_def.get_first_partition_key() == str(FIRST_DAY)
        assert node.backfill_policy == dg.BackfillPolicy.single_run()
        select_line = (ROOT / node.metadata["file"]).read_text().rstrip().splitlines()[-1]
        assert select_line == "*/" or select_line in node.description
        assert graph.get_check_spec(dg.AssetCheckKey(node.key, "unique_key")).blocking


def test_a_mart_shows_its_columns_their_lineage_and_its_freshness(defs):
    node = defs.resolve_asset_graph().get(key_of("dm.sales_report"))
    columns = {column.name: column.type for column in node.metadata["dagster/column_schema"].columns}
    assert columns["total_revenue"] == "numeric(18,2)"
    docs = {column.name: column.description for column in node.metadata["dagster/column_schema"].columns}
    assert docs["arrival_city"].endswith("From `dim.airports.city`.")
    assert docs["avg_price"].endswith("From `dm.flight_summary.revenue`, `dm.flight_summary.tickets`.")
    assert node.freshness_policy_or_from_metadata == dg.FreshnessPolicy.time_window(timedelta(hours=26))


def test_the_sensor_and_the_nightly_check_are_on(defs):
    assert defs.resolve_sensor_def("source_changes").default_status == dg.DefaultSensorStatus.RUNNING
    repository = defs.get_repository_def()
    nightly = repository.get_schedule_def("nightly_check")
    assert nightly.default_status == dg.DefaultScheduleStatus.RUNNING
    context = dg.build_schedule_context(scheduled_execution_time=datetime.now(UTC), repository_def=repository)
    assert len(nightly.evaluate_tick(context).run_requests) == 1


@pytest.mark.parametrize(
    "short", ["dm.sales_report", "+ods.tickets", "1+dm/sales_report", "ods.seats+1", "dim.routes+"]
)
def test_a_selection_resolved_without_dagster_means_what_it_means_to_dagster(catalog, short):
    assert select(catalog, [short]) == select(catalog, [f"({short})"])


def test_selections_combine_and_a_wrong_one_is_explained(catalog):
    assert select(catalog, ["group:dim and 1+dm.sales_report"]) == {"dim.airports"}
    assert select(catalog, ["stg.air*"]) == {"stg.airplanes", "stg.airports"}
    for wrong in ("group:nothing", "ods.tickets and", "((", "", "dm.sales_reprot or ods.seats"):
        with pytest.raises(UsageError):
            select(catalog, [wrong])
