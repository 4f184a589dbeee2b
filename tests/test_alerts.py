import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import psycopg2.extensions
import pytest

from dwh_assets.alerts import send_alerts
from dwh_assets.definitions.alerts import alert_definitions
from dwh_assets.loading.request import Request
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.project import Project
from resources.notifier import channels_of
from resources.settings import Settings
from tests.report.shop import BUYER, open_shop
from tests.site import ROOT

SECRET = "s3cret-token"


class Receiver(HTTPServer):
    """Takes Apprise's json:// messages. The first part of the path names an inbox."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.messages = []
        self.refusing = set()

    def url(self, inbox):
        return f"json://127.0.0.1:{self.server_port}/{inbox}/{SECRET}"

    def take(self):
        """(inbox, title) of each message since the last call. Their bodies are left in `bodies`."""
        messages, self.messages = self.messages, []
        self.bodies = [message["message"] for _, message in messages]
        return sorted((inbox, message["title"].removeprefix("[dwh dev] ")) for inbox, message in messages)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox, message = self.path.split("/")[1], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if inbox not in self.server.refusing:
            self.server.messages.append((inbox, message))
        self.send_response(503 if inbox in self.server.refusing else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(site, monkeypatch):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DWH_ALERTS", server.url("all"))
        monkeypatch.setenv("DWH_ALERTS_SALES_TEAM", server.url("sales"))
        yield server
        server.shutdown()


@pytest.fixture
def shop(site):
    return open_shop(site)


def run(audit=False):
    """Ends as a run under Dagster does. Returns the warnings."""
    project = Project.open()
    tables, none = frozenset(project.catalog.by_name), frozenset()
    request = Request(str(uuid.uuid4()), none if audit else tables, audits=tables if audit else none)
    with take_turn(project.catalog, project.engines) as turn, Scheduler(turn, request) as scheduler:
        scheduler.finish()
        return send_alerts(turn, scheduler.errors(), request.audits)


def test_the_owner_hears_once_of_each_held_day_and_once_of_the_recovery(shop, receiver):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 3")
    shop.dwh("sync", status=1)
    assert receiver.take() == [("sales", "Failed: ods.orders")]
    assert "ods.orders, 2025-03-04: 1 row fails amount_is_positive (id 3)" in receiver.bodies[0]

    shop.source("UPDATE orders SET amount = -2 WHERE id IN (3, 4)")
    assert (run(), run(), receiver.take()) == ([], [], [])

    shop.source("UPDATE orders SET amount = -2 WHERE id = 1")
    run(), run()
    assert receiver.take() == [("sales", "Failed: ods.orders")]
    assert receiver.bodies[0].startswith("ods.orders, 2025-03-03: 1 row fails")
    assert "2025-03-04" not in receiver.bodies[0]

    shop.source("UPDATE orders SET amount = 10 WHERE id IN (1, 3, 4)")
    run(), run()
    assert receiver.take() == [("sales", "Recovered: ods.orders")]


def test_a_waiting_table_and_a_warning_are_no_faults(shop, receiver):
    shop.source("UPDATE orders SET region = '' WHERE id = 1; UPDATE orders SET amount = 700 WHERE id = 5")
    run(), run()
    assert {table for table, _ in shop.days("waiting")} == {"ods.orders", "dm.sales"}
    assert shop.value("SELECT count(*) FROM dq.results WHERE status = 'warned'") == 1
    assert receiver.take() == [("all", "Failed: stg.orders")]


def test_a_held_day_that_comes_to_wait_has_not_recovered(shop, receiver):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    run()
    shop.source("UPDATE orders SET region = '' WHERE id = 1")
    run(), run()
    assert [table for table, _ in shop.days("held")] == ["stg.orders"]
    assert receiver.take() == [("all", "Failed: stg.orders"), ("sales", "Failed: ods.orders")]

    shop.source("UPDATE orders SET region = 'north', amount = 10 WHERE id = 1")
    run()
    assert receiver.take() == [("all", "Recovered: stg.orders"), ("sales", "Recovered: ods.orders")]


def test_a_failed_audit_stands_until_its_day_is_rebuilt(shop, receiver):
    shop.rows("UPDATE dm.sales SET amount = 99 WHERE day = '2025-04-01'")
    run(audit=True), run(audit=True)
    assert receiver.take() == [("all", "Failed: dm.sales")]
    assert "dm.sales, 2025-04-01" in receiver.bodies[0]

    run()
    assert receiver.take() == [("all", "Recovered: dm.sales")]


def test_an_error_is_told_without_the_personal_value_and_no_audit_ends_it(shop, receiver):
    shop.source("UPDATE orders SET note = 'cast', buyer = %s WHERE id = 1", f'{BUYER} "the Pen" O\'Quill')
    run()
    assert receiver.take() == [("sales", "Failed: ods.orders")]
    assert receiver.bodies[0].endswith("integer: ***")
    assert "Quill" not in str(shop.rows("SELECT * FROM meta.errors"))

    project = Project.open()
    with take_turn(project.catalog, project.engines) as turn:
        send_alerts(turn, {"ods.orders": None}, audits={"ods.orders"})
    assert receiver.take() == []

    shop.source("UPDATE orders SET note = '1'")
    run()
    assert receiver.take() == [("sales", "Recovered: ods.orders")]


def test_an_error_before_any_load_is_that_of_the_first_tables(shop, receiver):
    shop.source("ALTER TABLE orders RENAME TO gone")
    shop.dwh("sync", status=1)
    assert receiver.take() == [("all", "Failed: stg.orders")]

    shop.source("ALTER TABLE gone RENAME TO orders")
    run()
    assert receiver.take() == [("all", "Recovered: stg.orders")]


def test_an_idle_sync_ends_an_error_and_tries_alerts_again(shop, receiver):
    shop.source("ALTER TABLE orders RENAME TO gone")
    process = shop.start("sync")
    assert "orders" in process.communicate()[1]
    assert receiver.take() == [("all", "Failed: stg.orders")]

    shop.source("ALTER TABLE gone RENAME TO orders")
    receiver.refusing = {"all"}
    assert "will be tried again" in shop.dwh("sync").stderr
    receiver.refusing = set()
    assert shop.dwh("sync").stdout == "Nothing has changed.\n"
    assert receiver.take() == [("all", "Recovered: stg.orders")]


def test_an_alert_is_tried_again_only_where_it_was_not_taken(shop, receiver, monkeypatch, caplog):
    monkeypatch.setenv("DWH_ALERTS_SALES_TEAM", f"{receiver.url('chat')}, {receiver.url('mail')}")
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    for title, amount in (("Failed: ods.orders", -1), ("Recovered: ods.orders", 10)):
        shop.source("UPDATE orders SET amount = %s WHERE id = 1", amount)
        receiver.refusing = {"mail"}
        [warning] = run()
        assert "URL 2 of DWH_ALERTS_SALES_TEAM" in warning
        assert SECRET not in warning + caplog.text + str(shop.rows("SELECT * FROM meta.alerts"))
        assert receiver.take() == [("chat", title)]

        receiver.refusing = set()
        assert (run(), run(), receiver.take()) == ([], [], [("mail", title)])


def tick(context):
    project = Project.open()
    [sensor] = alert_definitions(project.catalog, project.settings).sensors
    return sensor(context).skip_message


def test_everyone_hears_once_that_the_warehouse_is_down_and_once_that_it_is_back(shop, receiver, monkeypatch):
    context = dg.build_sensor_context()
    with monkeypatch.context() as patch:
        patch.setenv("DWH_GREENPLUM_DSN", psycopg2.extensions.make_dsn(shop.warehouse_dsn, dbname="gone"))
        receiver.refusing = {"sales"}
        tick(context)
        assert receiver.take() == [("all", "Failed: the warehouse")]
        assert receiver.bodies[0].startswith("Cannot connect to the warehouse")
        receiver.refusing = set()
        tick(context), tick(context)
        assert receiver.take() == [("sales", "Failed: the warehouse")]
    tick(context), tick(context)
    assert receiver.take() == [("all", "Recovered: the warehouse"), ("sales", "Recovered: the warehouse")]


def test_a_sensor_delivers_what_a_run_could_not(shop, receiver):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    receiver.refusing = {"sales"}
    run()
    context = dg.build_sensor_context()
    assert "will be tried again" in tick(context)
    receiver.refusing = set()
    assert tick(context) == "No alert is waiting."
    assert receiver.take() == [("sales", "Failed: ods.orders")]


def test_a_mistaken_setting_is_named_and_its_value_is_not(shop, receiver, monkeypatch, caplog):
    monkeypatch.setenv("DWH_ALERTS_SALES_TEAM", f"slak://{SECRET}")
    monkeypatch.setenv("DWH_ALERTS_SALSE", receiver.url("nobody"))
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    unknown_owner, bad_url = run()
    assert unknown_owner.startswith("DWH_ALERTS_SALSE gets no alerts")
    assert "URL 1 of DWH_ALERTS_SALES_TEAM is no Apprise URL" in bad_url
    assert SECRET not in bad_url + caplog.text + repr(Settings.load())


def test_an_owner_without_a_setting_is_reached_at_the_common_one(site, monkeypatch):
    mail, chat = "mailto://user:pass@example.com?to=a@example.com,b@example.com", "tgram://1:a/2"
    (site.folder / ".env.dev").write_text(f"DWH_ALERTS={mail},{chat}\nDWH_ALERTS_ANN_EXAMPLE_COM={chat}\n")

    def urls(owner):
        return [channel.url.get_secret_value() for channel in channels_of(Settings.load(), owner)]

    assert urls("finance") == urls(None) == [mail, chat]
    assert urls("ann@example.com") == [chat]


def test_apprise_is_not_imported_while_there_is_nothing_to_send(shop, receiver):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    run()
    script = """if True:
        import sys
        from dwh_assets.alerts import send_alerts
        from dwh_assets.loading.run.turn import view_without_lock
        from dwh_assets.project import Project
        project = Project.open()
        with view_without_lock(project.catalog, project.engines) as turn:
            print(send_alerts(turn, {"ods.orders": None}), "apprise" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "[] False\n"
    assert receiver.take() == [("sales", "Failed: ods.orders")]


def test_a_fault_that_returns_is_told_while_another_stands(shop, receiver):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")  # an old day that nobody mends
    run()
    shop.source("UPDATE orders SET note = 'cast' WHERE id = 5")  # the whole load errors
    run()
    assert len(receiver.take()) == 2
    shop.source("UPDATE orders SET note = '1' WHERE id = 5")
    run()
    assert shop.rows("SELECT * FROM meta.errors") == []
    receiver.take()
    shop.source("UPDATE orders SET note = 'cast' WHERE id = 6")  # and again, later
    run()
    assert shop.rows("SELECT table_name FROM meta.errors") == [("ods.orders",)]
    assert receiver.take() == [("sales", "Failed: ods.orders")]
