"""A table that can be rebuilt changes by `dwh sync` alone, and its readers see the old table or the new one."""

import threading
from contextlib import closing, contextmanager

import psycopg2
import pytest

from dwh_assets.loading.outputs.warehouse import rebuild
from dwh_assets.loading.pipeline import Pipeline
from dwh_assets.project import Project
from dwh_assets.upkeep.acceptance import accept_held
from dwh_assets.upkeep.next_migration import write_drafts
from resources.errors import DwhError, UsageError
from resources.postgres import replacement
from tests import shop
from tests.conftest import database
from tests.shop import DAY

REVENUE = [212, 532, 852, 1172, 1492]


def daily(columns="revenue: numeric", select="sum(price) AS revenue", more=""):
    header = f"key: [day]\npartition: day\ncolumns: {{day: date, {columns}}}\n{more}"
    return shop.table_file(f"{header}\n*/ SELECT day, {select} FROM ods.items GROUP BY day")


def table(site, name="dm.daily"):
    return site.rows(f"SELECT to_json(t)::text FROM {name} AS t ORDER BY day")


@contextmanager
def polled(site, relation):
    """Yields the list of the states that a reader sees: each the rows without the loader's columns, or an error."""
    seen, done = [], threading.Event()

    def poll():
        with closing(psycopg2.connect(site.warehouse_dsn)) as reader, reader.cursor() as cursor:
            reader.autocommit = True
            while True:
                is_last = done.wait(0.01)
                try:
                    cursor.execute(f"SELECT * FROM {relation} ORDER BY 1")
                    own = [
                        n for n, column in enumerate(cursor.description) if column.name not in ("batch_id", "load_dttm")
                    ]
                    state = [tuple(row[n] for n in own[1:]) for row in cursor.fetchall()]
                except psycopg2.Error as error:
                    state = str(error).splitlines()[0]
                if seen[-1:] != [state]:
                    seen.append(state)
                if is_last:
                    return

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def test_a_teams_week(loaded_shop):
    site, migrations = loaded_shop, loaded_shop.folder / "sql/migrations/greenplum"
    reader = f"reader_{site.value('SELECT current_database()')}"
    site.rows(
        f"CREATE ROLE {reader}; CREATE VIEW dm.days AS SELECT day, 1 AS one FROM dm.daily; CREATE VIEW dm.last AS SELECT max(day) FROM dm.days;"
        f"GRANT SELECT ON dm.daily, dm.last TO {reader}; COMMENT ON TABLE dm.daily IS 'For the board'; CREATE INDEX mine ON dm.daily (day)"
    )
    lines = daily("revenue: numeric, lines: bigint", "sum(price) AS revenue, count(*) AS lines")
    renamed = daily("total: numeric, lines: bigint", "sum(price) AS total, count(*) AS lines")
    retyped = daily("total: integer, lines: text", "sum(price) AS total, count(*) AS lines")
    doubled = retyped.replace("sum(price)", "2 * sum(price)")
    with polled(site, "dm.daily") as seen, polled(site, "dm.days") as through_view:
        for text in (lines, renamed, retyped, doubled):
            site.write("dm.daily", text)
            site.sync()
        # An edit that fails on one day changes no day, whether or not it has another shape.
        for text in (retyped, renamed):
            site.write("dm.daily", text.replace("key:", "checks: {is_large: total > 300}\nkey:"))
            with pytest.raises(DwhError, match=rf"(?s)dm\.daily: the old table stays.*{DAY[0]}: 1 row fails is_large"):
                site.sync()
        site.write("dm.daily", doubled)
        site.sync()
    assert seen == [
        [(revenue,) for revenue in REVENUE],
        [(revenue, 8) for revenue in REVENUE],
        [(revenue, "8") for revenue in REVENUE],
        [(2 * revenue, "8") for revenue in REVENUE],
    ]
    assert through_view == [[(1,)] * 5]
    assert site.rows("SELECT * FROM dq.results WHERE status <> 'passed'") == []
    assert site.rows(
        f"SELECT has_table_privilege('{reader}', 'dm.daily', 'SELECT'), has_table_privilege('{reader}', 'dm.last', 'SELECT'),"
        f" has_table_privilege('{reader}', 'dm.days', 'SELECT'), obj_description('dm.daily'::regclass), to_regclass('dm.mine') IS NOT NULL"
    ) == [(True, True, False, "For the board", True)]

    # Two branches draft the same number, and one of them is then reverted.
    for name in ("0002_note.sql", "0002_b_view.sql"):
        (migrations / name).write_text(f"CREATE VIEW dm.v{len(name)} AS SELECT 1 AS one")
        assert [migration.path.name for migration in site.migrate()] == [name]
    (migrations / "0002_note.sql").unlink()
    assert "0002_note.sql is applied here" in site.dwh("migrate").stdout
    assert "Nothing to draft" in site.dwh("migrate", "--draft", "nothing").stdout

    site.write("mart.copy", daily())
    site.source("UPDATE items SET price = price + 1 WHERE order_id = 20")
    site.sync()
    assert site.rows("SELECT max(total), max(revenue) FROM dm.daily, mart.copy") == [(2 * 1494, 1494)]
    (site.folder / "sql/mart/copy.sql").unlink()
    assert "run dwh drop mart.copy" in site.dwh("sync").stderr
    assert site.value("SELECT count(*) FROM mart.copy") == 5
    site.dwh("drop", "mart.copy")
    assert site.value("SELECT to_regclass('mart.copy')") is None
    assert site.dwh("sync").stderr == ""
    site.rows(f"DROP OWNED BY {reader}; DROP ROLE {reader}")


