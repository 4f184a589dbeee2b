from tests import shop


def test_migrate_tells_of_a_clickhouse_table_that_no_migration_makes(site):
    shop.create(site)
    site.write(
        "ads.daily", shop.table_file("engine: clickhouse\ncopy_of: dm.daily\nkey: [day]\ncolumns: {day: Date}\n*/")
    )
    assert "in ClickHouse the table ads.daily_rep is missing" in site.dwh("migrate").stdout
    site.dwh("migrate", "--draft", "copy")
    site.dwh("migrate")
    assert site.dwh("migrate").stdout == "The schema is up to date.\n"
