"""The checks that follow from a table's declaration."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from asset_checks.against_source import AfterStartDate, CountMatchesSource, SourceIsWhole
from asset_checks.check import Check
from asset_checks.keys import NoStandInKeys, SurrogateKeys, UniqueKey
from asset_checks.reconciliation import AddsUp, MatchesSelect, SameKeys
from asset_checks.references import NoOrphans
from asset_checks.rules import Predicate, QueryRule
from asset_checks.skew import EvenDistribution
from asset_checks.source_totals import MatchesSource
from asset_checks.subject import Parent
from asset_checks.values import KeysHaveArrived, NotEmpty, RequiredValues, ValuesCast
from asset_checks.versions import EditSparesHistory, SoundHistory
from asset_checks.volume import SteadyVolume
from dwh_assets.analysis.functions import SUMMING
from dwh_assets.analysis.letters import in_default_collation
from dwh_assets.analysis.query import is_select, parse
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.frames import FrameTable
from dwh_assets.catalog.header import Quarantine, Reference
from dwh_assets.catalog.table import SelectTable, SourceTable, Table, WarehouseTable
from resources.sql import listed, quote, relation


@cache
def checks_of(table: Table, catalog: Catalog) -> tuple[Check, ...]:
    own = tuple(table.own_checks())
    if not isinstance(table, WarehouseTable):
        return own
    checks = []
    for check in (*_structural(table, catalog), *_business_rules(table), *_between_layers(table, catalog), *own):
        policy = table.header.on_failure.get(check.name, check.on_failure)
        if isinstance(policy, Quarantine):
            checks.append(replace(check, on_failure="quarantine", share=policy.quarantine))
        else:
            checks.append(replace(check, on_failure=policy))
    return tuple(checks)


def parent_of(reference: Reference, catalog: Catalog) -> Parent:
    table, referred = catalog.get(reference.table, WarehouseTable), catalog.referred(reference)
    is_key = set(referred) >= set(table.key) or referred == (table.surrogate_key,)
    distinct = "" if is_key and table.on_delete != "keep_history" else "DISTINCT "
    return Parent(
        table.name, reference.columns, referred, f"SELECT {distinct}{listed(referred)} FROM {relation(table.name)}"
    )


def _structural(table: WarehouseTable, catalog: Catalog) -> Iterator[Check]:
    columns = table.header.columns
    if table.key or table.is_stored:
        yield UniqueKey()
    referring = {name for reference in table.references for name in reference.columns}
    required = {
        name: table.staged[name].type == "text" and column.required != "not_null"
        for name, column in columns.items()
        if name != table.surrogate_key
        and (
            column.required
            or (column.required is None and name in (*table.key, *referring) and not column.may_arrive_late)
        )
    }
    if required:
        yield RequiredValues(refuses_blank=tuple(required.items()))
    if table.references:
        parents = tuple(parent_of(reference, catalog) for reference in table.references)
        yield NoOrphans(parents=parents, reads=tuple(parent.table for parent in parents))
        surrogates = (p for p in parents if p.to == (catalog.get(p.table, WarehouseTable).surrogate_key,))
        if keys := tuple(parent.columns[0] for parent in surrogates):
            yield NoStandInKeys(columns=keys)
    if late := tuple(name for name, column in columns.items() if column.may_arrive_late):
        yield KeysHaveArrived(columns=late)
    if isinstance(table, SourceTable) and table.header.partition:
        yield AfterStartDate()
    if table.header.not_empty:
        yield NotEmpty(reads=table.inputs)
    if table.distribution != "replicated":
        yield EvenDistribution()
    if isinstance(table, SelectTable):
        yield from _of_computed_table(table)


def _of_computed_table(table: SelectTable) -> Iterator[Check]:
    yield ValuesCast()
    if table.surrogate_key:
        yield SurrogateKeys(column=table.surrogate_key, per_version=table.on_delete == "keep_history")
    if table.on_delete == "keep_history":
        yield EditSparesHistory()
    if versions := table.header.versions:
        yield SoundHistory(of=versions.of, valid_from=versions.valid_from, valid_to=versions.valid_to)
    elif table.on_delete == "keep_history":
        yield SoundHistory(of=table.key, valid_from="valid_from", valid_to="valid_to", gap_flag="ended_by_delete")


def _business_rules(table: WarehouseTable) -> Iterator[Check]:
    for name, rule in table.header.checks.items():
        if is_select(rule):
            reads = tuple(other for other in parse(rule).tables if other != table.name)
            yield QueryRule(
                name=name, description=f"No row is returned by: {rule}", query=in_default_collation(rule), reads=reads
            )
        else:
            yield Predicate(
                name=name, description=rule, rule=in_default_collation(f"SELECT {rule}").removeprefix("SELECT ")
            )


def _between_layers(table: WarehouseTable, catalog: Catalog) -> Iterator[Check]:
    if isinstance(table, SourceTable):
        yield CountMatchesSource()
        yield SourceIsWhole()
        if table.header.steady:
            yield SteadyVolume()
    if isinstance(table, SelectTable):
        if query := _same_keys_query(table, catalog):
            description = f"The same keys, and as many, as: {table.header.same_keys_as}"
            yield SameKeys(
                description=description,
                query=in_default_collation(query),
                columns=parse(query).outputs,
                reads=parse(query).tables,
            )
        for name, totals in table.header.adds_up.items():
            description = f"The sums of {', '.join(totals.sums)} equal those of: {totals.to}"
            reads = parse(totals.to).tables
            yield AddsUp(
                name=name, description=description, query=in_default_collation(totals.to), sums=totals.sums, reads=reads
            )
        if own := table.header.matches_source:
            yield MatchesSource(
                description=f"Each month's {', '.join(own.sums)} are within {own.within_share:%} or "
                f"{own.within_amount} of the source's own.",
                query=own.select,
                **own.model_dump(exclude={"select"}),
            )
    if table.is_stored and not isinstance(table, FrameTable):
        yield MatchesSelect(rounds_floats=bool(table.query and table.query.words & SUMMING))


def _same_keys_query(table: SelectTable, catalog: Catalog) -> str | None:
    """With the day too where the two tables share one, so that each day is reconciled by itself."""
    name = table.header.same_keys_as
    if name not in catalog.by_name or not table.day or table.day in table.natural_key:
        return table.same_keys_query
    other = catalog.get(name, WarehouseTable)
    if not other.day or catalog.calendar(other.name) != catalog.calendar(table.name):
        return table.same_keys_query
    return f"SELECT {listed(table.natural_key)}, {quote(other.day)} AS {quote(table.day)} FROM {relation(other.name)}"
