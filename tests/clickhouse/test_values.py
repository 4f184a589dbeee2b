"""A value reaches a column of any ClickHouse type exactly, or is counted as a misfit of that column."""

from functools import partial
from itertools import combinations

import pytest

from resources.clickhouse.values import is_widening
from resources.postgres.outgoing import Outgoing
from resources.sql import NO_DAY, literal
from tests.clickhouse.destinations import clickhouse

NULL = None
# The warehouse's type, ClickHouse's, the values that fit with what ClickHouse then prints, and those that do not fit.
CASES = [
    ("date", "Date", {"1970-01-01": "1970-01-01", "2149-06-06": "2149-06-06"}, ["1955-03-01", "2149-06-07", NULL]),
    ("date", "Nullable(Date32)", {"1955-03-01": "1955-03-01", NULL: "NULL"}, ["infinity", "0044-03-15 BC"]),
    ("date", "DateTime('Asia/Tokyo')", {"2025-03-04": "2025-03-04 00:00:00"}, ["1955-03-01"]),
    ("timestamp", "Date", {}, ["2025-03-04 10:00"]),
    (
        "timestamptz",
        "DateTime",
        {"2025-03-04 10:00+03": "2025-03-04 07:00:00"},
        ["2025-03-04 10:00:00.5+00", "1969-12-31 23:59:59+00", "2106-03-01 00:00+00", "-infinity"],
    ),
    (
        "timestamptz",
        "DateTime64(3, 'UTC')",
        {"9999-12-31 23:59:59+00": "9999-12-31 23:59:59.000", "1880-01-01 00:00:00.25+00": "1880-01-01 00:00:00.250"},
        ["2025-03-04 10:00:00.0001+00", "10000-01-01 00:00+00", "infinity"],
    ),
    (
        "timestamptz",
        "Nullable(DateTime64(9, 'Europe/Berlin'))",
        {"2025-10-26 01:30+00": "2025-10-26 02:30:00.000000000", NULL: "NULL"},
        ["2263-01-01 00:00+00"],
    ),
    ("timestamp", "DateTime64(0, 'Europe/Berlin')", {"2025-07-01 10:00": "2025-07-01 10:00:00"}, ["2025-03-30 02:30"]),
    ("text", "DateTime", {}, ["2025-03-04 10:00:00"]),
    ("bigint", "UInt8", {"0": "0", "255": "255"}, ["256", "-1", NULL]),
    ("numeric", "Int128", {"1e30": "1" + "0" * 30, "7.000": "7"}, ["1e39", "1.5", "NaN"]),
    ("text", "BIGINT", {"7": "7"}, ["007", "", "seven"]),
    ("numeric", "Decimal64(2)", {"-0.10": "-0.1", "0.00": "0", "1200": "1200"}, ["0.001", "1e17", "NaN"]),
    (
        "float8",
        "Decimal(30, 20)",
        {"0.1": "0.1", "1e-20": "0." + "0" * 19 + "1"},
        ["1e-21", "1e300", "NaN", "Infinity"],
    ),
    ("float8", "Decimal(18, 2)", {}, ["0.30000000000000004"]),
    (
        "float8",
        "Float64",
        {"NaN": "nan", "-Infinity": "-inf", "-0": "-0", "0.30000000000000004": "0.30000000000000004"},
        [NULL],
    ),
    ("float8", "Nullable(Float32)", {"0.5": "0.5", "NaN": "nan", NULL: "NULL"}, ["0.1", "1e39", "1e-50"]),
    ("real", "Float32", {"0.1": "0.1", "Infinity": "inf"}, []),
    ("real", "Float64", {"0.25": "0.25"}, []),
    ("numeric", "Float64", {"0.10": "0.1", "NaN": "nan"}, ["0.1234567890123456789", "1e400", "1e-400"]),
    ("bigint", "Float64", {"12": "12"}, ["9007199254740993"]),
    ("boolean", "Bool", {"t": "true", "f": "false"}, [NULL]),
    ("boolean", "UInt8", {"t": "1"}, []),
    ("boolean", "String", {"t": "t"}, []),
    ("integer", "Bool", {"1": "true"}, ["2"]),
    ("text", "LowCardinality(String)", {"": "", " a ": " a "}, [NULL]),
    ("text", "LowCardinality(Nullable(String))", {"": "", NULL: "NULL"}, []),
    ("numeric", "String", {"1.50": "1.50"}, []),
    ("bytea", "String", {"\\x00ff": "\\x00ff"}, []),
    ("jsonb", "String", {'{"a":1.0}': '{"a": 1.0}'}, []),
    ("text", "FixedString(3)", {"abc": "abc", "é": "é"}, ["abcd", "éé"]),
    ("text", "Enum8('a' = 1, 'b c' = 2)", {"b c": "b c"}, ["A", "1", "", NULL]),
    ("text", "Nullable(Enum16('it''s' = 300))", {"it's": "it's", NULL: "NULL"}, ["its"]),
    ("text[]", "Array(Enum8('a' = 1))", {"{a,a}": "['a','a']"}, ["{a,b}"]),
    ("uuid", "UUID", {"A" * 32: "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"}, [NULL]),
    ("text", "UUID", {}, ["zzzzzzzz-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "a"]),
    ("inet", "IPv4", {"192.0.2.1": "192.0.2.1"}, ["192.0.2.0/24", "2001:db8::1"]),
    ("inet", "IPv6", {"2001:db8::1": "2001:db8::1"}, ["192.0.2.1"]),
    ("point", "Tuple(Float64, Float64)", {"(1.5,2)": "(1.5,2)"}, []),
    (
        "bigint[]",
        "Array(Int32)",
        {"{1,-2}": "[1,-2]", "{}": "[]"},
        ["{1,NULL}", "{2147483648}", "{{1},{2}}", "[0:1]={1,2}", NULL],
    ),
    (
        "text[]",
        "Array(Nullable(String))",
        {r'{"a\"b\\",NULL,"null","",",]"}': r"""['a"b\\',NULL,'null','',',]']""", '{"é\n"}': r"['é\n']"},
        [],
    ),
    ("text[]", "Array(Array(LowCardinality(String)))", {r'{{a,"\""},{c,d}}': """[['a','"'],['c','d']]"""}, ["{a}"]),
    ("timestamptz[]", "Array(DateTime)", {'{"2025-03-04 10:00+03"}': "['2025-03-04 07:00:00']"}, ['{"1955-03-01"}']),
    ("float8[]", "Array(Float64)", {"{0.1,NaN}": "[0.1,nan]"}, []),
    ("integer", "Array(Int32)", {}, ["1"]),
]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with clickhouse(tmp_path_factory.mktemp("values")) as opened:
        yield opened


@pytest.mark.parametrize(("theirs", "ours", "fitting", "misfits"), CASES, ids=[f"{a} to {b}" for a, b, *_ in CASES])
def test_a_value_fits_exactly_or_not_at_all(engine, bare_warehouse, theirs, ours, fitting, misfits):
    destination = engine.table({"id": "Int32", "v": ours}, ("id",))
    forms = destination.prepare()

    def outgoing(values):
        texts = ", ".join("NULL" if value is NULL else literal(value) for value in values)
        rows = f"(SELECT id, v::{theirs} FROM unnest(ARRAY[{texts}]::text[]) WITH ORDINALITY AS t (v, id))"
        return Outgoing(bare_warehouse, rows, None, forms, {})

    with destination.stage(partial(outgoing([*fitting, *misfits]).write, ["id", "v"], None)) as stage:
        found = engine.session.rows("SELECT ifNull(toString(v), 'NULL') FROM ads.sent_stage_dist ORDER BY id")
        assert [text for (text,) in found] == list(fitting.values())
        assert stage.misfits == ({NO_DAY: {"v": len(misfits)}} if misfits else {})
        assert stage.figures(["id", "v"], None) == outgoing(fitting).figures(["id", "v"], None)


@pytest.mark.parametrize(
    ("ours", "fits", "printed", "misfit"),
    [
        ("UInt8", "254.9", "254", "256"),
        ("Nullable(Int64)", "NULL", "NULL", "toUInt64(-1)"),
        ("Int32", "CAST('a', 'Enum8(''a'' = 1)')", "1", "NULL"),
        ("UInt32", "'256'", "256", "-1"),
        ("Date", "toDateTime('2025-03-04 10:00:00')", "2025-03-04", "toDate32('1955-03-01')"),
        ("DateTime('Asia/Tokyo')", "toDate('2025-03-04')", "2025-03-04 00:00:00", "toDateTime64('1955-03-01', 3)"),
    ],
)
def test_a_computed_value_is_cast_but_never_wrapped(engine, ours, fits, printed, misfit):
    destination = engine.table({"id": "Int32", "v": ours}, ("id",))
    destination.prepare()
    with destination.stage(f"SELECT 1 AS id, {fits} AS v") as stage:
        stage.replace_days([NO_DAY])
    with destination.stage(f"SELECT 1 AS id, {misfit} AS v") as stage:
        assert stage.misfits == {NO_DAY: {"v": 1}}
    assert engine.session.value("SELECT ifNull(toString(v), 'NULL') FROM ads.sent_dist") == printed


def test_only_a_type_that_holds_every_value_counts_as_wider():
    chains = [
        ["UInt8", "Int16", "Decimal(9, 2)", "Nullable(Decimal(18, 4))"],
        ["DateTime('UTC')", "DateTime64(0, 'UTC')", "DateTime64(6, 'UTC')"],
        ["Array(Date)", "Array(Date32)", "Array(Nullable(Date32))"],
        ["LowCardinality(String)", "LowCardinality(Nullable(String))"],
    ]
    for old, new in (pair for chain in chains for pair in combinations(chain, 2)):
        assert is_widening(old, new), (old, new)
        assert not is_widening(new, old), (new, old)
    for old, new in [
        ("Int8", "UInt64"),
        ("UInt8", "Int8"),
        ("Int32", "Decimal(9, 0)"),
        ("Decimal(9, 2)", "Decimal(9, 3)"),
        ("DateTime64(3)", "DateTime64(9)"),
        ("Int64", "Float64"),
    ]:
        assert not is_widening(old, new), (old, new)
