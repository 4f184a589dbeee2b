"""What becomes of files that are delivered, repeated, corrected, held and removed."""

import os
import random
import shutil
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from dwh_assets.demo import payments as demo_files
from dwh_assets.demo import source
from dwh_assets.project import Project
from dwh_assets.upkeep.acceptance import accept_held
from resources.errors import UsageError
from tests.conftest import BOOKINGS, LAST_DAY
from tests.feeds.conftest import HEADER, declare_feeds
from tests.site import FIRST_DAY, ROOT


def march(*days):
    return {date(2025, 3, day) for day in days}


def test_a_history_file_spreads_over_its_days_and_a_drop_touches_only_its_own(feeds):
    assert feeds.site.due() == set()
    feeds.pay("history.csv.gz", ("P1", 3, 10), ("P2", 5, 20), ("P3", 5, 30))
    assert feeds.site.sync()["ods.payments"].days == {date(2025, 3, 3): 1, date(2025, 3, 4): 0, date(2025, 3, 5): 2}
    feeds.pay("2025/drop.csv", ("P4", 6, 40))
    outcomes = feeds.site.sync()
    assert set(outcomes["stg.payments"].days) == set(outcomes["ods.payments"].days) == march(6)
    assert feeds.payments() == [("P1", 3, 10), ("P2", 5, 20), ("P3", 5, 30), ("P4", 6, 40)]


def test_a_file_delivered_twice_loads_once_even_after_its_correction(feeds):
    first = feeds.pay("a.csv", ("P1", 3, 10), ("P2", 3, 20)).read_text()
    feeds.site.sync()
    feeds.drop("a.csv", first)
    feeds.drop("a (1).csv.gz", first)
    assert not feeds.site.sync()["stg.payments"].change
    feeds.pay("a.csv", ("P1", 3, 11))
    feeds.drop("again.csv", first)
    feeds.site.sync()
    assert feeds.payments() == [("P1", 3, 11)]
    assert feeds.site.rows("SELECT payment_id FROM ods.payments WHERE deleted_ind") == [("P2",)]


def test_the_newer_file_wins_a_key_and_the_older_gets_it_back(feeds):
    older = feeds.pay("z \\'; 100%s {x}.csv", ("P1", 3, 10))
    feeds.site.sync()
    older.unlink()
    feeds.pay("a.csv", ("P1", 4, 15), ("P2", 4, 20))
    feeds.site.sync()
    assert feeds.payments() == [("P1", 4, 15), ("P2", 4, 20)]
    feeds.pay("a.csv", ("P2", 4, 20))
    feeds.site.sync()
    assert feeds.payments() == [("P1", 3, 10), ("P2", 4, 20)]


def test_any_order_of_deliveries_ends_with_each_keys_newest_row(feeds):
    dice, files = random.Random(6), {}
    for step in range(14):
        name = dice.choice("abcd") + ".csv"
        rows = [(f"P{key}", dice.randint(3, 7), step) for key in dice.sample(range(8), dice.randint(1, 5))]
        files.pop(name, None)
        files[name] = [*rows, (name, 3, step)]
        path = feeds.pay(name, *files[name])
        if step % 2:
            if step % 3 == 0:
                feeds.site.run("stg.payments", days=march(dice.randint(3, 7)))
            feeds.site.sync()
            assert feeds.payments() == sorted({row[0]: row for rows in files.values() for row in rows}.values())
            path.unlink()
    assert not any(outcome.failures for outcome in feeds.site.run(audit=True).values())


def test_rows_of_a_removed_file_survive_a_backfill_damage_and_changed_table_files(feeds):
    site = feeds.site
    feeds.pay("a.csv", ("P1", 3, 10), ("P2", 4, 20))
    site.sync()
    shutil.rmtree(feeds.landing)
    assert site.due() == set()
    site.rows("DELETE FROM stg.payments WHERE payment_id = 'P1'")
    assert "matches_select" in site.run("stg.payments", audit=True)["stg.payments"].failures[0]
    site.run(days=march(3, 4, 5))
    assert site.value("SELECT count(*) FROM stg.payments") == 2

    site.rows("ALTER TABLE stg.payments RENAME payer_name TO payer; ALTER TABLE stg.payments ADD note text")
    feeds.declare("stg.payments", "payer_name:", "note: text\n  payer:")
    feeds.declare("ods.payments", "amount, payer_name,", "amount, payer AS payer_name,")
    site.sync()
    assert site.rows("SELECT DISTINCT payer, note FROM stg.payments") == [("Ann", None)]

    site.rows("ALTER TABLE stg.payments RENAME TO receipts")
    (site.folder / "sql/stg/payments.sql").rename(site.folder / "sql/stg/receipts.sql")
    (site.folder / "sql/ods/payments.sql").unlink()
    site.sync()
    assert site.rows("SELECT payment_id, amount FROM stg.receipts ORDER BY 1") == [("P1", "10.00"), ("P2", "20.00")]


