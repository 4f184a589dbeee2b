import pytest

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.project import Project
from dwh_assets.upkeep.scripts import Script, ScriptHeader, read_script, run_script
from resources.errors import DwhError, UsageError
from tests import shop as plain_shop
from tests.projects.conftest import everything

HEADER = "/*\nauthor: data team\ndate: 2025-03-11\nticket: DWH-1\npurpose: 100% of product 1 was a gift.\n*/\n"


def write(site, text, name="2025-03-11_fix.sql", **options):
    path = site.folder / "sql/manual" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, **options)
    return path


def run(path):
    project = Project.open()
    return run_script(project, read_script(path, project.catalog.folder))


def test_a_script_runs_once_is_recorded_and_has_its_tables_rebuilt(shop):
    text = HEADER + "UPDATE ods.items SET price = 0 WHERE product LIKE '%1';\nDELETE FROM ods.items WHERE line = 2;"
    path = write(shop, text, encoding="utf-8-sig", newline="\r\n")
    assert shop.due() == set()
    assert "rebuilds ods.items" in shop.dwh("run-script", path.relative_to(shop.folder)).stdout
    assert shop.rows("SELECT name, ticket, touched FROM meta.scripts") == [(path.name, "DWH-1", ["ods.items"])]
    assert shop.rows("SELECT count(*), min(price) FROM ods.items") == [(24, 0)]
    assert set(shop.sync()) == {"ods.items", "dm.revenue"}
    assert shop.value("SELECT sum(row_count) FROM meta.days WHERE table_name = 'ods.items'") == 36
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == shop.source(
        "SELECT product, sum(price) FROM items GROUP BY 1 ORDER BY 1"
    )
    for again in (write(shop, text + " -- edited"), write(shop, text, "renamed.sql")):
        with pytest.raises(UsageError, match="has already run in this warehouse"):
            run(again)


def test_a_write_through_a_view_or_a_truncate_counts_and_a_read_does_not(shop):
    statements = """
        CREATE TEMP VIEW v AS SELECT * FROM ods.customers;
        UPDATE v SET city = (SELECT min(product) FROM ods.items);
        TRUNCATE dm.revenue;
    """
    assert run(write(shop, HEADER + statements)) == ["dm.revenue", "ods.customers"]


def test_a_script_that_fails_commits_or_alters_a_table_changes_nothing(shop):
    for ending, cause in [
        ("SELECT 1 / 0", "division by zero"),
        ("COMMIT; SELECT 1 / 0", "take out its BEGIN, COMMIT"),
        ("ALTER TABLE ods.items DROP COLUMN price", "alters the table ods.items"),
    ]:
        with pytest.raises(DwhError, match=cause):
            run(write(shop, f"{HEADER}DELETE FROM ods.items; {ending}"))
        assert shop.rows("SELECT count(price), (SELECT count(*) FROM meta.scripts) FROM ods.items") == [(36, 0)]


def test_a_script_whose_result_fails_a_check_is_undone(loaded_shop):
    site = loaded_shop
    for statement, cause in [
        (
            "UPDATE ods.items SET price = -1 WHERE order_id = 3",
            "ods.items, 2025-03-03: 2 rows fail price_is_not_negative",
        ),
        ("UPDATE stg.items SET order_id = '99' WHERE order_id = '3'", "stg.items, 2025-03-03: 2 rows fail no_orphans"),
        ("UPDATE stg.orders SET customer = ' ' WHERE id = '3'", "1 row fails required_values: customer is blank"),
    ]:
        with pytest.raises(DwhError, match=cause):
            run(write(site, HEADER + statement))
    assert site.value("SELECT count(*) FROM meta.scripts") == 0
    assert not any(outcome.results for outcome in site.run(audit=True).values())


def test_a_fault_that_was_there_before_stops_only_a_script_that_adds_to_it(loaded_shop):
    site = loaded_shop
    site.rows("UPDATE ods.items SET price = -1 WHERE order_id = 3")
    with pytest.raises(DwhError, match="4 rows fail price_is_not_negative"):
        run(write(site, HEADER + "UPDATE ods.items SET price = -1 WHERE order_id = 2"))
    assert run(write(site, HEADER + "UPDATE ods.items SET price = price + 1 WHERE line = 1")) == ["ods.items"]
    assert site.rows("SELECT price FROM ods.items WHERE order_id IN (2, 3) ORDER BY order_id, line") == [
        (22,),
        (22,),
        (0,),
        (-1,),
    ]


