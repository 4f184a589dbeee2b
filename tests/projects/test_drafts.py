import os

import pytest

from dwh_assets.project import Project
from dwh_assets.schema.layouts import layout_drift
from dwh_assets.schema.shapes import keeps_every_value
from dwh_assets.upkeep.migrate import first_drift, migrate_project
from dwh_assets.upkeep.next_migration import write_drafts
from resources.errors import DwhError, UsageError
from tests.conftest import database

REVENUE = "SELECT product, sum(price) FROM items GROUP BY 1 ORDER BY 1"


def edit(site, table, *replacements):
    path = site.folder / "sql" / f"{table.replace('.', '/')}.sql"
    text = path.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


def migrate_with_loss():
    list(migrate_project(Project.open(), allow_data_loss=True))


def assert_replays(site, draft):
    """All the migrations, without consent to any loss, build a new environment with nothing left to draft."""
    with database(site.warehouse_dsn) as dsn, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DWH_GREENPLUM_DSN", dsn)
        site.migrate()
        assert draft() == ""


def test_a_draft_counts_the_pending_migrations_and_changes_no_database(shop_source, scaffold, draft):
    scaffold(tables=["customers"])
    assert draft().count("CREATE TABLE") == 1
    assert draft() == ""
    scaffold(tables=["orders"])
    second = draft()
    assert "customers" not in second
    assert second.startswith('-- Purpose: next.\n-- Undo: DROP TABLE "ods"."orders";')
    assert shop_source.rows("SELECT nspname FROM pg_namespace WHERE nspname IN ('meta', 'ods')") == []
    assert [m.path.name for m in shop_source.migrate()][-2:] == ["0001_next.sql", "0002_next.sql"]


@pytest.fixture
def marking(shop, draft):
    """The shop, where dm.revenue keeps its deleted rows and so changes only by migrations."""
    edit(shop, "dm.revenue", ("key:", "on_delete: mark\nkey:"))
    draft()
    migrate_with_loss()
    shop.sync()
    return shop


@pytest.mark.usefixtures("marking")
def test_an_added_or_widened_column_stops_loads_until_its_draft_is_applied(shop, draft):
    edit(shop, "dm.revenue", ("numeric(12,2)", "numeric(14,3)\n  lines: bigint"), (" FROM", ", count(*) AS lines FROM"))
    with pytest.raises(
        UsageError, match=r"revenue is numeric\(12,2\), and .*numeric\(14,3\).*dm\.revenue\.lines is missing"
    ):
        shop.sync()
    assert "DESTROYS" not in draft()
    with pytest.raises(UsageError, match="lacks migration greenplum/0003"):
        shop.sync()
    shop.migrate()
    shop.sync()
    assert shop.rows("SELECT product, revenue FROM dm.revenue WHERE lines = 12 ORDER BY 1") == shop.source(REVENUE)
    assert_replays(shop, draft)


@pytest.mark.usefixtures("marking")
def test_what_destroys_data_is_marked_and_needs_consent(shop, draft):
    edit(shop, "ods.customers", ("SELECT *", "SELECT id, name, referred_by, city AS town"))
    edit(shop, "ods.items", ("on_delete:", "columns:\n  price: numeric(10,0)\non_delete:"))
    (shop.folder / "sql/dm/revenue.sql").unlink()
    shop.rows("CREATE TABLE dm.backup AS SELECT * FROM dm.revenue")
    printed = shop.dwh("migrate", "--draft", "Tidy up").stdout
    assert sorted(line.strip() for line in printed.splitlines() if "DESTROYS" in line) == [
        "DESTROYS DATA: the column ods.customers.city.",
        "DESTROYS DATA: the table dm.revenue, which has no table file.",
        "DESTROYS DATA: what numeric(10,0) cannot hold of ods.items.price, now numeric(10,2).",
    ]
    text = (shop.folder / "sql/migrations/greenplum/0003_tidy_up.sql").read_text()
    assert 'RENAME COLUMN "city" TO "town"' in text
    assert "--allow-data-loss" in shop.dwh("migrate", status=2).stderr
    assert shop.value("SELECT city FROM ods.customers WHERE id = 1") == "Oslo"
    assert_replays(shop, draft)

    shop.dwh("migrate", "--allow-data-loss")
    shop.sync()
    assert shop.value("SELECT town FROM ods.customers WHERE id = 1") == "Oslo"
    assert shop.rows("SELECT tablename::text FROM pg_tables WHERE schemaname = 'dm'") == [("backup",)]


