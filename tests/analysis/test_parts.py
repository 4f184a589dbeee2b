"""Recomputing only the affected parts of a random SELECT gives what the whole SELECT does."""

import os
import random
from collections import Counter
from contextlib import closing

import psycopg2
import pytest

from dwh_assets.analysis import narrowing
from dwh_assets.analysis.parts import TypedSelect
from dwh_assets.analysis.plan import Input, NotUnderstoodError
from dwh_assets.analysis.query import parse
from dwh_assets.analysis.resolve import resolve
from dwh_assets.analysis.workspace import Kept
from tests.analysis.random_selects import COLUMNS, TABLES, TYPES, Composer, random_change, random_insert

INPUTS = {f"s.{name}": Input(f"s.{name}", COLUMNS, keys=(("id",),), indexes=(("id",),)) for name in TABLES}
QUERIES = int(os.environ.get("DWH_TEST_QUERIES", "100"))


class Scratch:
    """Runs all that the analysis asks. Where the loader would choose by cost, it chooses at random."""

    def __init__(self, cursor, rng):
        self.cursor, self.rng, self.tables = cursor, rng, 0

    def rows(self, select):
        self.cursor.execute(select)
        return self.cursor.fetchall()

    def keep(self, select, columns=()):
        self.tables += 1
        self.cursor.execute(f"CREATE TEMP TABLE kept_{self.tables} AS {select}")
        return Kept(f"kept_{self.tables}", self.cursor.rowcount)

    keep_values = keep

    def gather(self, lookup, columns, is_probed):
        return self.keep(lookup.sql(columns)).relation

    def cost(self, select):
        self.rows(f"EXPLAIN {select}")
        return self.rng.random()

    def leaves_to_planner(self, lookup, size):
        return self.rng.random() < 0.2


@pytest.fixture
def cursor(server_dsn):
    with closing(psycopg2.connect(server_dsn)) as connection, connection.cursor() as cursor:
        cursor.execute("SET jit = off; SET TimeZone = 'America/Havana'; CREATE SCHEMA s")
        for name in INPUTS:
            cursor.execute(f"CREATE TABLE {name} ({', '.join(map(' '.join, COLUMNS.items()))})")
        cursor.execute("SAVEPOINT empty")
        yield cursor


def follow(cursor, seed):
    """Returns what became of each round of changes."""
    rng = random.Random(seed)
    scratch, select = Scratch(cursor, rng), Composer(rng, "s").query()
    types = {name: TYPES[kind] for name, kind in select.columns.items()}
    cursor.execute("ROLLBACK TO empty")
    cursor.execute(";".join(random_insert(rng, name, n) for name in INPUTS for n in range(1, 9)))
    cursor.execute(f"ANALYZE {', '.join(INPUTS)}")

    def typed(sql):
        return f"SELECT * FROM (SELECT {', '.join(f'{c}::{t}' for c, t in types.items())} FROM ({sql}) AS raw) AS q"

    try:
        stored = scratch.keep(typed(select.sql)).relation
    except (psycopg2.errors.FeatureNotSupported, psycopg2.errors.InvalidColumnReference, psycopg2.errors.SyntaxError):
        return ["refused by the server"]
    plan = resolve(parse(select.sql), INPUTS)
    result = TypedSelect(plan, types)
    return [change_and_follow(scratch, result, stored, typed) for _ in range(3)]


def change_and_follow(scratch, result, stored, typed):
    cursor, rng, plan = scratch.cursor, scratch.rng, result.plan
    before = {
        name: scratch.keep(f"TABLE {name}").relation for name in rng.sample(list(INPUTS), rng.choice([1, 2, 3, 3]))
    }
    cursor.execute(";".join(random_change(rng, name) for name in before for _ in range(rng.randint(1, 2))))
    differences = "SELECT {} AS _sign, * FROM (TABLE {} EXCEPT TABLE {}) AS d"
    changed = {
        name: f"({differences.format(1, name, old)} UNION ALL {differences.format(-1, old, name)})"
        for name, old in before.items()
    }
    try:
        parts = result.parts(scratch, changed, changed)
    except NotUnderstoodError:
        cursor.execute(f"DELETE FROM {stored}; INSERT INTO {stored} {typed(plan.text)}")
        return "whole"
    for part in parts:
        within = f"WHERE {part.condition('q')}"
        rows = typed(result.select(plan, part, scratch))
        cursor.execute(f"DELETE FROM {stored} AS q {within}; INSERT INTO {stored} {rows} {within}")
    assert Counter(scratch.rows(f"TABLE {stored}")) == Counter(scratch.rows(typed(plan.text)))
    return "in part" if parts else "unaffected"


def test_the_affected_parts_of_random_selects_hold_every_change(cursor, monkeypatch):
    outcomes, first = Counter(), int(os.environ.get("DWH_TEST_FIRST_SEED", "0"))
    for seed in range(first, first + QUERIES):
        # Every other part counts as large.
        monkeypatch.setattr(narrowing, "FEW", seed % 2 * 1000)
        try:
            outcomes.update(follow(cursor, seed))
        except Exception as error:
            error.add_note(f"seed {seed}: {Composer(random.Random(seed), 's').query().sql}")
            raise
    print(outcomes)
    assert outcomes["in part"] > QUERIES
    assert outcomes["refused by the server"] < QUERIES / 10
