from pathlib import Path

import pytest

from dwh_assets.authoring.scaffold import Scaffold, Wishes
from dwh_assets.project import Project
from dwh_assets.upkeep.next_migration import write_drafts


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
        follows: {ods.items: [product]}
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
