from pathlib import Path

import pytest

from dwh_assets.authoring.scaffold import Scaffold, Wishes
from dwh_assets.project import Project
from dwh_assets.upkeep.next_migration import write_drafts
from tests import shop as plain_shop
from tests.feeds.conftest import Feeds


@pytest.fixture
def shop_source(site):
    site.source(Path(__file__).with_name("shop.sql").read_text())
    return site


@pytest.fixture
def scaffold(site):
    (site.folder / "sql").mkdir(exist_ok=True)

    def write(source="shop", **wishes):
        job = Scaffold(Project.open(), Wishes(source, **wishes))
        job.write()
        return job

    return write


@pytest.fixture
def draft():
    """Writes the next migration, and returns its text."""
    return lambda: "".join(path.read_text() for path in write_drafts(Project.open(), "next"))


@pytest.fixture
def shop(shop_source, scaffold, draft):
    """Scaffolded and loaded, with a mart."""
    scaffold(days=[("orders", "placed_at")])
    shop_source.write(
        "dm.revenue",
        """\
        /*
        description: Revenue per product.
        key: [product]
        columns:
          product: text
          revenue: numeric(12,2)
        */
        SELECT product, sum(price) AS revenue FROM ods.items GROUP BY product
        """,
    )
    draft()
    shop_source.migrate()
    shop_source.sync()
    return shop_source


KEPT = {
    "ods__history": """
        key: [id]
        on_delete: keep_history
        columns: {id: integer, customer: text, quantity: integer}
        */ SELECT id, customer, quantity FROM stg.orders""",
    "dm__versions": """
        key: [id]
        columns: {id: integer, versions: bigint}
        */ SELECT id, count(*) AS versions FROM ods.history GROUP BY id""",
    "dim__customers": """
        key: [customer]
        surrogate_key: sk
        columns: {sk: bigint, customer: text, orders: bigint}
        */ SELECT customer, count(*) AS orders FROM stg.orders GROUP BY customer""",
    "stg__rates": """
        feed: rates
        snapshot: true
        key: [code]
        columns: {code: text, rate: numeric}
        */""",
}


@pytest.fixture(scope="session")
def _keeper_once(tmp_path_factory, new_site):
    with new_site(tmp_path_factory.mktemp("keeper")) as (site, patch):
        rates = Feeds(site).drop("rates.csv", "code,rate\nEUR,1.1\nGBP,1.3\n", feed="rates")
        plain_shop.create(site, **KEPT).source("UPDATE orders SET customer = 'gone' WHERE id = 2")
        site.sync()
        rates.unlink()
        site.source("UPDATE orders SET quantity = '2' WHERE id = 1")
        site.source("DELETE FROM items WHERE order_id = 2; DELETE FROM orders WHERE id = 2")
        site.sync()
        site.rows("CREATE TABLE public.targets AS SELECT 1 AS id, 100 AS amount")
        site.rows("INSERT INTO dq.acceptances VALUES ('stg.orders', '2025-03-03', 'steady_volume', '', 'A sale', 'me')")
        patch.undo()
        yield site


@pytest.fixture
def keeper(tmp_path, new_site, _keeper_once):
    """The plain shop with each kind of data that no sync can rebuild. Order 1 has changed, and order 2 is deleted."""
    with new_site(tmp_path, like=_keeper_once) as (site, _):
        yield site


def everything(site):
    tables = ("ods.history", "ods.orders", "ods.items", "dim.customers", "stg.rates", 'meta."stg.rates"', "targets")
    return [site.rows(f"SELECT t::text FROM {table} AS t ORDER BY 1") for table in tables]
