from datetime import timedelta

import pytest

from tests.site import FIRST_DAY

EVERY_DAY = [FIRST_DAY + timedelta(n) for n in range(10)]


@pytest.fixture
def kept(shop_source, scaffold, draft):
    scaffold(history=["customers", "orders"], excluded=["items"], days=[("orders", "placed_at")])
    shop_source.write(
        "dim.cities",
        """\
        /*
        description: Each customer's cities over time.
        key: [id]
        surrogate_key: city_sk
        on_delete: keep_history
        columns: {city_sk: integer, id: integer, city: text}
        */
        SELECT id, city FROM ods.customers WHERE valid_to IS NULL
        """,
    )
    shop_source.write(
        "dm.versions",
        """\
        /*
        description: How often each order has changed.
        key: [id]
        columns: {id: bigint, versions: bigint, closed: bigint}
        */
        SELECT id, count(*) AS versions, count(valid_to) AS closed FROM ods.orders GROUP BY id
        """,
    )
    draft()
    shop_source.migrate()
    shop_source.sync()
    return shop_source


def change(site, *statements):
    for statement in statements:
        site.source(statement)
        assert not any(outcome.failures for outcome in site.sync().values())


def everything(site):
    return [site.rows(f"SELECT * FROM {table} ORDER BY id, valid_from") for table in ("ods.orders", "dim.cities")]


def test_changes_deletes_and_returns_become_versions(kept):
    change(
        kept,
        "UPDATE orders SET status = 'paid' WHERE id = 1",
        "DELETE FROM orders WHERE id = 1",
        "INSERT INTO orders VALUES (1, 1, '2025-03-05 00:00Z', 'paid')",
    )
    first, second, third = kept.rows(
        "SELECT valid_from, valid_to, status, ended_by_delete FROM ods.orders WHERE id = 1 ORDER BY valid_from"
    )
    assert [version[2:] for version in (first, second, third)] == [("new", False), ("paid", True), ("paid", False)]
    assert first[0] < first[1] == second[0] < second[1] < third[0]
    assert third[1] is None
    assert kept.rows("SELECT * FROM (SELECT id, versions, closed FROM dm.versions) AS v WHERE closed > 0") == [
        (1, 3, 2)
    ]
    assert not any(outcome.results for outcome in kept.run(audit=True).values())


def test_only_a_change_in_its_own_columns_makes_a_version_with_a_new_surrogate_key(kept):
    change(kept, "UPDATE customers SET name = 'Renamed'", "UPDATE customers SET city = NULL WHERE id = 2")
    versions = kept.rows("SELECT id, city, valid_to IS NULL FROM dim.cities ORDER BY id, valid_from")
    assert versions == [(1, "Oslo", True), (2, "", False), (2, None, True), (3, None, True)]
    assert kept.value("SELECT count(DISTINCT city_sk) FROM dim.cities") == 4


def test_neither_a_backfill_nor_an_edited_file_rewrites_history(kept):
    change(
        kept,
        "UPDATE orders SET placed_at = placed_at + interval '2 days' WHERE id = 1; UPDATE customers SET city = 'Rome'",
        "DELETE FROM orders WHERE id = 2",
    )
    before = everything(kept)
    assert len(before[0]) == 13
    for days in (EVERY_DAY, EVERY_DAY[:1]):
        assert not any(outcome.failures for outcome in kept.run(days=days).values())
    path = kept.folder / "sql/ods/orders.sql"
    path.write_text(path.read_text() + "WHERE true\n")
    assert "ods.orders" in kept.sync()
    assert everything(kept) == before


def test_a_backfill_of_one_day_keeps_a_moved_row_in_one_unbroken_history(kept):
    kept.source("UPDATE orders SET placed_at = placed_at + interval '2 days' WHERE id = 1")
    kept.run(days=EVERY_DAY[:1])
    kept.sync()
    versions = kept.rows("SELECT src_date, ended_by_delete FROM ods.orders WHERE id = 1 ORDER BY valid_from")
    assert versions == [(EVERY_DAY[0], False), (EVERY_DAY[2], False)]
