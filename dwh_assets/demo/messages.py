"""The demo's web events and orders: a file of each for every day of bookings, with some spoiled lines in it."""

import gzip
import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

from dwh_assets.demo import source
from dwh_assets.project import Project

Message = dict[str, Any]
Booking = tuple[date, str, datetime, Decimal, list[str]]

_FEEDS = ("events", "orders")
# A folder of their own keeps the demo's files apart from any of the user's.
_FOLDER = "demo"
# Matches the names that the demo gives its files in a feed's folder.
NAMES = rf"{_FOLDER}/(events|orders)_\d{{4}}-\d\d-\d\d\.jsonl(\.gz)?"
_SITE = "https://airline.example"
_VISIT = (("view", "/"), ("search", "/flights"), ("purchase", "/checkout"))
_CAMPAIGNS = (None, ("newsletter", "email", "spring"), ("search", "cpc", "brand"))
_ONLINE_PER_DAY = 200
_BOOKINGS = """
SELECT day, book_ref, book_date, total_amount, array_agg(ticket_no ORDER BY ticket_no)
FROM (
    SELECT *, book_date::date AS day, row_number() OVER (PARTITION BY book_date::date ORDER BY book_ref) AS place
    FROM bookings.bookings
    WHERE book_date >= (SELECT last_day + 1 - %s FROM demo.state)
) AS b
JOIN bookings.tickets USING (book_ref)
WHERE place <= %s
GROUP BY day, book_ref, book_date, total_amount
ORDER BY day, book_ref
"""


def deliver(project: Project, source_dsn: str, days: int) -> None:
    """Writes the files for the source's last `days` days."""
    with source.connected(source_dsn) as session:
        bookings = session.rows(_BOOKINGS, [days, _ONLINE_PER_DAY])
    events, orders = (project.settings.landing_dir / feed / _FOLDER for feed in _FEEDS)
    for folder in (events, orders):
        folder.mkdir(parents=True, exist_ok=True)
    for day, group in groupby(bookings, lambda booking: booking[0]):
        sold, chance = list(group), random.Random(day.toordinal())
        text = _lines([*_events(sold, chance)], chance, lost="url", spoiled={"event_time": "yesterday"})
        (events / f"events_{day}.jsonl.gz").write_bytes(gzip.compress(text, compresslevel=1))
        text = _lines([*_orders(sold, chance)], chance, lost="status", spoiled={"total": "12.345"})
        (orders / f"orders_{day}.jsonl").write_bytes(text)


def _events(sold: Sequence[Booking], chance: random.Random) -> Iterator[Message]:
    for _, reference, booked, _, _ in sold:
        client, campaign = chance.getrandbits(64), chance.choice(_CAMPAIGNS)
        for step, (kind, page) in enumerate(_VISIT):
            yield {
                "event_id": chance.getrandbits(64),
                "client_id": client,
                "event_time": _moment(booked - timedelta(minutes=3 * (len(_VISIT) - 1 - step))),
                "event_type": kind,
                "url": _SITE + page,
                "referer": _SITE + _VISIT[step - 1][1] if step else None,
                **(dict(zip(("utm_source", "utm_medium", "utm_campaign"), campaign, strict=True)) if campaign else {}),
                **({"order_id": reference} if kind == "purchase" else {}),
            }


def _orders(sold: Sequence[Booking], chance: random.Random) -> Iterator[Message]:
    for day, reference, booked, total, tickets in sold:
        user = chance.randrange(1, 1_000_000)
        for minutes, status in enumerate(("created", "paid")):
            yield {
                "order_id": reference,
                "user_id": user,
                "status": status,
                "created_at": _moment(booked),
                "updated_at": _moment(booked + timedelta(minutes=minutes)),
                "total": str(total),
                "items": [{"ticket_no": ticket} for ticket in tickets],
                "snapshot_date": str(day),
            }


def _lines(messages: Sequence[Message], chance: random.Random, lost: str, spoiled: Message) -> bytes:
    """Returns the messages as lines, and among them a few spoiled copies of each error class."""
    lines = [json.dumps(message) for message in messages]
    for most, spoil in (
        (2, lambda message: json.dumps(message)[:40]),
        (3, lambda message: json.dumps({key: value for key, value in message.items() if key != lost})),
        (5, lambda message: json.dumps(message | spoiled)),
    ):
        for message in chance.choices(messages, k=chance.randint(1, most)):
            lines.insert(chance.randrange(len(lines)), spoil(message))  # type: ignore[no-untyped-call]
    return "".join(f"{line}\n" for line in lines).encode()


def _moment(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
