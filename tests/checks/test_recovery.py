"""What follows a failed check: how it shows, what a person can do, and what the next sync does."""

import re

from dwh_assets.project import Project
from dwh_assets.upkeep.acceptance import accept_held
from tests import shop
from tests.shop import DAY

TOTAL = "key: [id]\ncolumns: {id: integer, revenue: numeric}\n*/ SELECT 1 AS id, sum(revenue) AS revenue FROM dm.daily"
NOTES = """
        source: shop
        key: [id]
        columns: {id: integer, order_id: {type: integer, references: stg.orders}, note: text}
        */ SELECT id, order_id, note FROM notes"""


def test_an_accepted_orphan_stays_accepted_until_another_row_offends(loaded_shop):
    site = loaded_shop
    site.source(
        "CREATE TABLE notes (id integer, order_id integer, note text); INSERT INTO notes VALUES (1, 1, ''), (2, 98, ''), (3, 99, '')"
    )
    shop.define(site, stg__notes=NOTES)
    [failure] = site.sync()["stg.notes"].failures
    assert re.search("correct the source.*dwh accept stg.notes --reason.*quarantine.*stg/notes.sql", failure)
    accept_held(Project.open(), "stg.notes", [], "These orders are on paper.")
    site.sync()
    for change in (
        "UPDATE notes SET note = 'a'",
        f"INSERT INTO orders VALUES (98, '{DAY[0]}', 'c', '1'); UPDATE notes SET note = 'b'",
        "DELETE FROM items WHERE order_id = 20; DELETE FROM orders WHERE id = 20; UPDATE notes SET note = 'c'",
    ):
        site.source(change)
        site.sync()
        assert site.rows("SELECT DISTINCT note FROM stg.notes") == site.source("SELECT DISTINCT note FROM notes")
        assert not site.run("stg.notes", audit=True)["stg.notes"].failures
    assert site.value("SELECT count(*) FROM dq.acceptances") == 1

    for change, undo in (
        ("UPDATE notes SET order_id = 97 WHERE id = 3", "UPDATE notes SET order_id = 99 WHERE id = 3"),
        ("DELETE FROM orders WHERE id = 98", f"INSERT INTO orders VALUES (98, '{DAY[0]}', 'c', '1')"),
    ):
        site.source(change)
        site.sync()
        assert {table for table, _ in site.days("held")} == {"stg.notes"}
        site.source("UPDATE notes SET note = note || '.'")
        site.sync()
        assert site.days("held")
        site.source(undo)
        site.sync()
        assert not site.days("held")


def test_a_failed_audit_shows_in_status_and_the_next_sync_repairs_it(loaded_shop):
    site = loaded_shop
    site.rows("DELETE FROM stg.orders WHERE id = '20'; UPDATE ods.items SET price = 0 WHERE order_id = 1")
    for _ in range(2):
        failed = {name for name, outcome in site.run(audit=True).items() if outcome.failures}
        assert {"stg.orders", "ods.items"} <= failed
    status = site.dwh("status").stdout
    assert re.search(r"ods\.items .* yes +failed its audit", status)
    assert f"ods.items, {DAY[0]}: 2 rows fail matches_select" in status
    site.sync()
    shop.assert_right(site)
    assert site.rows("SELECT * FROM dq.results WHERE status <> 'passed'") == []


def test_a_table_that_lacks_a_held_day_is_shown_as_partial(site):
    shop.create(site, dm__total=TOTAL).source("UPDATE items SET price = -1 WHERE order_id = 5")
    site.sync()
    why = f"ods.items, {DAY[1]} is held"
    partial = "SELECT table_name, reason, days FROM meta.completeness WHERE is_partial ORDER BY 1"
    assert site.rows(partial) == [(name, why, [DAY[1]]) for name in ("dm.daily", "dm.total", "ods.items")]
    status = site.dwh("status").stdout
    assert re.search(r"dm\.total .* partial", status)
    assert f"Partial, because {why}: dm.daily, dm.total, ods.items." in status
    site.dwh("report", "--output", "report.html")
    assert re.search(
        f"partial-tables.*dm.daily, dm.total, ods.items.*{why}",
        re.sub("</?time>", "", (site.folder / "report.html").read_text()),
        re.S,
    )

    site.source("UPDATE items SET price = 1 WHERE order_id = 5")
    site.sync()
    assert site.rows(partial) == []
    assert site.value("SELECT count(*) FROM meta.completeness") == 6


def test_the_sums_of_a_personal_column_are_not_shown(loaded_shop):
    site, totals = (
        loaded_shop,
        "adds_up: {adds_up: {sums: [salary], to: 'SELECT 54321 AS salary FROM dm.daily LIMIT 1'}}",
    )
    site.write(
        "dm.pay",
        f"/*\nkey: [id]\ncolumns: {{salary: {{personal: true}}}}\n{totals}\n*/ SELECT 1 AS id, 98765 AS salary",
    )
    [failure] = site.sync()["dm.pay"].failures
    assert "the sums of salary differ" in failure
    assert not re.search("54321|98765", str(site.rows("SELECT message, figures, sample FROM dq.results")))


def test_a_comparison_with_the_source_is_not_divided_by_a_personal_column(loaded_shop):
    site, select = loaded_shop, "SELECT placed_at::date AS day, customer, 1 AS orders FROM orders"
    header = f"partition: day\nmatches_source: {{source: shop, by: [customer], sums: [orders], select: '{select}'}}"
    site.write("dm.buyers", f"/*\n{header}\n*/ SELECT day, customer, count(*) AS orders FROM ods.orders GROUP BY 1, 2")
    site.sync()
    assert site.rows("SELECT part, sum(warehouse), sum(source) FROM dq.comparisons GROUP BY 1") == [("", 20, 20)]
