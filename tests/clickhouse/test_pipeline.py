"""On two shards."""

import random
from collections import Counter
from datetime import timedelta

from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.loading.pipeline import Pipeline
from resources.clickhouse.session import ClickHouseSession
from resources.errors import DwhError
from tests.clickhouse.conftest import emulated
from tests.clickhouse.feeds import DAY, EVENTS, MESSAGES, event, order
from tests.conftest import BOOKINGS

BAD = ["oops", "oops", "{}", event(-1)]
COUNTS = {"not_an_object": 2, "keyset_mismatch": 1, "field_invalid": 1}


def test_one_row_per_key_whatever_the_order_of_arrival(sharded):
    chance, latest, first = random.Random(5), {}, {}
    for batch in range(3):
        events = [(chance.randrange(60), f"/{batch}/{n}") for n in range(40)]
        orders = [(f"o{chance.randrange(12)}", chance.randint(1, 3), chance.randint(1, 3), n) for n in range(20)]
        sharded.land(f"events/{batch}.jsonl", [*(event(key, url=url) for key, url in events), *BAD])
        sharded.land(
            f"orders/{batch}.jsonl.gz",
            [
                order(key, snapshot_date=f"2025-03-0{day}", updated_at=f"2025-03-01T0{hour}:00:00Z", user_id=n)
                for key, day, hour, n in orders
            ],
        )
        for key, url in events:
            first.setdefault(key, url)
        for key, *rank, n in orders:
            if key not in latest or rank > latest[key][0]:
                latest[key] = rank, n
        sharded.site.sync(MESSAGES)
        sharded.wait(1)
    published = "SELECT * EXCEPT _load_id FROM ods.event_errors_dist ORDER BY file_name, line_no"
    rejects = sharded.rows(published)
    outcomes = sharded.site.run(MESSAGES, days=[DAY + timedelta(n) for n in range(3)])
    assert not [outcome.results for outcome in outcomes.values() if outcome.results]
    assert sharded.rows(published) == rejects
    assert sharded.rows("SELECT event_id, url FROM ods.event_dist ORDER BY 1") == sorted(first.items())
    assert sharded.rows("SELECT order_id, user_id FROM ods.order_v ORDER BY 1") == [
        (key, n) for key, (_, n) in sorted(latest.items())
    ]
    assert sharded.summary() == {(day, "event", name): n for day in range(3) for name, n in COUNTS.items()}
    assert sharded.faults(MESSAGES) == []


def test_the_ways_of_a_large_load_give_the_same_rows(sharded, monkeypatch):
    """Several inserts by two sessions, and the usual line's pattern. Then a few lines meet that history."""
    for name in ("sending.INSERT_BYTES", "raw.INSERT_BYTES", "parse._MANY_LINES"):
        monkeypatch.setattr(f"dwh_assets.loading.inputs.messages.{name}", 1)
    url = "/" * 1000
    sharded.land("events/a.jsonl", [event(n, url=url) if n % 100 else " " for n in range(1, 3000)])
    sharded.land("events/b.jsonl.gz", [*BAD, event(1), event(3000, referer="/")])
    sharded.site.sync(EVENTS)
    sharded.land("events/c.jsonl", [event(2), event(100)])
    sharded.site.sync(EVENTS)
    expected = {n: ("a.jsonl", n) for n in range(3000) if n % 100} | {3000: ("b.jsonl.gz", 6), 100: ("c.jsonl", 2)}
    found = sharded.rows("SELECT event_id, _file_name, _line_no FROM ods.event_dist ORDER BY 1")
    assert found == [(n, *place) for n, place in sorted(expected.items())]
    assert Counter(error_class for _, _, error_class, _ in sharded.rejects()) == COUNTS


@emulated
def test_a_day_may_leave_a_shard_empty_and_reading_one_shard_is_caught(sharded, monkeypatch):
    sharded.land("events/a.jsonl", ["oops"] * 20)
    sharded.site.sync(MESSAGES)
    assert sharded.summary() == {(0, "event", "not_an_object"): 20}

    def by_shard(layer, table):
        return [sharded.column(f"SELECT count() FROM {layer}{shard}.{table}_rep")[0] for shard in ("", "__2")]

    assert sorted(by_shard("dm", "dq_errors_daily")) == [0, 1]
    assert min(by_shard("ods", "event_errors")) > 0
    monkeypatch.setattr(ClickHouseTable, "rows", property(lambda table: table.store.rep))
    sharded.land("events/b.jsonl", map(event, range(20)))
    [failure] = sharded.site.run(MESSAGES)["ods.event"].failures
    assert "lines_are_accounted_for" in failure
    assert sharded.events() == []


