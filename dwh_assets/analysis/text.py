"""The author's text of a relation, with other rows in the place of its tables."""

from collections.abc import Callable, Iterator, Mapping

from dwh_assets.analysis.plan import Item, Plan, Relation, Scan, Select
from dwh_assets.analysis.query import Query
from dwh_assets.analysis.syntax import Span, edited
from dwh_assets.analysis.terms import Field
from resources.sql import quote, relation

# Gives what follows FROM for a mention of a table.
ScanRows = Callable[[Scan], str]


def visible_rows(scan: Scan, rows: str | None = None, read: Callable[[Field], str] | None = None) -> str:
    """What a mention sees of its table, or of other rows with the table's columns. `read` may do the casts."""
    rows = rows or relation(scan.table.name)
    is_listed = scan.is_spread or any(one.is_cast for one in scan.fields)
    if not is_listed and not scan.hides_deleted:
        return rows
    values = (f"{read(one) if read and one.is_cast else one.stored('i.')} AS {quote(one.name)}" for one in scan.needed)
    live = " WHERE NOT deleted_ind" * scan.hides_deleted
    return f"(SELECT {', '.join(values) if is_listed else '*'} FROM {rows} AS i{live})"


def whole_select(query: Query, plan: Plan, stand_ins: Mapping[str, str], read: Callable[[Field], str] | None) -> str:
    """The author's text over the rows that each mention sees. CTEs stay, unless two uses of one see different rows."""

    def rows_of(scan: Scan) -> str:
        return visible_rows(scan, stand_ins.get(scan.table.name), read)

    by_node = {id(scan.node): rows_of(scan) for scan in plan.root.scans}
    # A CTE that nothing uses has no scans, and goes too: the server would still check it, against text columns.
    if len(by_node) < len(query.table_nodes) or any(
        by_node[id(scan.node)] != rows_of(scan) for scan in plan.root.scans
    ):
        return select_of(plan, plan.root, rows_of, {})
    return query.reading(lambda node: by_node[id(node)])


def select_of(plan: Plan, one: Relation, rows_of: ScanRows, replaced: Mapping[Item, str]) -> str:
    """Each CTE is written where it is used, so that two uses of one can read different rows."""
    assert one.span
    edits = dict.fromkeys(plan.withs, " ")
    for item, span in _items(one):
        edits[span] = rows_of_item(plan, item, rows_of, replaced) + item.alias
    return f"{one.frame[0]}{edited(plan.text, one.span, edits).strip()}{one.frame[1]}\n"


def rows_of_item(plan: Plan, item: Item, rows_of: ScanRows, replaced: Mapping[Item, str]) -> str:
    if item in replaced:
        return replaced[item]
    if isinstance(item.relation, Scan):
        return rows_of(item.relation)
    return f"({select_of(plan, item.relation, rows_of, replaced)})"


def _items(one: Relation) -> Iterator[tuple[Item, Span]]:
    """The outermost items in a relation's text."""
    own = {item.relation: item for item in one.source.items} if isinstance(one, Select) else {}
    for part in one.parts():
        if part in own and (span := own[part].span):
            yield own[part], span
        else:
            yield from _items(part)
