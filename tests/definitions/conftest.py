import pytest

from tests.definitions.shop import opened


@pytest.fixture
def shop(site):
    with opened(site) as shop:
        yield shop


@pytest.fixture
def loaded(shop):
    assert shop.follow().success
    return shop
