"""A migration may not change what no sync can rebuild, and what it does to the rest is repaired."""

from contextlib import closing

import psycopg2
import pytest

from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project
from resources.errors import DwhError, UsageError
from resources.postgres import sql_file
from tests import shop
from tests.projects.conftest import everything


def migrate(site, text, allow_data_loss=False):
    folder = site.folder / "sql/migrations/greenplum"
    path = folder / f"{len(list(folder.iterdir())) + 1:04}_by_hand.sql"
    path.write_text(text)
    try:
        list(migrate_project(Project.open(), allow_data_loss))
    except DwhError:
        path.unlink()
        raise


def test_a_migration_that_changes_what_cannot_be_rebuilt_is_refused(keeper):
    before = everything(keeper)
    versions = "changes or deletes {} of the 21 versions in ods.history"
    for statements, said in [
        ("UPDATE ods.history SET customer = NULL", versions.format(21)),
        ("UPDATE ods.history SET valid_from = now() WHERE valid_to IS NOT NULL", versions.format(2)),
        ("ALTER TABLE ods.history ALTER customer TYPE text USING NULL", versions.format(21)),
        ("ALTER TABLE ods.history ALTER quantity TYPE bigint USING quantity / 100", versions.format(21)),
        ("ALTER TABLE ods.history RENAME TO old; UPDATE ods.old SET quantity = 9 WHERE id = 5", versions.format(1)),
        ("DELETE FROM ods.history WHERE id = 5; INSERT INTO ods.history (id) VALUES (5)", versions.format(1)),
        ("TRUNCATE ods.history; INSERT INTO ods.history (id) SELECT generate_series(1, 21)", versions.format(21)),
        ("UPDATE ods.history SET customer = CASE id WHEN 5 THEN 'c1' ELSE 'c0' END WHERE id IN (5, 6)", versions.format(2)),
        ("CREATE VIEW v AS TABLE ods.items; UPDATE v SET price = 0", "2 of the 2 rows marked as deleted in ods.items"),
        ("UPDATE ods.items SET deleted_ind = false", "2 of the 2 rows marked as deleted in ods.items"),
        ("UPDATE dim.customers SET sk = sk + 100 WHERE NOT deleted_ind", "5 of the 6 surrogate keys in dim.customers"),
        ("UPDATE stg.rates SET rate = '0'", "2 of the 2 rows from files in stg.rates"),
        ('UPDATE meta."stg.rates" SET rate = NULL', "2 of the 2 rows from files in meta.stg.rates"),
        ('DROP TABLE meta."stg.rates"', "drops the table meta.stg.rates"),
        ("DELETE FROM dq.acceptances", "1 of the 1 rows in dq.acceptances"),
        ("UPDATE public.targets SET amount = 0", "1 of the 1 rows in public.targets"),
    ]:  # fmt: skip
        with pytest.raises(UsageError, match=f"{said}.*--allow-data-loss"):
            migrate(keeper, statements)
    assert everything(keeper) == before
    assert keeper.due() == set()


def test_a_migration_that_keeps_those_values_needs_no_consent(keeper):
    versions = "SELECT id, {}, quantity::integer, valid_from, valid_to FROM ods.history WHERE id <= 20 ORDER BY 1, 4"
    before = keeper.rows(versions.format("customer"))
    for statements in [
        "UPDATE ods.history SET customer = customer; SET TimeZone = 'Asia/Tokyo'",
        "ALTER TABLE ods.history ADD note text; UPDATE ods.history SET note = 'old'",
        "ALTER TABLE ods.history RENAME customer TO buyer; ALTER TABLE ods.history ALTER quantity TYPE numeric(14,2)",
        "INSERT INTO ods.history (id, valid_to) VALUES (99, now())",
        "CREATE TEMP TABLE t AS TABLE ods.history; TRUNCATE ods.history; INSERT INTO ods.history TABLE t",
        "UPDATE dim.customers SET orders = 0 WHERE NOT deleted_ind",
    ]:
        migrate(keeper, statements)
    assert keeper.rows(versions.format("buyer")) == before


def test_a_new_environment_needs_no_consent_for_rows_that_its_migrations_wrote(site):
    folder = site.folder / "sql/migrations/greenplum"
    folder.mkdir(parents=True)
    (folder / "0001_seed.sql").write_text("CREATE TABLE public.targets AS SELECT 1 AS id, 1 AS amount")
    migrate(site, "UPDATE public.targets SET amount = 2")
    assert site.value("SELECT amount FROM public.targets") == 2


