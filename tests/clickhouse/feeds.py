"""Messages, and a site that has ClickHouse."""

import gzip
import json
import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dwh_assets.project import Project
from dwh_assets.upkeep.next_migration import clickhouse_steps
from resources.clickhouse.session import ClickHouse
from resources.settings import Settings
from tests.site import Site

MESSAGES = "+dm.dq_errors_daily"
EVENTS = "+ods.event_errors"
START = datetime(2025, 3, 4, 12, tzinfo=UTC)
DAY = START.date()
EVENT = {"event_id": 1, "client_id": 7, "event_time": "2025-03-04T10:00:00Z", "event_type": "view", "url": "/"}
ORDER = {
    "order_id": "A",
    "user_id": 5,
    "status": "new",
    "created_at": "2025-03-01T10:00:00Z",
    "updated_at": "2025-03-01T10:00:00Z",
    "total": "10.50",
    "items": [],
    "snapshot_date": "2025-03-01",
}


def event(number, **values):
    return json.dumps(EVENT | {"event_id": number} | values)


def order(name, **values):
    return json.dumps(ORDER | {"order_id": name} | values)


def written(message, key, text):
    """The message with one value exactly as written."""
    return json.dumps(message | {key: "@"}).replace('"@"', text)


def write_draft(site):
    folder = site.folder / "sql/migrations/clickhouse"
    folder.mkdir(parents=True, exist_ok=True)
    text = "\n".join(map(str, clickhouse_steps(Project.open())))
    (folder / f"{len(list(folder.iterdir())) + 1}_drafted.sql").write_text(text)
    return text


@dataclass
class Feeds:
    site: Site
    now: datetime = START

    def wait(self, days):
        self.now += timedelta(days)

    def declare_taps(self, columns):
        """A feed of the project's own, with the key `id` and these columns."""
        for name, header in {
            "stg.taps_raw": "feed: taps, keep_days: 3",
            "ods.taps": f"parses: stg.taps_raw, key: [id], columns: {{id: UInt8, {columns}}}",
            "ods.taps_errors": "rejects_of: ods.taps, keep_days: 9",
        }.items():
            self.site.write(name, f"/*\n{{description: Taps, engine: clickhouse, {header}}}\n*/")

    def land(self, name, content, age=3600):
        """`content` is lines, or the file's bytes."""
        path = Settings.load().landing_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = "".join(f"{line}\n" for line in content).encode()
            content = gzip.compress(content) if name.endswith(".gz") else content
        path.write_bytes(content)
        os.utime(path, (time.time() - age,) * 2)
        return path

    def rows(self, sql):
        with ClickHouse(Settings.load()).session() as session:
            return session.rows(sql)

    def column(self, sql):
        return [value for (value,) in self.rows(sql)]

    def delete(self, local, where):
        with ClickHouse(Settings.load()).session() as session:
            session.delete(local, where)

    def events(self):
        return self.column("SELECT event_id FROM ods.event_v ORDER BY 1")

    def rejects(self, source="event"):
        return self.rows(f"SELECT file_name, line_no, error_class, field FROM ods.{source}_errors_dist ORDER BY 1, 2")

    def summary(self):
        rows = self.rows("SELECT load_date, source, error_class, error_rows FROM dm.dq_errors_daily_v")
        assert len({row[:3] for row in rows}) == len(rows)
        return {((day - DAY).days, source, error_class): count for day, source, error_class, count in rows}

    def faults(self, *selections):
        """What an audit finds."""
        outcomes = self.site.run(*selections, audit=True)
        assert all(outcome.checks for outcome in outcomes.values())
        return [result.message for outcome in outcomes.values() for result in outcome.results]

    @property
    def project(self):
        return Project.open()
