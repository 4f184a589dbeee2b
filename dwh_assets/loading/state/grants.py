"""Keeps the right to read each table as the table files declare it. A grant that was made by hand is left alone."""

import json

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.loading.state.ledger import bookkeeping, write_fact
from resources.postgres.session import Session
from resources.sql import Statements, quote, relation

SQL = Statements(__file__)
_FACT = "grants"


def apply_grants(session: Session, catalog: Catalog) -> list[str]:
    """Grants what is missing, and revokes what is no longer declared. Returns the roles that the server lacks."""
    wanted = {(table.name, role) for table in catalog for role in catalog.roles_granted(table)}
    recorded = session.value("SELECT value FROM meta.facts WHERE name = %s", [_FACT])
    given = {(name, role) for name, role in json.loads(recorded or "[]")}
    unknown_roles, statements = set[str](), list[str]()
    pairs = [list(side) for side in zip(*sorted(wanted | given), strict=True)]
    for name, role, role_exists, table_exists, has_usage, has_select in (
        session.rows(SQL.state(), pairs) if pairs else ()
    ):
        grantee = "PUBLIC" if role == "public" else quote(role)
        if (name, role) not in wanted:
            statements += [f"REVOKE SELECT ON {relation(name)} FROM {grantee}"] * bool(has_select)
        elif not role_exists:
            unknown_roles.add(role)
        elif table_exists:
            statements += [f"GRANT USAGE ON SCHEMA {quote(catalog[name].layer)} TO {grantee}"] * (not has_usage)
            statements += [f"GRANT SELECT ON {relation(name)} TO {grantee}"] * (not has_select)
    if statements or wanted != given:
        with bookkeeping(session):
            for statement in dict.fromkeys(statements):
                session.execute(statement)
            write_fact(session, _FACT, json.dumps(sorted(wanted)))
    session.commit()
    return sorted(unknown_roles)
