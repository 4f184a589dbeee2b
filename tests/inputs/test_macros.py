"""Macros and variables in table files."""

import pytest

from dwh_assets.catalog.project import load_catalog
from dwh_assets.definitions.files import signature
from resources.errors import UsageError

VARS = """vars: {town: "L'Aquila", rate: 1.10, top: 2, is_on: false, code: 007, ways: [card, cash]}"""
MACROS = {
    "money.sql": "{% macro gross(net, rate=var('rate')) %}{{ rounded(net ~ ' * ' ~ rate) }}{% endmacro %}",
    "more/round.sql": "-- Don't mind {% this.\n{% macro rounded(x) %}round({{ x }}, ('{{1},{2}}'::int[])[1][1]){% endmacro %}",
}


@pytest.fixture
def table(tmp_path):
    def read(select, header="", macros=MACROS, variables=VARS):
        files = {
            "project.yaml": variables,
            "dm/t.sql": f"/*\ndescription: A table.\nkey: [x]\ncolumns: {{x: {{type: text}}}}\n{header}\n*/\n{select}",
            **{f"macros/{name}": text for name, text in macros.items()},
        }
        for name, text in files.items():
            (tmp_path / "sql" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "sql" / name).write_text(text)
        return load_catalog(tmp_path)["dm.t"]

    return read


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("{{ gross('100') }}", "110.0"),
        ("{{ var('rate') * 2 }} + {{ top + 1 }}", "5.20"),
        ("{{ var('town') | literal }}", "L'Aquila"),
        ("'{{ var('code') }} {{ code }} {{1,2}} {{ other }}'", "007 007 {{1,2}} {{ other }}"),
        ("{% if is_on %}1{% else %}{{ is_on }}{% endif %}{# it's off #}", "false"),
        ("{{ var('none', 5) }} -- {{ gross() }} isn't called\n", "5"),
        (
            "concat({% for way in ways %}'{{ way }}{{ loop.index }}'{{ ',' if not loop.last }}{% endfor %})",
            "card1cash2",
        ),
        ("{% set n = 3 %}'{{ n }}' LIKE '{%'", "false"),
    ],
)
def test_jinja_gives_sql(table, bare_warehouse, written, value):
    assert bare_warehouse.value(table(f"SELECT ({written})::text AS x").query.text) == value


@pytest.mark.parametrize(
    "written",
    [
        "'{{1,2},{3,4}}'::integer[]",
        "'{{a}}'::text[] || '{{top,code},{\"a b\",c}}'",
        "'{a}' LIKE '{%' OR '{a}' LIKE '{%}' OR 'x' LIKE '%{% if %}%'",
        "'{% for name in names %}{{ name }}{% endfor %}'",
        "replace('Dear {{name}}, {{ name }}', '{#', '#}')",
        r"E'\'{{' || 'it''s {{' || $$ ' {{ $$ || $a$ $$ {% $a$",
        '(SELECT 1 AS "{{") /* {% /* {{ */ {# */',
    ],
)
def test_sql_with_braces_stays_as_written(table, written):
    select = f"SELECT {written} AS x"
    assert table(select, header="checks: {no_tag: \"x <> '{{x}}'\"}").query.text.strip() == select


def test_the_version_is_that_of_the_rendered_text(table, tmp_path):
    select, rule = "SELECT {{ gross('1') }} AS x", "checks: {is_small: x::numeric < {{ var('top') }}}"
    first, files = table(select, rule), signature(tmp_path / "sql")
    assert first.header.checks == {"is_small": "x::numeric < 2"}
    assert table(first.query.text.strip(), "checks: {is_small: x::numeric < 2}").version == first.version
    assert table(select, rule, variables=VARS.replace("card", "cheque")).version == first.version
    assert table(select, rule, variables=VARS.replace("1.10", "1.2")).version != first.version
    assert (
        table(select, rule, {"more/round.sql": "{% macro rounded(x) %}{{ x }}{% endmacro %}"}).version != first.version
    )
    assert any(path.name == "round.sql" for path, *_ in files - signature(tmp_path / "sql"))


@pytest.mark.parametrize(
    ("select", "macros", "message"),
    [
        ("SELECT {{ gros('1') }} AS x", {}, "sql/dm/t.sql: Jinja failed on line 7 of the file: 'gros' is undefined."),
        ("SELECT '{{ var('twon') }}' AS x", {}, "sql/project.yaml has no twon under vars."),
        ("SELECT\n{% if %} AS x", {}, "sql/dm/t.sql: bad Jinja on line 8: "),
        ("SELECT {{ f() }} AS x", {"f.sql": "{% macro f() %}\n{{ 1 // 0 }}{% endmacro %}"}, "on line 2 of f.sql: "),
        ("SELECT {{ f() }} AS x", {"f.sql": "{% macro f() %}{{ f() }}{% endmacro %}"}, "recursion"),
        ("SELECT 1 AS x", {"f.sql": "{% macro f() %}"}, "sql/macros/f.sql: bad Jinja on line 1: "),
        ("SELECT 1 AS x", {"a.sql": MACROS["money.sql"], **MACROS}, "sql/macros/money.sql: the name gross is taken"),
    ],
)
def test_a_mistake_is_refused_with_its_place(table, select, macros, message):
    with pytest.raises(UsageError) as refusal:
        table(select, macros=macros)
    assert message in str(refusal.value)