def test_a_name_used_again_for_other_rows_is_held_until_accepted(feeds):
    feeds.pay("payments.csv", ("P1", 3, 10))
    feeds.site.sync()
    feeds.pay("payments.csv", ("P2", 4, 20))
    feeds.site.sync()
    assert "would drop 1 of the 1 rows" in feeds.held()
    assert feeds.payments() == [("P1", 3, 10)]
    accept_held(Project.open(), "stg.payments", [], "P1 was a test")
    feeds.site.sync()
    assert (feeds.payments(), feeds.held()) == ([("P2", 4, 20)], "")


def test_a_wrong_count_holds_its_file_alone_until_the_ctl_changes(feeds):
    feeds.pay("a.csv.gz", ("P1", 3, 10), ("P2", 3, 20))
    feeds.drop("a.ctl", "3\n")
    feeds.drop("b.csv", HEADER + 'P3,B1,2025-03-03 09:00,30,"Ann\nLee"\n\n')
    feeds.drop("b.ctl", "\ufeff1\r\n")
    message = "payments/a.csv.gz is held by count_matches_ctl: it has 2 records, and a.ctl says 3"
    assert message in feeds.site.dwh("sync", status=1).stderr
    assert message in feeds.site.dwh("status").stdout
    assert feeds.payments() == [("P3", 3, 30)]
    assert feeds.site.due() == set()
    with pytest.raises(UsageError, match="cannot be accepted"):
        accept_held(Project.open(), "stg.payments", [], "It looks fine")
    feeds.drop("a.ctl", "2")
    feeds.site.sync()
    assert len(feeds.payments()) == 3
    assert feeds.site.days("held") == feeds.site.days("waiting") == set()


def test_a_bad_correction_leaves_the_rows_and_holds_nothing_once_removed(feeds):
    feeds.pay("a.csv", ("P1", 3, 10))
    feeds.site.sync()
    path = feeds.drop("a.csv", "")
    feeds.site.sync()
    assert "it is empty" in feeds.held()
    path.unlink()
    feeds.site.sync()
    assert (feeds.payments(), feeds.held()) == ([("P1", 3, 10)], "")


def test_a_failed_check_holds_the_day_and_names_the_row(feeds):
    feeds.pay("a.csv", ("P1", 3, 10), ("P2", 4, 20), ("P2", 4, 21))
    feeds.site.sync()
    assert feeds.site.days("held") == {("stg.payments", date(2025, 3, 4))}
    assert "row 3 of a, row 4 of a" in feeds.held()
    assert feeds.payments() == [("P1", 3, 10)]
    feeds.pay("a.csv", ("P1", 3, 10), ("P2", 4, 21))
    feeds.site.sync()
    assert feeds.payments() == [("P1", 3, 10), ("P2", 4, 21)]


def test_a_totals_row_is_named_and_counts_as_no_payment(feeds):
    feeds.drop("a.csv", HEADER + "P1,B1,2025-03-03,10,Ann\nTotal,,,10,\n")
    feeds.site.sync()
    assert "See row 3 of a. A row of totals" in feeds.held()
    assert feeds.payments() == [("P1", 3, 10)]


def test_values_that_cannot_be_read_become_rejects_and_an_unknown_booking_warns(feeds):
    feeds.pay("a.csv", *[(f"G{n}", 3, 1) for n in range(4)], ("P1", 3, "n/a"), ("P2", 3, "NaN"), ("P3", 3, "1.23456"))
    times = {"P4": "2025-02-30", "P5": "today", "P6": "9999-12-31", "P7": "2025-03-03 10:00 GMT+3"}
    good = "".join(f"H{n},B9,2025-03-04,1,\n" for n in range(4))
    feeds.drop("b.csv", HEADER + good + "".join(f"{key},B1,{time},1,\n" for key, time in times.items()))
    results = feeds.site.sync()["ods.payments"].results
    assert feeds.site.rows("SELECT content ->> 'payment_id', bad_column, raw_value FROM dq.rejects ORDER BY 1") == [
        ("P1", "amount", "n/a"),
        ("P2", "amount", "NaN (unreadable)"),
        ("P3", "amount", "1.23456 (unreadable)"),
        ("P4", "paid_at", "2025-02-30"),
        ("P5", "paid_at", "today (unreadable)"),
        ("P6", "paid_at", "9999-12-31 (unreadable)"),
        ("P7", "paid_at", "2025-03-03 10:00 GMT+3 (unreadable)"),
    ]
    assert [r.finding.rows for r in results if r.status == "warned"] == [4]
    assert (len(feeds.payments()), feeds.held()) == (8, "")
    feeds.pay("fix.csv", ("P1", 3, "2.50"), ("P4", 5, 3))
    feeds.site.sync()
    assert feeds.payments()[8:] == [("P1", 3, Decimal("2.50")), ("P4", 5, 3)]
    assert feeds.site.value("SELECT count(*) FROM dq.rejects") == 5
    assert not any(outcome.failures for outcome in feeds.site.run(audit=True).values())


