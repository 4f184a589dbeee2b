import gzip
import os
import signal
import time

from dwh_assets.loading.inputs.messages.lines import LONGEST_LINE
from resources.settings import Settings
from tests.clickhouse.feeds import DAY, EVENTS, event


def test_a_file_is_taken_once_however_it_is_saved(feeds):
    lines = [event(1), "", "oops", " \t", "oops", event(2)]
    text = "\n".join(lines).encode()
    feeds.land("events/a.jsonl", b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    feeds.land("events/b.jsonl.gz", gzip.compress(text[:50]) + gzip.compress(text[50:] + b"\n"))
    feeds.land("events/.c.jsonl", [event(3)])
    feeds.site.sync(EVENTS)
    feeds.land("events/old/a.NDJSON", text)
    feeds.site.sync(EVENTS)
    assert feeds.rows("SELECT line_no, raw_text FROM stg.events_raw_dist ORDER BY 1") == [
        (number, line) for number, line in enumerate(lines, 1) if line.strip()
    ]
    assert feeds.events() == [1, 2]
    assert feeds.rejects() == [("a.jsonl", 3, "not_an_object", ""), ("a.jsonl", 5, "not_an_object", "")]


def test_a_growing_file_is_never_taken_half_or_twice(feeds):
    path = feeds.land("events/a.jsonl", ["oops", event(1)])
    with path.open("a") as writer:
        writer.write(event(2)[:30])
        writer.flush()
        os.utime(path, (time.time() - 5,) * 2)
        feeds.site.sync(EVENTS)
    [warning] = feeds.site.sync(EVENTS).get("stg.events_raw").results
    assert "a.jsonl stops in the middle of a message" in warning.message
    assert feeds.events() == []
    for more, events in ((event(2)[30:], [1, 2]), (f"\n{event(3)}\noops\n", [1, 2, 3])):
        feeds.land("events/a.jsonl", path.read_bytes() + more.encode(), age=5)
        feeds.site.sync(EVENTS)
        assert feeds.events() == events
    assert [line for _, line, *_ in feeds.rejects()] == [1, 5]
    assert feeds.column("SELECT count() FROM stg.events_raw_dist") == [5]


def test_unreadable_files_are_named_and_stop_no_other(feeds):
    def padded(number, size):
        return event(number, url="/" * (size - len(event(number, url=""))))

    cut = feeds.land("events/cut.jsonl.gz", gzip.compress("\n".join(map(event, range(10, 900))).encode())[:-40])
    packed = gzip.compress(event(6).encode())
    # No deflate block is of type 3, and the eighth byte from the end is in the checksum.
    garbled = feeds.land("events/garbled.jsonl.gz", packed[:10] + b"\x07" + packed[11:])
    altered = feeds.land("events/altered.jsonl.gz", packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:])
    long = feeds.land("events/long.jsonl", [event(3), padded(4, LONGEST_LINE + 1)])
    feeds.land("events/good.jsonl", [event(1), padded(2, LONGEST_LINE)])
    feeds.land("events/wide.jsonl", event(5).encode("utf-16"))
    outcomes = feeds.site.sync(EVENTS)
    [failure] = outcomes["stg.events_raw"].failures
    assert all(f"{archive.name} cannot be read" in failure for archive in (cut, garbled, altered))
    assert "long.jsonl has more than 1,048,576 bytes in line 2" in failure
    assert "wide.jsonl is rejected, because it is not UTF-8" in outcomes["ods.event"].results[0].message
    assert feeds.events() == [1, 2]
    assert feeds.site.days("held") == {("stg.events_raw", DAY)}

    feeds.wait(1)
    for path in (long, garbled, altered):
        path.unlink()
    feeds.land(f"events/{cut.name}", [event(10)])
    feeds.site.sync(EVENTS)
    assert feeds.events() == [1, 2, 10]
    assert feeds.site.days("held") == set()


def test_a_sync_killed_while_it_writes_is_finished_by_the_next(feeds):
    lines = 40_000
    feeds.land("events/a.jsonl", (event(n) if n % 100 else "oops" for n in range(lines)))
    process = feeds.site.start("sync", "--select", EVENTS)
    parts = Settings.load().home / "clickhouse/store"
    before = set(parts.glob("*/*/*_*"))
    while process.poll() is None and not set(parts.glob("*/*/*_*_*_*")) - before:
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    feeds.site.sync(EVENTS)
    counts = "SELECT count() FROM stg.events_raw_dist", "SELECT count() FROM ods.event_dist"
    assert [feeds.column(count) for count in counts] == [[lines], [lines - lines // 100]]
    assert len(feeds.rejects()) == lines // 100
