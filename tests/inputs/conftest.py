import pytest

from tests import shop


@pytest.fixture
def add(loaded_shop):
    """Adds tables to the loaded shop, each given as its header's lines, `*/` and its SELECT."""
    return lambda **tables: loaded_shop.define(**{name: shop.table_file(text) for name, text in tables.items()})


@pytest.fixture
def site(loaded_shop):
    return loaded_shop
