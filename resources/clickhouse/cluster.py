"""What keeps the hosts of a cluster alike."""

import re

from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import literal, statements
from resources.embedded.clickhouse import ONE_NODE
from resources.errors import UsageError

_NAME = r"""(\w+|`[^`]+`|"[^"]+")"""
_CREATES = re.compile(rf"(?i)CREATE\s+TABLE\s+IF\s+NOT\s+EXISTS\s+(?:{_NAME}\.)?{_NAME}(?=\s+ON\s+CLUSTER\b)")


def refuse_other_cluster(session: ClickHouseSession, distributed: str) -> None:
    """Refuses to go on unless DWH_CLICKHOUSE_CLUSTER names the cluster that the table `distributed` was made for.

    Otherwise rows would still reach every shard, while partitions were replaced and tables altered on one only.
    """
    if session.is_embedded:
        return
    if session.value("SELECT count() FROM system.settings WHERE name = 'cloud_mode' AND value = '1'"):
        raise UsageError(f"{session.server} is ClickHouse Cloud, which has no Distributed engine. Use another server.")
    given = session.layout.cluster
    made_for = session.value(
        "SELECT extract(engine_full, '^Distributed\\\\(''([^'']*)') FROM system.tables"
        f" WHERE database || '.' || name = {literal(distributed)}"
    )
    hosts = session.value(f"SELECT count() FROM system.clusters WHERE cluster = {literal(made_for or ONE_NODE)}")
    is_one_node = made_for in (None, ONE_NODE) and hosts <= 1
    if given == made_for or (given and not made_for) or (is_one_node and not given):
        return
    if not made_for:
        why, cure = f"has {hosts} hosts in the cluster {ONE_NODE}", "Set DWH_CLICKHOUSE_CLUSTER to the cluster to load"
    elif is_one_node:
        why, cure = "has tables that were made for one server", "Unset DWH_CLICKHOUSE_CLUSTER"
    else:
        why, cure = f"has tables that were made for the cluster {made_for}", f"Set DWH_CLICKHOUSE_CLUSTER={made_for}"
    raise UsageError(f"{session.server} {why}, but DWH_CLICKHOUSE_CLUSTER is {given or 'not set'}. {cure}.")


def run_ddl(session: ClickHouseSession, script: str) -> None:
    """Runs a script that may use the macros of `Layout.render`."""
    for statement in statements(session.layout.render(script)):
        session.execute(_with_existing_uuid(session, statement))


def _with_existing_uuid(session: ClickHouseSession, statement: str) -> str:
    """Gives a CREATE TABLE IF NOT EXISTS ... ON CLUSTER the UUID that its table already has on some host.

    A replicated table's path in Keeper holds its UUID, and each run of the statement draws a new one. So a host that
    had missed the first run would get a table that never exchanges rows with its replicas.
    """
    found = _CREATES.match(statement)
    if not (found and session.layout.cluster):
        return statement
    database, name = (part and literal(part.strip('`"')) for part in found.groups())
    # Named directly in the table function, system.tables would need a grant of its own.
    tables = "view(SELECT database, name, uuid, metadata_modification_time FROM system.tables)"
    known = session.value(
        f"SELECT toString(uuid) FROM clusterAllReplicas({literal(session.layout.cluster)}, {tables})"
        f" WHERE database = {database or 'currentDatabase()'} AND name = {name} AND notEmpty(uuid)"
        " ORDER BY metadata_modification_time LIMIT 1"
    )
    return f"{found[0]} UUID {literal(known)}{statement[found.end() :]}" if known else statement