def test_a_view_that_cannot_survive_is_named_and_nothing_changes(loaded_shop):
    site, before = loaded_shop, table(loaded_shop)
    site.rows("CREATE VIEW dm.best AS SELECT max(revenue) FROM dm.daily")
    site.write("dm.daily", daily("total: numeric", "sum(price) AS total"))
    with pytest.raises(DwhError, match=r"old table stays, because the view dm\.best cannot be made again: .*revenue"):
        site.sync()
    assert (table(site), site.value("SELECT * FROM dm.best")) == (before, 1492)


@pytest.mark.parametrize(
    ("owner", "step"), [(rebuild, "replace_table"), (replacement, "_retire"), (Pipeline, "_write_results")]
)
def test_a_kill_at_any_step_leaves_the_old_table(loaded_shop, monkeypatch, owner, step):
    site, before, real = loaded_shop, table(loaded_shop), getattr(owner, step)
    site.write("dm.daily", daily("total: numeric", "sum(price) AS total"))

    def then_killed(*arguments):
        real(*arguments)
        arguments[1].execute("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)")

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, then_killed)
        with pytest.raises(DwhError):
            site.sync()
    assert table(site) == before
    assert site.rows("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'dwh%'") == []
    site.sync()
    assert site.rows("SELECT total FROM dm.daily ORDER BY day") == [(revenue,) for revenue in REVENUE]


