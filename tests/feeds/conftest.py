import gzip
import itertools
import os
import time

import pytest

from tests.site import ROOT

HEADER = "payment_id,book_ref,paid_at,amount,payer_name\n"


class Feeds:
    """The airline's two feeds in a project of their own, with a table that knows the bookings B1 and B2."""

    def __init__(self, site):
        self.site = site
        self.landing = site.folder / ".dwh/landing"
        self._clock = itertools.count(int(time.time()) - 10_000)

    def drop(self, name, content, feed="payments"):
        """Each file is newer than the one before, and old enough to count as complete."""
        path = self.landing / feed / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        os.utime(path, (next(self._clock),) * 2)
        return path

    def pay(self, name, *payments):
        """Each payment is (id, day of March 2025, amount)."""
        return self.drop(name, HEADER + "".join(f"{k},B1,2025-03-{d:02} 12:00,{a},Ann\n" for k, d, a in payments))

    def declare(self, table, old="", new="", add=""):
        text = (ROOT / "sql" / (table.replace(".", "/") + ".sql")).read_text()
        self.site.write(table, text.replace(old, new).replace("*/", f"{add}\n*/"))

    def payments(self):
        return self.site.rows(
            "SELECT payment_id, extract(day FROM src_date)::integer, amount FROM ods.payments"
            " WHERE NOT deleted_ind ORDER BY payment_id"
        )

    def holidays(self):
        return self.site.rows("SELECT date::text, name FROM ods.holidays WHERE NOT deleted_ind ORDER BY date")

    def held(self):
        return "\n".join(reason for (reason,) in self.site.rows("SELECT reason FROM meta.days WHERE state = 'held'"))


def declare_feeds(site):
    feeds = Feeds(site)
    for table in ("stg.payments", "ods.payments", "stg.holidays", "ods.holidays"):
        feeds.declare(table)
    site.write(
        "ods.bookings",
        """\
        /*
        description: Bookings.
        key: [book_ref]
        columns: {book_ref: text}
        */
        SELECT unnest(ARRAY['B1', 'B2']) AS book_ref
        """,
    )
    return feeds


@pytest.fixture(scope="session")
def _migrated_once(tmp_path_factory, new_site):
    with new_site(tmp_path_factory.mktemp("feeds")) as (site, patch):
        declare_feeds(site)
        site.define()
        site.sync()
        patch.undo()
        yield site


@pytest.fixture
def feeds(tmp_path, new_site, _migrated_once):
    """Loaded once, while there was no file."""
    with new_site(tmp_path, like=_migrated_once) as (site, _):
        yield Feeds(site)