def test_the_newest_snapshot_wins_and_outlives_its_file(feeds):
    feeds.drop("old.csv", "not a table", "holidays")
    newest = feeds.drop("new.csv", "date,name\n2025-01-01,New Year\n2025-05-01,May Day\n", "holidays")
    feeds.site.sync()
    assert (feeds.holidays(), feeds.held()) == ([("2025-01-01", "New Year"), ("2025-05-01", "May Day")], "")
    newest.unlink()
    os.utime(feeds.drop("late.csv", "date,name\n2024-01-01,Stale\n", "holidays"), (1, 1))
    feeds.site.run(days=march(3))
    feeds.drop("failed.csv", "date,name\n", "holidays")
    feeds.site.sync()
    assert "would drop 2 of the 2 rows" in feeds.held()
    assert len(feeds.holidays()) == 2
    feeds.drop("next.csv", "Name;Date\nWomen's Day;08.03.2026\n", "holidays")
    feeds.site.sync()
    assert (feeds.holidays(), feeds.held()) == ([("2026-03-08", "Women's Day")], "")


def test_a_file_that_is_still_open_for_writing_waits(feeds):
    with feeds.pay("a.csv", ("P1", 3, 10)).open("a"):
        assert feeds.site.due() == (set() if sys.platform == "linux" else {"stg.payments"})
    assert feeds.site.due() == {"stg.payments"}


def test_files_that_are_there_before_the_first_load_arrive_with_it(site):
    feeds = declare_feeds(site)
    site.define()
    feeds.pay("a.csv", ("P1", 3, 10), ("P2", 3, 20), ("P3", 5, 1), ("P3", 5, 2))
    feeds.pay("b.csv", ("P2", 4, 25))
    feeds.drop("c.csv", "")
    site.sync()
    assert feeds.payments() == [("P1", 3, 10), ("P2", 4, 25)]
    assert site.days("held") == {("stg.payments", date(2025, 3, 5)), ("stg.payments", date.min)}


def test_a_feed_without_a_new_file_imports_no_arrow(feeds):
    feeds.pay("a.csv", ("P1", 3, 10))
    feeds.site.sync()
    backfill = "tests.site.Site(None, '', '').run(days=[datetime.date(2025, 3, 3)])"
    code = f"import datetime, sys, tests.site; {backfill}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "dwh_assets.loading.inputs.files.feed" in modules.split()
    assert "pyarrow" not in modules.split()


def test_the_demos_files_pay_every_booking_and_mark_the_calendar(airline):
    keys = airline.rows("SELECT date, calendar_sk FROM dim.calendar ORDER BY date")
    demo_files.deliver(Project.open(), airline.source_dsn, (LAST_DAY - FIRST_DAY).days + 1)
    source.advance(airline.source_dsn)
    demo_files.deliver(Project.open(), airline.source_dsn, 1)
    outcomes = airline.sync(*BOOKINGS)
    assert outcomes["ods.payments"].results == ()
    assert set(airline.rows("SELECT book_ref, paid_at, amount FROM ods.payments")) == set(
        airline.source("SELECT book_ref, book_date, total_amount FROM bookings.bookings")
    )
    holidays = airline.rows("SELECT to_char(date, 'MM-DD') FROM dim.calendar WHERE is_holiday ORDER BY date")
    assert holidays == [("01-01",), ("03-08",), ("05-01",), ("12-25",)]
    assert airline.rows("SELECT date, calendar_sk FROM dim.calendar ORDER BY date") == keys


def test_content_that_first_came_under_the_wrong_name_is_loaded_once_that_is_corrected(feeds):
    tuesday = [("T1", 5, 1), ("T2", 5, 2)]
    feeds.pay("mon.csv", *tuesday)
    feeds.pay("tue.csv", *tuesday)
    feeds.site.sync()
    feeds.pay("mon.csv", ("M1", 4, 1), ("M2", 4, 1))
    feeds.site.sync()
    feeds.site.dwh("accept", "stg.payments", "--reason", "It was the wrong file")
    feeds.site.sync()
    live = feeds.site.rows("SELECT payment_id FROM ods.payments WHERE NOT deleted_ind ORDER BY 1")
    assert live == [("M1",), ("M2",), ("T1",), ("T2",)]


def test_a_snapshot_that_is_cut_short_is_held_and_one_with_other_keys_is_not(feeds):
    def year(number, days):
        return "date,name\n" + "".join(f"{number}-01-{day:02},Feast\n" for day in range(1, days + 1))

    for name, content, rows in [
        ("a.csv", year(2024, 20), 20),
        ("b.csv", year(2025, 19), 19),
        ("c.csv", year(2025, 4), 19),
    ]:
        feeds.drop(name, content, "holidays")
        feeds.site.sync()
        assert len(feeds.holidays()) == rows
    assert "would drop 15 of the 19 rows" in feeds.held()