def test_a_migration_by_hand_is_judged_by_what_it_does(shop):
    path = shop.folder / "sql/migrations/greenplum/0002_by_hand.sql"
    path.write_text("DROP SCHEMA dm CASCADE")
    with pytest.raises(UsageError, match=r"would destroy data.*drops the table dm\.revenue"):
        shop.migrate()
    for statement, said in [
        ("TRUNCATE dm.revenue", "deletes 3 of the 3 rows of dm.revenue"),
        ("DELETE FROM ods.items WHERE line = 1", "deletes 12 of the 36 rows of ods.items"),
    ]:
        path.write_text(statement)
        with pytest.raises(UsageError, match=said):
            shop.migrate()
    path.write_text("BEGIN; DROP SCHEMA dm CASCADE; COMMIT;")
    with pytest.raises(DwhError, match="take out its BEGIN, COMMIT"):
        shop.migrate()
    path.write_text("ALTER TABLE dm.revenue RENAME COLUMN revenue TO total -- keeps the rows")
    shop.migrate()
    assert shop.rows("SELECT product, total FROM dm.revenue ORDER BY 1") == shop.source(REVENUE)


def test_rows_that_a_migration_changed_are_rebuilt(shop):
    (shop.folder / "sql/migrations/greenplum/0002_by_hand.sql").write_text("UPDATE dm.revenue SET revenue = 0")
    shop.migrate()
    assert list(shop.sync()) == ["dm.revenue"]
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == shop.source(REVENUE)


def test_a_changed_storage_or_distribution_is_drafted_on_any_engine(shop, draft):
    shop.source("DELETE FROM items WHERE order_id = 1")
    shop.sync()
    edit(shop, "ods.items", ("on_delete:", "storage: append_column\ndistributed_by: [order_id]\non_delete:"))
    edit(shop, "stg.items", ("source:", "storage: heap\nsource:"))
    edit(shop, "dm.revenue", ("key:", "distributed_by: replicated\nkey:"))
    edit(shop, "ods.customers", ("on_delete:", "columns: {id: bigint}\non_delete:"))
    assert "they leave ods.items heap, distributed by order_id, line" in str(
        list(layout_drift(shop.folder / "sql", Project.open().catalog))
    )
    statements = [line for line in draft().splitlines() if line and not line.startswith("--")]
    assert statements[:2] == ['{{ distribute("ods.customers", []) }};', '{{ unindex("ods.customers") }};']
    assert sorted(statements[3:]) == [
        '{{ distribute("ods.customers", ["id"]) }};',
        '{{ store("ods.items", "append_column", ["order_id"]) }};',
    ]
    version = shop.value("SELECT version()")
    is_six = "Greenplum Database 6" in version
    migrate_with_loss() if is_six else shop.migrate()
    assert first_drift(Project.open()) is None
    shop.source("UPDATE items SET price = 5 WHERE order_id = 2")
    shop.sync()
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == shop.source(REVENUE)
    assert shop.value("SELECT count(*) FROM ods.items WHERE deleted_ind") == 3
    if "Greenplum" in version:
        kind = "relstorage" if is_six else "(SELECT amname FROM pg_am WHERE oid = relam)"
        layout = f"SELECT pg_get_table_distributedby(oid), {kind} FROM pg_class WHERE oid = %s::regclass"
        heap, columns = ("h", "c") if is_six else ("heap", "ao_column")
        assert [shop.rows(layout, name)[0] for name in ("ods.items", "stg.items", "dm.revenue", "ods.customers")] == [
            ("DISTRIBUTED BY (order_id)", columns),
            ("DISTRIBUTED BY (order_id, line)", heap),
            ("DISTRIBUTED REPLICATED", heap),
            ("DISTRIBUTED BY (id)", heap),
        ]
    assert shop.rows("SELECT 1 FROM pg_index WHERE indrelid = 'ods.customers'::regclass")
    assert_replays(shop, draft)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("ALTER TABLE dm.revenue DROP COLUMN revenue", "the column dm.revenue.revenue is missing"),
        ("ALTER TABLE dm.revenue ADD COLUMN note text", "the column dm.revenue.note is not in its table file"),
        ("ALTER TABLE dm.revenue ALTER revenue TYPE integer", "the column dm.revenue.revenue is integer"),
        ("DROP TABLE dm.revenue", "the table dm.revenue is missing"),
    ],
)
@pytest.mark.usefixtures("marking")
def test_drift_is_named_and_its_repair_refills_the_table_and_replays(shop, draft, damage, named):
    shop.rows(damage)
    with pytest.raises(UsageError, match=named):
        shop.run()
    draft()
    migrate_with_loss()
    shop.sync()
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == shop.source(REVENUE)
    assert_replays(shop, draft)


