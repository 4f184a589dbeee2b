from decimal import Decimal

import pytest

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.project import Project
from dwh_assets.upkeep.scripts import Script, ScriptHeader, read_script, run_script
from resources.errors import DwhError, UsageError

HEADER = "/*\nauthor: data team\ndate: 2025-03-11\nticket: DWH-1\npurpose: 100% of product 1 was a gift.\n*/\n"


def write(site, text, name="2025-03-11_fix.sql", **options):
    path = site.folder / "sql/manual" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, **options)
    return path


def run(path):
    project = Project.open()
    return run_script(project, read_script(path, project.catalog.folder))


def test_a_script_runs_once_is_recorded_and_makes_the_dependants_due(shop):
    text = HEADER + "UPDATE ods.items SET price = 0 WHERE product LIKE '%1';\nDELETE FROM ods.items WHERE line = 2;"
    path = write(shop, text, encoding="utf-8-sig", newline="\r\n")
    assert shop.due() == set()
    assert "Now due: dm.revenue." in shop.dwh("run-script", path.relative_to(shop.folder)).stdout
    assert shop.rows("SELECT name, ticket, touched FROM meta.scripts") == [(path.name, "DWH-1", ["ods.items"])]
    assert shop.value("SELECT sum(row_count) FROM meta.days WHERE table_name = 'ods.items'") == 24
    assert shop.due() == {"dm.revenue"}
    shop.sync()
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == [
        ("product 1", 0),
        ("product 3", 78 + 12 * Decimal("0.75")),
    ]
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
