"""The engine settings of a ClickHouse session, whatever the profile of its user says."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from resources.errors import UsageError

if TYPE_CHECKING:
    from clickhouse_connect.driver.models import SettingDef

# A project may override these defaults. One that the user's profile forbids is not sent.
_DEFAULTS = {
    "max_partitions_per_insert_block": "0",
    # No load inserts two rows with one key, and looking for them costs more than the insert.
    "optimize_on_insert": "0",
    "max_query_size": "16777216",
    "date_time_input_format": "best_effort",
}
_LIMITS = ("read", "set", "join", "group_by", "sort", "distinct", "transfer", "result", "timeout")
# Nobody may override these. A server too old to know one of them already behaves as its value asks.
_SAFEGUARDS = {
    "session_timezone": "UTC",
    # An INSERT has reached its shards when it returns, each row by the sharding key, and none is taken for a repeat.
    "distributed_foreground_insert": "1",
    "async_insert": "0",
    "parallel_distributed_insert_select": "0",
    "insert_deduplicate": "0",
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
    "insert_null_as_default": "0",
    # A SELECT gives all of the present rows, or an error.
    "skip_unavailable_shards": "0",
    "prefer_localhost_replica": "1",
    "use_query_cache": "0",
    **{f"{limit}_overflow_mode": "throw" for limit in _LIMITS},
    # DDL has succeeded on every host when it returns.
    "alter_sync": "2",
    "mutations_sync": "2",
    "distributed_ddl_output_mode": "throw",
    # A load first ends the statements of a killed run. Mostly there are none, which is an error from version 26.11.
    "kill_throw_if_noop": "0",
    # A small day leaves some shard's stage empty, and an emptied day all of them.
    "allow_replace_partition_from_empty_source": "1",
}
# At 0, ON CLUSTER returns before any host has begun.
_DDL_WAIT = "distributed_ddl_task_timeout"


def changes(server: str, known: Mapping[str, "SettingDef"], given: Mapping[str, str]) -> dict[str, str]:
    """Returns the settings to send. `known` are the server's present ones, and `given` those that the user chose."""
    for name, value in given.items():
        if name in _SAFEGUARDS or (name, value) == (_DDL_WAIT, "0"):
            raise UsageError(f"The ClickHouse setting {name} keeps loads from losing rows, and cannot be changed.")
        if name not in known:
            raise UsageError(f"{server} has no setting {name}.")
    wanted = {name: value for name, value in _DEFAULTS.items() if name in known and not known[name].readonly}
    if known[_DDL_WAIT].value == "0":
        wanted[_DDL_WAIT] = "180"
    wanted |= _SAFEGUARDS | dict(given)
    changed = {name: value for name, value in wanted.items() if name in known and known[name].value != value}
    for name, value in changed.items():
        if known[name].readonly:
            raise UsageError(f"{server} does not let this user set {name} = {value}. Allow it in the user's profile.")
    return changed