def test_a_run_cut_short_after_any_write_is_finished_by_the_next(sharded, monkeypatch):
    """Each run is cut short just after the first write that no run has been cut short after."""
    sharded.land("events/a.jsonl", [event(1), event(2), *BAD])
    sharded.site.sync(MESSAGES)
    sharded.land("events/b.jsonl", [event(2), event(3), *BAD])
    cuts = set()

    def cut_after(owner, method, name):
        real = getattr(owner, method)

        def cutting(self, *arguments):
            result = real(self, *arguments)
            if (write := name(self, *arguments)) and write not in cuts:
                cuts.add(write)
                raise DwhError("cut short")
            return result

        monkeypatch.setattr(owner, method, cutting)

    def of_events(_, sql):
        words = sql.split()
        is_write = words[0] in ("INSERT", "ALTER") or "SYNC REPLICA" in sql and "_raw" in sql  # noqa: RUF021
        return is_write and "order" not in sql[:60] and (*words[:3], "DELETE" in words)

    cut_after(ClickHouseSession, "execute", of_events)
    cut_after(Pipeline, "_write_results", lambda load, *_: "order" not in load.table.name and load.table.name)
    for _ in range(20):
        try:
            sharded.site.sync(MESSAGES)
            break
        except DwhError as error:
            assert "cut short" in str(error)  # noqa: PT017
    assert len(cuts) >= 11
    assert sharded.column("SELECT count() FROM stg.events_raw_dist") == [12]
    assert sharded.column("SELECT event_id FROM ods.event_dist ORDER BY 1") == [1, 2, 3]
    assert sharded.summary() == {(0, "event", name): 2 * n for name, n in COUNTS.items()}
    assert sharded.faults(MESSAGES) == []


def test_expiry_never_shrinks_what_outlives_it(sharded):
    days = [DAY + timedelta(n) for n in range(3)]
    for n in range(3):
        sharded.land(f"events/{n}.jsonl", [event(n), *BAD])
        sharded.land(f"orders/{n}.jsonl", [order(str(n)), "oops"])
        sharded.site.sync(MESSAGES)
        sharded.wait(1)
    totals = sharded.summary()
    assert sum(totals.values()) == 15

    def assert_nothing_shrinks():
        assert not any(outcome.failures for outcome in sharded.site.run(MESSAGES, days=days).values())
        assert sharded.summary() == totals
        assert sharded.events() == [0, 1, 2]
        assert sharded.column("SELECT count() FROM ods.order_v") == [3]

    # Behind the loader's back, as a TTL would: a day in part, a day in one source, and some of the raw lines.
    sharded.delete("stg.events_raw_rep", "line_no < 3")
    sharded.delete("stg.orders_raw_rep", "true")
    sharded.delete("ods.event_errors_rep", f"toDate(_load_ts) = '{days[0]}' AND line_no = 2")
    sharded.delete("ods.order_errors_rep", f"toDate(_load_ts) = '{days[1]}'")
    assert_nothing_shrinks()
    sharded.wait(32)
    sharded.site.sync(MESSAGES)
    assert sharded.rejects() == sharded.rejects("order") == sharded.rows("SELECT 1 FROM stg.events_raw_dist") == []
    assert_nothing_shrinks()
    assert sharded.faults(MESSAGES) == []


def test_nothing_expires_before_it_has_been_read(sharded):
    sharded.land("events/a.jsonl", [event(1), "oops"])
    sharded.site.sync("stg.events_raw")
    sharded.wait(40)
    assert not sharded.site.due("stg.events_raw")
    sharded.site.sync(EVENTS)
    assert (sharded.events(), len(sharded.rejects())) == ([1], 1)
    sharded.site.sync(MESSAGES)
    assert sharded.rejects() == sharded.rows("SELECT 1 FROM stg.events_raw_dist") == []
    assert sharded.summary() == {(0, "event", "not_an_object"): 1}


def test_a_copy_follows_its_changed_days_and_is_reconciled(sharded_airline):
    feeds, site = sharded_airline, sharded_airline.site

    def assert_copied():
        for name in ("sales_report", "airport_traffic"):
            columns = ", ".join(feeds.project.catalog[f"ads.{name}"].header.columns)
            theirs = site.rows(f"SELECT {columns} FROM dm.{name}")
            assert Counter(feeds.rows(f"SELECT {columns} FROM ads.{name}_v")) == Counter(theirs)

    copies = ("ads.sales_report", "ads.airport_traffic")
    site.sync(*copies)
    assert_copied()
    stamps = "SELECT flight_date, any(_load_id) FROM ads.sales_report_v GROUP BY 1"
    before = dict(feeds.rows(stamps))
    emptied = max(before)
    site.source(
        "DELETE FROM bookings.segments WHERE flight_id IN"
        " (SELECT flight_id FROM bookings.flights WHERE scheduled_departure::date = %s);"
        " UPDATE bookings.bookings AS b SET total_amount = coalesce((SELECT sum(price) FROM bookings.segments"
        " JOIN bookings.tickets AS t USING (ticket_no) WHERE t.book_ref = b.book_ref), 0)",
        emptied,
    )
    site.sync(*BOOKINGS, *copies)
    assert_copied()
    assert dict(feeds.rows(stamps)) == {day: load for day, load in before.items() if day != emptied}

    with feeds.project.engines.clickhouse.session() as session:
        session.drop_days("ads.sales_report_rep", [min(before)])
    [fault] = feeds.faults(*copies)
    assert f"{min(before)}: copy_matches_source fails" in fault
    assert "rows: 0 where" in fault
    site.run(*copies, days=[min(before)])
    assert_copied()
