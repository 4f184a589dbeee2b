"""`grants` and `tags`, in a header or in sql/project.yaml."""

import uuid

import pytest

from dwh_assets.cli.selection import select
from dwh_assets.project import Project
from resources.errors import UsageError
from tests import shop

READABLE = """
SELECT nspname || '.' || relname FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE nspname IN ('stg', 'ods', 'dm', 'bi') AND relkind IN ('r', 'v')
    AND has_schema_privilege(%s, n.oid, 'USAGE') AND has_table_privilege(%s, c.oid, 'SELECT')
"""


@pytest.fixture
def role(site):
    name = f"BI-{uuid.uuid4().hex[:8]}"
    site.rows(f'CREATE ROLE "{name}"')
    yield name
    site.rows(f'DROP OWNED BY "{name}"; DROP ROLE "{name}"')


def test_grants_follow_the_files_and_leave_those_by_hand_alone(site, role):
    def readable():
        return {name for (name,) in site.rows(READABLE, role, role)}

    project = site.folder / "sql/project.yaml"
    project.write_text(f"grants: {{select: {role}}}\nlayers: {{stg: {{grants: {{select: []}}}}}}")
    shop.define(site, ods__orders="grants: {}")
    assert (readable(), site.due()) == ({"ods.items", "dm.daily"}, set())
    site.write("bi.days", shop.table_file("materialized: view\n*/ SELECT day FROM dm.daily"))
    site.rows(f'GRANT SELECT ON ods.orders TO "{role}"; REVOKE SELECT ON dm.daily FROM "{role}"')
    site.sync()
    assert readable() == {"ods.items", "ods.orders", "dm.daily", "bi.days"}

    project.unlink()
    site.write("stg.items", shop.table_file(shop.TABLES["stg__items"], "grants: {select: [PUBLIC, analyts]}"))
    done = site.dwh("sync")
    assert "Nothing has changed." in done.stdout
    assert "Nothing is granted to analyts: the warehouse has no such role." in done.stderr
    assert readable() == {"stg.items", "ods.orders"}


def test_tags_add_up_and_select_tables(site):
    (site.folder / "sql/project.yaml").write_text("tags: tier=bronze\nlayers: {dm: {tags: [finance, tier=gold]}}")
    shop.define(site, ods__items="tags: [finance]")
    catalog = Project.open().catalog
    assert select(catalog, ["tag:finance"]) == {"ods.items", "dm.daily"}
    assert select(catalog, ["tag:finance and tag:tier=bronze"]) == {"ods.items"}
    assert site.due() == set()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tags: [two words]", "'two words' is no tag"),
        ("grants: {insert: [app]}", "unknown header key grants.insert"),
        ("layers: {mart: {tags: a}}", "layers names mart, which has no table file"),
        ("refresh_every: 60", "write a time such as 30s"),
    ],
)
def test_a_mistake_in_the_project_file_is_refused(site, text, message):
    (site.folder / "sql/project.yaml").write_text(text)
    with pytest.raises(UsageError, match=rf"sql/project\.yaml: .*{message}"):
        Project.open()
