"""A value arrives as the source has it, and as the SELECT computes it."""

from datetime import datetime

import pytest

from resources.errors import DwhError
from tests import shop
from tests.shop import DAY


def define(site, columns, selects):
    """An extract of the source's `things`, and for each name a table of `id`, `day` and `value`."""
    extract = f"source: shop\nkey: [id]\npartition: day\ncolumns: {{id: integer, day: date, {columns}}}\n*/ SELECT id, day, value FROM things"
    tables = {
        f"ods__{name}": f"key: [id]\npartition: day\ncolumns: {{id: integer, day: date, value: {type_name}}}\n*/ SELECT id, day, {select} FROM stg.things"
        for name, (type_name, select) in selects.items()
    }
    site.define(**{name: shop.table_file(text) for name, text in {"stg__things": extract, **tables}.items()})


def test_a_bad_value_changes_no_value_of_another_day(site):
    site.source("CREATE TABLE things (id integer, day date, value text)")
    site.source("INSERT INTO things VALUES (1, %s, '2025-03-03 10:30'), (2, %s, 'soon')", DAY[0], DAY[1])
    selects = {
        "midnight": ("timestamp", "value::date AS value"),
        "spelled": ("text", "value::date AS value"),
        "rounded": ("integer", "CASE id WHEN '1' THEN 1.5 ELSE 1e20 END AS value"),
    }
    define(site, "value: text", selects)
    site.sync()
    assert [site.rows(f"SELECT value FROM ods.{name}") for name in selects] == [
        [(datetime(2025, 3, 3),)],
        [("2025-03-03",)],
        [(2,)],
    ]
    assert site.days("held") == {(f"ods.{name}", DAY[1]) for name in selects}


def test_a_cast_that_the_select_goes_on_to_use_is_not_taken_out_of_it(site):
    site.source("CREATE TABLE things (id integer, day date, value text)")
    site.source("INSERT INTO things VALUES (1, %s, '9'), (2, %s, '10'), (3, %s, 'ten')", DAY[0], DAY[0], DAY[1])
    define(site, "value: text", {})
    select = "SELECT DISTINCT ON (day) day, value::integer AS most FROM stg.things ORDER BY day, 2 DESC"
    site.define(
        ods__most=shop.table_file(f"key: [day]\npartition: day\ncolumns: {{day: date, most: integer}}\n*/ {select}")
    )
    with pytest.raises(DwhError, match=r"ods\.most: .*invalid input syntax for (type )?integer: \*\*\*"):
        site.sync()
    assert site.rows("SELECT * FROM ods.most") == []


@pytest.mark.parametrize(("before", "after"), [("-0", "0"), ("0.1", "0.10000000000000002")])
def test_the_least_change_of_a_float_arrives(site, before, after):
    site.source("CREATE TABLE things AS SELECT 1 AS id, %s::date AS day, %s::float8 AS value", DAY[0], before)
    define(site, "value: double precision", {"things": ("double precision", "value")})
    site.define(
        dm__things=shop.table_file(
            "key: [id]\ncolumns: {id: integer, value: float8}\n*/ SELECT id, value FROM ods.things"
        )
    )
    site.sync()
    site.source("UPDATE things SET value = %s::float8", after)
    site.sync()
    bits = "SELECT encode(float8send(value), 'hex') FROM {}"
    assert site.rows(bits.format("dm.things")) == site.source(bits.format("things"))
