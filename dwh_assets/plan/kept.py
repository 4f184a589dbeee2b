"""The schemas in which `dwh plan --keep` leaves what it has built."""

import re
from collections.abc import Collection

from dwh_assets.catalog.catalog import Catalog
from resources.errors import UsageError
from resources.postgres.session import Session
from resources.sql import literal, quote

# The comment by which a schema is known to be a plan's. No other is ever dropped.
_MARK = "Kept by dwh plan --keep "


def in_schemas(session: Session, catalog: Catalog, names: Collection[str], suffix: str) -> Catalog:
    """Replaces what was kept under that suffix. Returns the catalog with those tables in the new schemas."""
    if not re.fullmatch(r"[a-z0-9_]{1,20}", suffix):
        raise UsageError(f"--keep {suffix}: a name is up to 20 of a-z, 0-9 and _, as in --keep pr_12.")
    drop(session, suffix)
    for schema in sorted({f"{catalog[name].layer}__{suffix}" for name in names}):
        session.execute(
            f"CREATE SCHEMA {quote(schema)}; COMMENT ON SCHEMA {quote(schema)} IS {literal(_MARK + suffix)}"
        )
    session.commit()
    return catalog.moved({n: f"{quote(f'{catalog[n].layer}__{suffix}')}.{quote(n.partition('.')[2])}" for n in names})


def schemas(session: Session, suffix: str) -> list[str]:
    marked = "SELECT nspname FROM pg_namespace WHERE obj_description(oid, 'pg_namespace') = %s ORDER BY 1"
    return [name for (name,) in session.rows(marked, [_MARK + suffix])]


def drop(session: Session, suffix: str) -> list[str]:
    for name in (found := schemas(session, suffix)):
        session.execute(f"DROP SCHEMA {quote(name)} CASCADE")
    return found
