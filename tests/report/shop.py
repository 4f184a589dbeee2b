"""A small project for the tests of the report and the alerts: orders, typed orders and their sums."""

from datetime import date

DAYS = [date(2025, 3, 3), date(2025, 3, 4), date(2025, 4, 1)]
BUYER = "Ada Quill"


def open_shop(site):
    """Two orders a day, of 10 in the north and of 20 in the south."""
    site.source("CREATE TABLE orders (id integer, day date, region text, buyer text, amount numeric(10,2), note text)")
    for n, day in enumerate(DAYS):
        site.source(
            "INSERT INTO orders VALUES (%s, %s, 'north', %s, 10, '1'), (%s, %s, 'south', %s, 20, '1')",
            *(2 * n + 1, day, BUYER, 2 * n + 2, day, BUYER),
        )
    site.define(
        stg__orders="""
            /*
            description: Orders.
            source: shop
            key: [id]
            partition: day
            columns:
              id: integer
              day: date
              region: {type: text, required: true}
              buyer: {type: text, personal: true}
              amount: numeric(10,2)
              note: text
            */
            SELECT id, day, region, buyer, amount, note FROM public.orders
            """,
        ods__orders="""
            /*
            description: Typed orders.
            owner: sales-team
            key: [id]
            partition: day
            columns: {id: integer, day: date, region: text, buyer: text, amount: "numeric(10,2)", note: text}
            checks:
              amount_is_positive: amount > 0
              amount_is_modest: amount < 500
              amount_is_plausible: amount < 9000 OR amount > 9999
              note_is_known: CASE WHEN note = 'cast' THEN buyer::integer > 0 ELSE true END
            on_failure: {amount_is_modest: warn, amount_is_plausible: {quarantine: 0.5}}
            */
            SELECT id, src_date AS day, region, buyer, amount, note FROM stg.orders
            """,
        dm__sales="""
            /*
            description: Sales by region.
            key: [day, region]
            partition: day
            columns: {day: date, region: text, amount: "numeric(12,2)"}
            matches_source:
              source: shop
              by: [region]
              sums: [amount]
              select: SELECT day, region, amount FROM public.orders WHERE amount NOT BETWEEN 9000 AND 9999
            */
            SELECT day, region, sum(amount) AS amount FROM ods.orders GROUP BY day, region
            """,
    )
    site.sync()
    return site
