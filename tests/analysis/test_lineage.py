"""A SELECT is resolved as PostgreSQL resolves it, and personal columns are followed through it."""

from contextlib import closing

import psycopg2
import pytest

from dwh_assets.analysis.lineage import lineage
from dwh_assets.analysis.plan import Input, NotUnderstoodError
from dwh_assets.analysis.query import parse
from dwh_assets.analysis.resolve import resolve
from dwh_assets.catalog.project import load_catalog
from tests import shop
from tests.site import Site

INPUTS = {
    "s.a": Input("s.a", {"id": "integer", "email": "text", "tags": "text[]", "doc": "jsonb"}),
    "s.b": Input("s.b", {"id": "integer", "unit": "text", "at": "timestamp"}),
}
TRACED = {
    "SELECT * FROM s.a JOIN s.b USING (id)": "id=a.id email=a.email tags=a.tags doc=a.doc unit=b.unit at=b.at",
    "SELECT id FROM s.a FULL JOIN s.b USING (id)": "id=a.id,b.id",
    "SELECT id, b.* FROM (SELECT id AS k FROM s.a) AS b NATURAL RIGHT JOIN (SELECT id, 1 AS k FROM s.b) AS c": "id=b.id k=a.id",
    "WITH x (p) AS (SELECT email, id FROM s.a), y AS (SELECT * FROM x) SELECT lower(p), id::text FROM y": "lower=a.email id=a.id",
    "SELECT email AS v FROM s.a UNION SELECT unit FROM s.b EXCEPT SELECT 'x'": "v=a.email,b.unit",
    "SELECT to_jsonb(b) AS j, (b).unit FROM s.b": "j=b.at,b.id,b.unit unit=b.at,b.id,b.unit",
    "SELECT lag(email) OVER w AS l, count(email) OVER w FROM s.a WINDOW w AS (ORDER BY id)": "l=a.email count=",
    "SELECT (SELECT max(unit || email) FROM s.b WHERE b.id = a.id) AS m FROM s.a": "m=a.email,b.unit",
    "SELECT t, n, key FROM s.a, unnest(tags) WITH ORDINALITY AS u (t, n), LATERAL jsonb_each(doc)": "t=a.tags n=a.tags key=a.doc",
    "SELECT x.* FROM s.b LEFT JOIN LATERAL (SELECT b.unit AS u) AS x ON true": "u=b.unit",
    "SELECT date_trunc(unit, at) AS d, coalesce(doc -> 'x', '1') AS j FROM (s.a JOIN s.b ON true)": "d=b.at,b.unit j=a.doc",
    "WITH RECURSIVE r AS (SELECT email AS x, '' AS y FROM s.a UNION SELECT y, x FROM r) SELECT y FROM r": "y=a.email",
    "SELECT q FROM s.a AS t (p, q), (VALUES (1)) AS v (one) GROUP BY 1 ORDER BY q LIMIT 3": "q=a.email",
}


def test_columns_are_those_of_the_server_and_are_traced_to_their_origins(server_dsn):
    with closing(psycopg2.connect(server_dsn)) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE SCHEMA s")
        for table in INPUTS.values():
            cursor.execute(f"CREATE TABLE {table.name} ({', '.join(map(' '.join, table.columns.items()))})")
        for select, expected in TRACED.items():
            traced = lineage(resolve(parse(select), INPUTS), shown_only=True)
            cursor.execute(select)
            assert list(traced) == [column.name for column in cursor.description], select
            spelled = (f"{name}={','.join(sorted(f'{t[2:]}.{c}' for t, c in found))}" for name, found in traced.items())
            assert " ".join(spelled) == expected, select


@pytest.mark.parametrize("select", ["SELECT nothing FROM s.a", "SELECT id FROM s.a, s.b", "SELECT * FROM s.a, own(id)"])
def test_what_cannot_be_resolved_is_not_guessed(select):
    with pytest.raises(NotUnderstoodError):
        resolve(parse(select), INPUTS)


def test_personal_follows_expressions_references_and_rules(tmp_path):
    site = Site(tmp_path, "", "")
    tables = {
        "stg.orders": shop.TABLES["stg__orders"],
        "dim.people": "key: [login]\ncolumns: {login: text, age: integer}\n*/ SELECT 'a' AS login, 1 AS age",
        "dm.names": "key: [name]\ncolumns: {name: text}\n*/ SELECT login AS name FROM dim.people",
        "dm.contacts": """
        key: [id]
        columns: {id: integer, contact: {type: text, references: dim.people}, n: bigint}
        checks: {short: "SELECT id, contact || '!' AS shouted FROM dm.contacts"}
        */ WITH s AS (SELECT * FROM stg.orders) SELECT id, upper(customer) AS contact, count(customer) OVER () AS n FROM s""",
        "dm.notes": "key: [who]\ncolumns: {who: {type: text, references: dm.contacts(contact)}}\n*/ SELECT 'a' AS who",
        "dm.unclear": "key: [a]\ncolumns: {a: text, b: text}\n*/ SELECT id AS a, x AS b FROM stg.orders, own(customer)",
    }
    for name, text in tables.items():
        site.write(name, shop.table_file(text))
    catalog = load_catalog(tmp_path)
    personal = {table.name: catalog.personal(table) & {*table.stored, "shouted"} for table in catalog}
    assert personal == {
        "stg.orders": {"customer"},
        "dim.people": {"login"},
        "dm.names": {"name"},
        "dm.contacts": {"contact", "shouted"},
        "dm.notes": {"who"},
        "dm.unclear": {"a", "b"},
    }


def test_a_renamed_personal_value_is_masked_in_a_failure(site):
    contacts = """
        key: [contact]
        columns: {contact: text}
        checks: {short: length(contact) < 5}
        */ SELECT DISTINCT upper(customer) AS contact FROM ods.orders"""
    shop.create(site, dm__contacts=contacts).source("UPDATE orders SET customer = 'Secret Person' WHERE id = 6")
    [failure] = site.run("+dm.contacts")["dm.contacts"].failures
    assert "contact ***" in failure
    assert "SECRET" not in failure + site.value("SELECT r::text FROM dq.results AS r WHERE status = 'failed'")
