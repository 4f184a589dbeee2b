import os
import stat
import subprocess

import pytest

from dwh_assets.authoring.init import create_project
from resources.errors import UsageError

TABLES = {
    "customers": "id, name, city, referred_by",
    "orders": "id, customer_id, placed_at, status::text",
    "items": "order_id, line, product, price",
}


def assert_equal_to_source(site):
    for table, columns in TABLES.items():
        loaded = site.rows(f"SELECT {columns} FROM ods.{table} WHERE NOT deleted_ind ORDER BY 1, 2")
        assert loaded == site.source(f"SELECT {columns} FROM {table} ORDER BY 1, 2")


def test_a_shop_goes_from_init_to_a_right_warehouse_without_python(shop_source):
    site = shop_source
    site.dwh("init", ".")
    assert "2 of 2 tests pass" in site.dwh("test").stdout
    site.dwh("scaffold", "shop", "--day", "orders=placed_at")
    assert "0001_shop.sql" in site.dwh("migrate", "--draft", "shop").stdout
    site.dwh("migrate")
    site.dwh("sync")
    assert_equal_to_source(site)
    assert site.rows("SELECT product, sales FROM sample.product_totals ORDER BY 1") == [("coffee", 1), ("tea", 2)]

    site.source("""
        UPDATE customers SET city = NULL WHERE id = 2;
        UPDATE orders SET status = 'sent back', placed_at = placed_at + interval '3 days' WHERE id = 1;
        UPDATE items SET price = price + 1 WHERE order_id = 5;
        DELETE FROM orders WHERE id = 2;
        DELETE FROM items WHERE order_id = 3 AND line = 1;
        INSERT INTO orders VALUES (13, 3, '2025-03-20 10:00Z', 'paid');
        INSERT INTO items VALUES (13, 1, '', 0);
    """)
    site.dwh("sync")
    assert_equal_to_source(site)
    assert site.value("SELECT count(*) FROM ods.items WHERE deleted_ind") == 4
    assert site.rows("SELECT DISTINCT src_date::text FROM ods.items WHERE order_id = 1") == [("2025-03-06",)]
    assert not list(site.folder.rglob("*.py"))


def test_settings_stay_private_and_out_of_version_control(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    create_project(tmp_path, example=False)
    (tmp_path / ".env.prod").touch()
    (tmp_path / "mine").touch()
    git = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}, "check": True, "capture_output": True, "text": True}
    subprocess.run(["git", "init"], **git)
    listed = subprocess.run(["git", "status", "--porcelain"], **git).stdout.split()[1::2]
    assert listed == [".env.example", ".gitignore", "sql/", "tests/", "workspace.yaml"]
    assert stat.S_IMODE((tmp_path / ".env.dev").stat().st_mode) == 0o600


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".env.dev").write_text("mine")
    with pytest.raises(UsageError, match=r"already has \.env\.dev"):
        create_project(tmp_path, example=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {".env.dev": "mine"}