def test_a_table_may_change_how_it_treats_deleted_rows(shop, draft):
    shop.source("DELETE FROM items WHERE order_id = 1")
    shop.sync()
    live = {"keep_history": "valid_to IS NULL", "remove": "true", "mark": "NOT deleted_ind"}
    for old, new, kept in [("mark", "keep_history", 36), ("keep_history", "remove", 33), ("remove", "mark", 33)]:
        edit(shop, "ods.items", (f"on_delete: {old}", f"on_delete: {new}"))
        draft()
        migrate_with_loss()
        assert not shop.sync("ods.items")["ods.items"].failures
        assert shop.rows(f"SELECT count(*), sum(({live[new]})::integer) FROM ods.items") == [(kept, 33)]


@pytest.mark.usefixtures("marking")
def test_one_command_drafts_for_both_engines(shop):
    shop.write(
        "ads.revenue",
        """\
        /*
        description: A copy for dashboards.
        engine: clickhouse
        copy_of: dm.revenue
        key: [product]
        columns:
          product: String
          revenue: Decimal(12, 2)
        */
        """,
    )
    shop.write("stg.taps", "/*\n{description: Taps, engine: clickhouse, feed: taps, keep_days: 3}\n*/")
    edit(shop, "dm.revenue", ("numeric(12,2)", "numeric(12,2)\n  lines: bigint"), (" FROM", ", count(*) AS lines FROM"))
    written = [f"{path.parent.name}/{path.name}" for path in write_drafts(Project.open(), "copy")]
    assert written == ["greenplum/0003_copy.sql", "clickhouse/0001_copy.sql"]
    assert "ads.revenue" not in (shop.folder / "sql/migrations/clickhouse/0001_copy.sql").read_text()
    shop.migrate()
    assert list(write_drafts(Project.open(), "again")) == []
    assert shop.sync()["ads.revenue"].change.inserted == 3


def test_only_a_type_that_holds_every_value_counts_as_safe():
    safe = [("integer", "bigint"), ("integer", "numeric(12,2)"), ("numeric(5,2)", "numeric"), ("uuid", "text")]
    lossy = [("integer", "numeric(11,2)"), ("numeric(5,2)", "numeric(5,3)"), ("bigint", "double precision")]
    assert all(keeps_every_value(old, new) and not keeps_every_value(new, old) for old, new in safe)
    assert not any(keeps_every_value(old, new) for old, new in lossy)


def test_a_draft_needs_a_project_and_a_name(site):
    with pytest.raises(UsageError, match="is not a project"):
        next(write_drafts(Project.open(), "next"))
    with pytest.raises(UsageError, match="needs a name"):
        next(write_drafts(Project.open(), os.pardir))
