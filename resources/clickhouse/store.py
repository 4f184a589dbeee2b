"""The pair of ClickHouse tables that stores one table, and the statements that create them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from resources.clickhouse.sql import listed, literal, quote

# The last two columns of a published table: the run that wrote the row, and when.
LOAD_ID, LOAD_TS = "_load_id", "_load_ts"
ON_CLUSTER = "{{ on_cluster }}"


@dataclass(frozen=True)
class Store:
    """A local table on every shard, and the distributed table through which it is read and written."""

    name: str
    columns: Mapping[str, str]
    order_by: tuple[str, ...]
    partition_by: str | None
    shard_by: str
    engine: str = "MergeTree"
    settings: Mapping[str, int] = field(default_factory=dict)
    # The local table that this one is declared AS.
    like: str | None = None
    # A scratch store has rows only during a load.
    is_scratch: bool = False

    @property
    def rep(self) -> str:
        return f"{self.name}_rep"

    @property
    def dist(self) -> str:
        return f"{self.name}_dist"

    def stage(self) -> "Store":
        return replace(self, name=f"{self.name}_stage", like=self.rep, is_scratch=True)


def hashed(columns: tuple[str, ...]) -> str:
    return f"cityHash64({listed(columns)})"


def create_database(name: str) -> str:
    return f"CREATE DATABASE IF NOT EXISTS {name} {ON_CLUSTER};"


def create_local(store: Store) -> str:
    columns = ",\n".join(f"    {quote(name)} {type_name}" for name, type_name in store.columns.items())
    settings = ", ".join(f"{name} = {value}" for name, value in store.settings.items())
    body = f"AS {store.like}" if store.like else f"(\n{columns}\n)"
    clauses = [
        f"CREATE TABLE IF NOT EXISTS {store.rep} {ON_CLUSTER} {body}",
        f'ENGINE = {{{{ engine("{store.engine}") }}}}',
        store.partition_by and f"PARTITION BY {store.partition_by}",
        f"ORDER BY ({listed(store.order_by)})" if store.order_by else "ORDER BY tuple()",
        settings and f"SETTINGS {settings}",
    ]
    return "\n".join(filter(None, clauses)) + ";"


def create_distributed(store: Store) -> str:
    database, local = map(literal, store.rep.split("."))
    engine = f"Distributed({{{{ cluster }}}}, {database}, {local}, {store.shard_by})"
    return f"CREATE TABLE IF NOT EXISTS {store.dist} {ON_CLUSTER} AS {store.rep}\nENGINE = {engine};"


def create(store: Store) -> str:
    """Returns a script that creates whatever the store lacks."""
    return "\n".join([create_database(store.name.split(".")[0]), create_local(store), create_distributed(store)])