def test_a_script_may_not_mend_one_row_and_spoil_another(site):
    rule = 'has_a_price: "SELECT order_id, line, day FROM ods.items WHERE price = 0", '
    plain_shop.loaded(site)
    text = plain_shop.table_file(plain_shop.TABLES["ods__items"])
    site.write("ods.items", text.replace("checks: {", "checks: {" + rule))
    for price, check in ((-1, "price_is_not_negative"), (0, "has_a_price")):
        site.rows("UPDATE ods.items SET price = CASE WHEN (order_id, line) = (3, 1) THEN %s ELSE 5 END", price)
        swap = f"UPDATE ods.items SET price = CASE line WHEN 1 THEN 5 ELSE {price} END WHERE order_id = 3"
        with pytest.raises(DwhError, match=rf"1 row fails {check} \(order_id 3, line 2\)"):
            run(write(site, HEADER + swap))
        assert site.rows("SELECT price FROM ods.items WHERE order_id = 3 ORDER BY line") == [(price,), (5,)]


def test_a_script_needs_consent_to_destroy_what_cannot_be_rebuilt(keeper):
    before = everything(keeper)
    for statement, said in [
        ("DELETE FROM ods.history WHERE valid_to IS NOT NULL", "2 of the 21 versions in ods.history"),
        ("UPDATE ods.history SET customer = ''", "21 of the 21 versions in ods.history"),
        ("DELETE FROM ods.items", "2 of the 2 rows marked as deleted in ods.items"),
        ("UPDATE ods.orders SET quantity = 7", "1 of the 1 rows marked as deleted in ods.orders"),
        ("DELETE FROM dim.customers WHERE customer = 'c1'", "1 of the 6 surrogate keys in dim.customers"),
        ('TRUNCATE meta."stg.rates"', "2 of the 2 rows from files"),
        ("DROP TABLE public.targets", "drops the table public.targets"),
    ]:
        with pytest.raises(UsageError, match=f"{said}.*--allow-data-loss"):
            run(write(keeper, HEADER + statement))
    assert (everything(keeper), keeper.due()) == (before, set())

    path = write(keeper, HEADER + "DELETE FROM ods.history WHERE valid_to IS NOT NULL")
    keeper.dwh("run-script", path, "--allow-data-loss")
    keeper.sync()
    assert keeper.value("SELECT sum(versions) FROM dm.versions") == 19


def test_an_erased_name_stays_erased_and_live_rows_come_back(keeper):
    statements = """
        UPDATE ods.orders SET customer = '' WHERE id = 2 AND deleted_ind;
        DELETE FROM ods.items WHERE NOT deleted_ind; TRUNCATE stg.items, dm.daily
    """
    run(write(keeper, HEADER + statements))
    keeper.sync()
    plain_shop.assert_right(keeper)
    assert keeper.rows("SELECT customer FROM ods.orders WHERE deleted_ind") == [("",)]


def test_every_kind_of_table_can_be_written_by_a_script(airline):
    names = sorted(table.name for table in Project.open().catalog.of_kind(WarehouseTable))
    header = ScriptHeader(author="data team", date="2025-03-11", ticket="DWH-2", purpose="None.")
    script = Script("all.sql", header, ";".join(f"DELETE FROM {name} WHERE false" for name in names), "")
    assert run_script(Project.open(), script) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT 1", "starts with a YAML header"),
        (HEADER, "no statement"),
        (HEADER.replace("ticket: DWH-1\n", "") + "SELECT 1", "the header needs ticket"),
        (HEADER.replace("data team", "") + "SELECT 1", "author: "),
        (HEADER.replace("2025-03-11", "yesterday") + "SELECT 1", "date: "),
    ],
)
def test_a_script_needs_its_header(tmp_path, text, cause):
    (tmp_path / "manual").mkdir()
    (tmp_path / "manual/fix.sql").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_script(tmp_path / "manual/fix.sql", tmp_path)


def test_a_script_must_be_in_the_project(tmp_path):
    (tmp_path / "fix.sql").write_text(HEADER + "SELECT 1")
    with pytest.raises(UsageError, match="is not in the project's sql/manual/"):
        read_script(tmp_path / "manual/../fix.sql", tmp_path)
