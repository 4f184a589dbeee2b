"""A value arrives as the source has it, and as the SELECT computes it."""

from datetime import datetime
from decimal import Decimal

import psycopg2
import pytest

from resources.errors import DwhError
from tests import shop
from tests.shop import DAY
from tests.site import run_sql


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


@pytest.mark.parametrize(
    ("locale", "amount"), [("ja_JP.UTF-8", 1234), ("de_DE.UTF-8", Decimal("-1234.56")), ("C", Decimal("0.5"))]
)
def test_money_is_worth_what_it_is_in_the_source(site, locale, amount):
    try:
        site.source(f"ALTER DATABASE {site.source('SELECT current_database()')[0][0]} SET lc_monetary = %s", locale)
    except psycopg2.DataError:
        pytest.skip(f"the server lacks the locale {locale}")
    site.source("CREATE TABLE things AS SELECT 1 AS id, %s::date AS day, (%s)::numeric::money AS value", DAY[0], amount)
    define(site, "value: money", {"things": ("numeric", "value::money::numeric AS value")})
    site.sync()
    assert site.value("SELECT value FROM ods.things") == amount
    assert site.value("SELECT value = value::money::text FROM stg.things")


@pytest.mark.parametrize(
    ("type_name", "declared", "parent", "child"),
    [("citext", "text", "North", "north"), ("numeric", "numeric", "1.0", "1.00")],
)
def test_keys_are_equal_when_their_source_says_so(site, type_name, declared, parent, child):
    site.source(
        f"CREATE EXTENSION citext; CREATE TABLE regions (code {type_name}); CREATE TABLE shops (id integer, region {type_name});"
        "INSERT INTO regions VALUES (%s); INSERT INTO shops VALUES (1, %s)",
        parent,
        child,
    )
    regions = f"source: shop\nkey: [code]\ncolumns: {{code: {declared}}}\n*/ SELECT code FROM regions"
    shops = f"source: shop\nkey: [id]\ncolumns: {{id: integer, region: {{type: {declared}, references: stg.regions}}}}\n*/ SELECT id, region FROM shops"
    site.define(stg__regions=shop.table_file(regions), stg__shops=shop.table_file(shops))
    site.sync()
    assert site.rows("SELECT region FROM stg.shops") == [(child,)]
    assert not site.run(audit=True)["stg.shops"].results
    site.source("INSERT INTO shops VALUES (2, '7')")
    [failure] = site.sync()["stg.shops"].failures
    assert "1 row fails no_orphans: region is not in stg.regions (id 2)" in failure


def test_a_bad_byte_in_a_source_without_an_encoding_is_named_with_its_row(site, server_dsn, monkeypatch):
    run_sql(server_dsn, "CREATE DATABASE unencoded TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    dsn = psycopg2.extensions.make_dsn(server_dsn, dbname="unencoded")
    run_sql(dsn, "CREATE TABLE things (id integer, day date, value text)")
    run_sql(
        dsn,
        f"INSERT INTO things VALUES (6, '{DAY[0]}', E'caf\\303\\251'), (7, '{DAY[0]}', convert_from('caf\\351', 'SQL_ASCII'))",
    )
    monkeypatch.setenv("DWH_SHOP_DSN", dsn)
    define(site, "value: text", {})
    with pytest.raises(DwhError, match="row with id 7, the column value has a byte that is not UTF-8"):
        site.sync()
