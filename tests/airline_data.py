"""States of the real airline database, from the folder that the environment variable AIRLINE_DATA names."""

import gzip
import os
import re
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import psycopg2
import pytest
from psycopg2 import sql

STATES = ("2025-10-11", "2025-10-12", "2025-11-02")

required = pytest.mark.skipif(not os.environ.get("AIRLINE_DATA"), reason="AIRLINE_DATA is not set")


class Figures(NamedTuple):
    segments: Decimal
    revenue: Decimal
    boarded: Decimal
    with_a_seat: Decimal
    passengers: Decimal
    sales_report_rows: Decimal


def folder():
    return Path(os.environ["AIRLINE_DATA"])


def figures(state):
    """The figures that the data's own README gives for a state."""
    cells = re.search(rf"^\| {state} \|(.*)\|$", (folder() / "README.md").read_text(encoding="utf-8"), re.MULTILINE)[1]
    return Figures(*(Decimal(cell.replace(",", "")) for cell in cells.split("|")))


def restore(dsn, state):
    """Make the schema `bookings` hold that state, in one transaction."""
    dumps = sorted((folder() / state).glob("*.csv.gz"))
    if not dumps:
        raise FileNotFoundError(f"{folder()} has no state {state}")
    with (
        closing(psycopg2.connect(dsn, client_encoding="UTF8")) as connection,
        connection,
        connection.cursor() as cursor,
    ):
        cursor.execute("DROP SCHEMA IF EXISTS bookings CASCADE")
        cursor.execute((folder() / "schema.sql").read_text(encoding="utf-8"))
        for dump in dumps:
            table = sql.Identifier("bookings", dump.name.removesuffix(".csv.gz"))
            with gzip.open(dump) as rows:
                cursor.copy_expert(sql.SQL("COPY {} FROM STDIN (FORMAT csv, HEADER)").format(table), rows)
            cursor.execute(sql.SQL("ANALYZE {}").format(table))