def test_a_refused_shape_can_be_accepted_and_a_day_that_waits_keeps_its_rows(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = -1 WHERE order_id = 20")
    site.sync()
    site.write("dm.daily", daily("total: numeric", "sum(price) AS total", "checks: {is_large: total > 300}"))
    with pytest.raises(DwhError, match="the old table stays"):
        site.sync()
    accept_held(Project.open(), "dm.daily", [], "The first day was slow.")
    site.sync()
    assert site.rows("SELECT total FROM dm.daily ORDER BY day") == [(revenue,) for revenue in REVENUE]
    site.source("UPDATE items SET price = 0 WHERE order_id = 20")
    site.sync()
    assert site.value("SELECT total FROM dm.daily WHERE day = %s", DAY[4]) == 1492 - 403


@pytest.mark.parametrize(
    "making",
    [
        "DROP TABLE dm.daily; CREATE TABLE dm.daily AS SELECT current_date AS day",
        "ALTER TABLE dm.daily ADD CONSTRAINT is_sane CHECK (day > '2000-01-01')",
        "ALTER TABLE dm.daily ADD COLUMN deleted_ind boolean",
    ],
    ids=["another's table", "a constraint", "marked rows"],
)
def test_a_table_that_holds_more_than_a_sync_would_give_it_is_left_to_a_migration(loaded_shop, making):
    loaded_shop.rows(making)
    before = table(loaded_shop)
    loaded_shop.write("dm.daily", daily("total: numeric", "sum(price) AS total"))
    with pytest.raises(UsageError, match="Run dwh migrate --draft"):
        loaded_shop.sync()
    assert table(loaded_shop) == before
    assert "Run dwh migrate --draft" in loaded_shop.dwh("migrate", status=1).stderr


def test_an_extract_gains_a_column_but_not_at_the_cost_of_rows_that_its_source_has_lost(loaded_shop):
    site = loaded_shop
    site.source(
        "ALTER TABLE orders ADD COLUMN note text DEFAULT 'x'; CREATE TABLE saved AS TABLE orders; DELETE FROM orders WHERE id > 4"
    )
    text = (
        shop.TABLES["stg__orders"]
        .replace("quantity: text", "quantity: text, note: text")
        .replace("quantity FROM", "quantity, note FROM")
    )
    site.write("stg.orders", shop.table_file(text))
    with pytest.raises(DwhError, match=r"(?s)old table stays.*16 of the 20 published keys are gone"):
        site.sync()
    site.source("INSERT INTO orders SELECT * FROM saved WHERE id > 4")
    site.sync()
    assert site.rows("SELECT note, count(*) FROM stg.orders GROUP BY 1") == [("x", 20)]
    shop.assert_right(site)


def test_a_migration_may_put_a_view_on_a_table_that_only_a_sync_makes(site):
    shop.create(site).write("mart.copy", daily())
    (site.folder / "sql/migrations/greenplum/0002_view.sql").write_text(
        "CREATE VIEW dm.v AS SELECT revenue FROM mart.copy"
    )
    site.migrate()
    site.sync()
    assert site.value("SELECT sum(revenue) FROM dm.v") == sum(REVENUE)


def test_a_table_that_a_sync_made_gets_a_whole_migration_once_it_keeps_history(loaded_shop):
    site = loaded_shop
    site.write("mart.copy", daily())
    site.sync()
    site.write("mart.copy", daily(more="on_delete: keep_history"))
    site.dwh("migrate", "--draft", "history")
    assert (
        'CREATE TABLE IF NOT EXISTS "mart"."copy"'
        in (site.folder / "sql/migrations/greenplum/0002_history.sql").read_text()
    )
    site.migrate()
    assert site.value("SELECT count(*) FROM mart.copy") == 5
    with database(site.warehouse_dsn) as new_environment:
        site.dwh("migrate", DWH_GREENPLUM_DSN=new_environment)
    site.sync()
    (site.folder / "sql/mart/copy.sql").unlink()
    assert "Drop it by a migration" in site.dwh("drop", "mart.copy", status=2).stderr
    assert site.value("SELECT sum(revenue) FROM mart.copy WHERE valid_to IS NULL") == sum(REVENUE)


@pytest.mark.parametrize("edited", ["dim.orders", "ods.orders"])
def test_an_edit_that_would_close_many_versions_is_held_and_its_revert_closes_none(site, edited):
    history = "key: [id]\non_delete: keep_history\ncolumns: {id: integer, customer: text}\n*/ SELECT id, customer, quantity FROM ods.orders"
    shop.loaded(site, dim__orders=history.replace("customer: text", "customer: text, quantity: integer"))
    path = site.folder / "sql" / f"{edited.replace('.', '/')}.sql"
    good = path.read_text()
    bad = good.replace("customer, quantity FROM", "upper(customer) AS customer, quantity FROM")
    for text, held in ((bad, True), (bad, True), (good, False), (bad, True)):
        path.write_text(text)
        site.source("INSERT INTO orders SELECT max(id) + 1, max(placed_at), 'C', '1' FROM orders")
        site.sync()
        assert bool(site.days("held")) == held
        assert site.value("SELECT count(valid_to) FROM dim.orders") == 0
    accept_held(Project.open(), "dim.orders", [], "Names are in capitals now.")
    site.sync()
    site.source("UPDATE orders SET customer = 'new'")
    site.sync()
    assert site.rows("SELECT count(valid_to), count(*) FROM dim.orders") == [(20 + 24, 20 + 24 + 24)]


@pytest.mark.parametrize("has_id", [True, False])
def test_a_second_project_is_told_that_the_warehouse_is_taken(loaded_shop, tmp_path_factory, has_id):
    other = tmp_path_factory.mktemp("other")
    (other / "sql/migrations/greenplum").mkdir(parents=True)
    (other / "sql/migrations/greenplum/0001_tables.sql").write_text("SELECT 1")
    if has_id:
        (loaded_shop.folder / "sql/project.yaml").write_text("id: ours")
        loaded_shop.migrate()
        (other / "sql/migrations/greenplum/0001_tables.sql").unlink()
    for command in ("migrate", "sync"):
        assert "belongs to another project" in loaded_shop.dwh(command, status=2, DWH_PROJECT=str(other)).stderr


def test_an_index_that_cannot_survive_keeps_the_old_table(loaded_shop):
    site, before = loaded_shop, table(loaded_shop)
    site.rows("CREATE INDEX ON dm.daily (revenue)")
    site.write("dm.daily", daily("total: numeric", "sum(price) AS total"))
    with pytest.raises(DwhError, match=r"an index or a grant of dm\.daily cannot be made again"):
        site.sync()
    assert table(site) == before


def test_two_tables_under_one_view_and_an_edited_view_are_swapped_together(loaded_shop):
    site, view = loaded_shop, "/* materialized: view */ SELECT max({0}) AS {0} FROM dm.daily"
    site.write("dm.twin", daily())
    site.write("dm.best", view.format("revenue"))
    site.sync()
    site.rows(
        "CREATE VIEW dm.both AS SELECT day FROM dm.daily JOIN dm.twin USING (day); GRANT SELECT ON dm.best TO PUBLIC"
    )
    for name in ("dm.daily", "dm.twin"):
        site.write(name, daily("total: numeric", "sum(price) AS total"))
    site.write("dm.best", view.format("total"))
    site.sync("dm.daily", "dm.twin")
    assert site.rows("SELECT count(*), max(total) FROM dm.both, dm.best") == [(5, 1492)]
    site.sync()
    assert site.value("SELECT has_table_privilege('public', 'dm.best', 'SELECT')")


def test_a_new_column_neither_voids_an_acceptance_nor_releases_a_purge(site):
    shop.create(site, stg__orders="checks: {is_not_last: id <> '20'}").source(
        "INSERT INTO orders SELECT n, %s::date + n %% 3, 'c', '1' FROM generate_series(21, 60) AS n", DAY[4]
    )
    site.sync()
    accept_held(Project.open(), "stg.orders", [], "It is right.")
    site.sync()
    path = site.folder / "sql/stg/orders.sql"
    for column in ("note", "remark"):
        site.source(f"ALTER TABLE orders ADD COLUMN {column} text")
        path.write_text(
            path.read_text()
            .replace("columns: {", f"columns: {{{column}: text, ")
            .replace("SELECT ", f"SELECT {column}, ")
        )
        if column == "note":
            site.sync()
            assert not site.days("held")
            site.source("DELETE FROM orders WHERE id <= 12; DELETE FROM items WHERE order_id <= 12")
    with pytest.raises(DwhError, match=r"(?s)old table stays.*all its 4 rows are gone"):
        site.sync()
    assert site.value("SELECT count(note IS NULL) FROM stg.orders") == 60


def test_a_table_that_keeps_what_its_source_forgets_is_never_dropped_or_replaced(loaded_shop):
    site, text = (
        loaded_shop,
        "source: shop\nkey: [id]\npartition: placed_at\n{}\ncolumns: {{id: integer, placed_at: timestamptz{}}}\n*/ SELECT id, placed_at{} FROM kept",
    )
    site.source("CREATE TABLE kept AS TABLE orders")
    for keeps in ("", "source_keeps_days: 1"):
        site.write("stg.kept", shop.table_file(text.format(keeps, "", "")))
        site.sync()
    site.source("DELETE FROM kept WHERE id <= 8")
    site.write("stg.kept", shop.table_file(text.format("", ", customer: text", ", customer")))
    with pytest.raises(UsageError, match="Run dwh migrate --draft"):
        site.sync()
    site.write("stg.kept", shop.table_file(text.format("source_keeps_days: 1", ", customer: text", ", customer")))
    assert "DESTROYS" not in site.dwh("migrate", "--draft", "kept").stdout
    site.migrate()
    assert "0 removed" in site.dwh("plan").stdout
    site.sync()
    assert site.rows("SELECT count(*), count(customer) FROM stg.kept") == [(20, 12)]


def test_a_draft_does_not_take_the_name_of_a_reverted_migration(loaded_shop):
    site, good = loaded_shop, (loaded_shop.folder / "sql/ods/orders.sql").read_text()
    for kind in ("integer", "bigint"):
        site.write(
            "ods.orders",
            good.replace("columns: {", f"columns: {{one: {kind}, ").replace("SELECT ", "SELECT 1 AS one, "),
        )
        [path] = write_drafts(Project.open(), "add_one")
        site.migrate()
        site.sync()
        path.unlink()
    assert (path.name, site.value("SELECT pg_typeof(one)::text FROM ods.orders")) == ("0003_add_one.sql", "bigint")