def test_the_next_sync_repairs_what_a_migration_changed(keeper):
    for statements in [
        "ALTER TABLE dm.daily ALTER revenue TYPE numeric USING revenue / 100",
        "ALTER TABLE stg.items ALTER price TYPE text USING '1'",
        "UPDATE ods.items SET price = 0, day = day + 1 WHERE NOT deleted_ind",
    ]:
        migrate(keeper, statements)
        keeper.sync()
        shop.assert_right(keeper)
    assert not any(outcome.results for outcome in keeper.run(audit=True).values())


def test_a_change_that_was_allowed_reaches_the_dependants(keeper):
    migrate(keeper, "DELETE FROM ods.history WHERE valid_to IS NOT NULL", allow_data_loss=True)
    keeper.sync()
    assert keeper.value("SELECT sum(versions) FROM dm.versions") == 19


def test_the_next_sync_repairs_a_copy_that_a_clickhouse_migration_changed(loaded_shop):
    copy = "engine: clickhouse\ncopy_of: dm.daily\nkey: [day]\ncolumns:\n  day: Date\n  revenue: Decimal(12, 2)\n*/"
    loaded_shop.write("ads.daily", shop.table_file(copy))
    (folder := loaded_shop.folder / "sql/migrations/clickhouse").mkdir()
    (folder / "0001_first.sql").write_text("CREATE DATABASE IF NOT EXISTS ads")
    loaded_shop.migrate()
    loaded_shop.sync()
    (folder / "0002_by_hand.sql").write_text("ALTER TABLE ads.daily_rep UPDATE revenue = 0 WHERE 1")
    list(migrate_project(Project.open(), allow_data_loss=True))
    loaded_shop.sync()
    with Project.open().engines.clickhouse.session() as clickhouse:
        copied = clickhouse.value("SELECT sum(revenue) FROM ads.daily_dist")
    assert [(copied,)] == loaded_shop.source("SELECT sum(price) FROM items")


def test_a_migration_gives_way_to_a_long_reader_and_names_it(loaded_shop, monkeypatch):
    monkeypatch.setattr(sql_file, "LOCK_WAIT_SECONDS", 1)
    with (
        closing(psycopg2.connect(loaded_shop.warehouse_dsn, application_name="dashboard")) as reader,
        closing(psycopg2.connect(loaded_shop.warehouse_dsn, application_name="bystander")) as other,
    ):
        reader.cursor().execute("SET idle_in_transaction_session_timeout = '30s'; SELECT 'secret' FROM dm.daily")
        other.cursor().execute("SELECT 1 FROM ods.items")
        said = rf"changed nothing.*dm\.daily.*process {reader.get_backend_pid()} .*dashboard"
        with pytest.raises(DwhError, match=said) as refusal:
            migrate(loaded_shop, "ALTER TABLE dm.daily ADD note text")
    assert "secret" not in str(refusal.value)
    assert "bystander" not in str(refusal.value)
    migrate(loaded_shop, "ALTER TABLE dm.daily ADD note text")


def test_a_view_that_is_in_the_way_is_named(loaded_shop):
    loaded_shop.rows("CREATE VIEW public.board AS SELECT revenue FROM dm.daily")
    for statement in ("ALTER revenue TYPE text", "DROP revenue"):
        with pytest.raises(DwhError, match=r"view (public\.)?board depends on.*create it again"):
            migrate(loaded_shop, f"ALTER TABLE dm.daily {statement}")


def test_a_copy_that_has_taken_a_tables_place_is_guarded_in_the_next_migration(keeper):
    swap = "CREATE TABLE ods.copy AS TABLE ods.history; DROP TABLE ods.history; ALTER TABLE ods.copy RENAME TO history"
    (keeper.folder / "sql/migrations/greenplum/0002_swap.sql").write_text(swap)
    with pytest.raises(UsageError, match=r"0003_by_hand.*21 of the 21 versions"):
        migrate(keeper, "UPDATE ods.history SET customer = NULL", allow_data_loss=True)


def test_an_extract_is_guarded_if_its_source_forgets_old_rows(site):
    shop.loaded(site, stg__orders="source_keeps_days: 30")
    with pytest.raises(UsageError, match=r"40 of the 40 rows in stg\.items"):
        migrate(site, "UPDATE stg.items SET price = NULL")
