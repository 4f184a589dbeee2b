"""A copy or a summary that can be rebuilt is made and changed by `dwh sync` alone."""

from contextlib import nullcontext

import pytest

from resources.clickhouse import replacement
from resources.errors import DwhError
from tests import shop
from tests.clickhouse.conftest import on_the_cluster
from tests.clickhouse.feeds import Feeds

# Without the emulation's own.
OBJECTS = "SELECT name FROM system.tables WHERE database = 'ads' AND NOT match(name, '_(both|inbox)$') ORDER BY 1"
FIVE = ["daily_dist", "daily_rep", "daily_stage_dist", "daily_stage_rep", "daily_v"]


def write_copy(site, columns, more=""):
    header = f"engine: clickhouse\ncopy_of: dm.daily\nkey: [day]\npartition: day\n{more}\ncolumns: {{day: Date{columns}}}\n*/"
    site.write("ads.daily", shop.table_file(header))


@pytest.fixture(params=["embedded", "two shards"])
def ads(request, loaded_shop, monkeypatch):
    on_shards = request.param == "two shards"
    with on_the_cluster(loaded_shop, request.getfixturevalue("cluster_settings")) if on_shards else nullcontext():
        write_copy(loaded_shop, "")
        loaded_shop.sync()
        yield Feeds(loaded_shop)


def test_readers_see_the_old_copy_or_the_new_one_wherever_its_rebuild_is_cut_short(ads, monkeypatch):
    site, run_ddl, cuts, seen = ads.site, replacement.run_ddl, [], []
    old, new = [(day,) for day in shop.DAY[:5]], site.rows("SELECT day, revenue::integer FROM dm.daily ORDER BY 1")

    def then_cut(session, script):
        run_ddl(session, script)
        for relation in ("daily_v", "daily_dist"):
            seen.append(session.rows(f"SELECT * EXCEPT (_load_id, _load_ts) FROM ads.{relation} ORDER BY day"))
        if script not in cuts:
            cuts.append(script)
            raise DwhError("cut short")

    write_copy(site, ", revenue: Int32")
    monkeypatch.setattr(replacement, "run_ddl", then_cut)
    for _ in range(30):
        try:
            site.sync()
            break
        except DwhError as error:
            assert "cut short" in str(error)  # noqa: PT017
    assert len(cuts) > 9
    assert all(state in (old, new) for state in seen)
    assert (seen[-1], ads.column(OBJECTS)) == (new, FIVE)
    assert ads.faults("ads.daily") == []


def test_a_shape_that_fails_leaves_the_old_copy_and_a_dropped_file_leaves_it_until_asked(ads):
    site = ads.site
    write_copy(site, ", revenue: UInt8")
    with pytest.raises(DwhError, match=r"(?s)the old table stays.*revenue has 1 value that UInt8 cannot hold"):
        site.sync()
    assert ads.column("SELECT day FROM ads.daily_v ORDER BY day") == shop.DAY[:5]
    (site.folder / "sql/ads/daily.sql").unlink()
    site.dwh("drop", "ads.daily")
    assert ads.column(OBJECTS) == []
