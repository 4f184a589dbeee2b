from tests import shop


def test_migrate_tells_of_a_clickhouse_table_that_no_migration_makes(site):
    shop.create(site)
    site.write("stg.clicks", shop.table_file("engine: clickhouse\nfeed: clicks\nkeep_days: 7\n*/"))
    assert "in ClickHouse the table stg.clicks_rep is missing" in site.dwh("migrate", status=1).stderr
    site.dwh("migrate", "--draft", "copy")
    site.dwh("migrate")
    assert site.dwh("migrate").stdout == "No migration is pending.\n"


def test_migrate_makes_the_folder_of_each_feed_in_the_home_only(site):
    site.write("stg.days", shop.table_file("feed: days\nsnapshot: true\nkey: [id]\ncolumns: {id: text}\n*/"))
    site.write("stg.clicks", shop.table_file("engine: clickhouse\nfeed: clicks\nkeep_days: 7\n*/"))
    site.dwh("migrate", "--draft", "feeds")
    site.dwh("migrate", DWH_LANDING_DIR=str(site.folder / "share"))
    assert not (site.folder / "share").exists()
    site.dwh("migrate")
    assert sorted(path.name for path in (site.folder / ".dwh/landing").iterdir()) == ["clicks", "days"]
