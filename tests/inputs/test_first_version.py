"""With `first_valid_from`, a fact that is older than the history still finds its version."""

import pytest

from resources.errors import UsageError

BUYERS = """
        key: [id]
        on_delete: keep_history
        surrogate_key: sk
        columns: {sk: integer, id: integer, customer: text}
        */ SELECT id, customer FROM ods.orders"""
AS_IT_WAS = """
        key: [id]
        columns: {id: integer, customer: text}
        */ SELECT b.id, b.customer FROM stg.orders AS o JOIN dim.buyers AS b ON b.id::text = o.id::text
            AND o.src_created_at_ts >= b.valid_from AND (o.src_created_at_ts < b.valid_to OR b.valid_to IS NULL)"""
PLACE = "INSERT INTO orders VALUES (%s, '2025-03-04', %s, '1')"


@pytest.mark.parametrize(("beginning", "from_the_start"), [("-infinity", True), ("1900-01-01", False)])
def test_each_keys_first_version_is_valid_from_the_beginning(site, add, beginning, from_the_start):
    backdated = f"first_valid_from: {beginning}{BUYERS}"
    first = dict(site.source("SELECT id, customer FROM orders")) | {21: "first", 22: "late"}
    site.source(PLACE, 21, "first")
    add(dim__buyers=backdated if from_the_start else BUYERS, dm__sales=AS_IT_WAS)
    site.sync()
    site.source("UPDATE orders SET customer = 'renamed' WHERE id = 1; DELETE FROM orders WHERE id = 21")
    site.sync()
    assert site.value("SELECT count(*) FROM dm.sales") == (20 if from_the_start else 0)
    add(dim__buyers=backdated)
    site.sync()
    site.source(f"{PLACE}; {PLACE}", 21, "returned", 22, "late")
    site.sync()
    assert dict(site.rows("SELECT id, customer FROM dm.sales")) == first
    later = site.rows("SELECT customer FROM dim.buyers WHERE valid_from <> %s ORDER BY 1", beginning)
    assert later == [("renamed",), ("returned",)]
    assert not any(one.results for one in site.run("dim.buyers+", audit=True).values())


@pytest.mark.parametrize("header", ["first_valid_from: 2999-01-01" + BUYERS, "first_valid_from: -infinity" + AS_IT_WAS])
def test_it_needs_a_history_and_a_day_in_the_past(add, header):
    with pytest.raises(UsageError, match=r"first_valid_from(: write -infinity, or a day in the past| needs on_delete)"):
        add(dim__buyers=header)
