"""Every database behind PgBouncer in session mode."""

import os
import shutil
import socket
import subprocess
import tempfile

import psycopg2.extensions
import pytest

from resources.embedded.postgres import AS_NOBODY
from tests import shop
from tests.waiting import wait_for

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = [pytest.mark.servers, pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")]
SETTINGS = ("DWH_SHOP_DSN", "DWH_GREENPLUM_DSN", "DWH_DAGSTER_DSN")


@pytest.fixture
def pooled(site, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    servers = {name: psycopg2.extensions.parse_dsn(os.environ[name]) for name in SETTINGS}
    databases = "\n".join(f"{name} = {psycopg2.extensions.make_dsn(**dsn)}" for name, dsn in servers.items())
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        file.write(f"[databases]\n{databases}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n")
        file.write("unix_socket_dir =\npool_mode = session\nauth_type = any\n")
        file.flush()
        # PgBouncer refuses to be root, as PostgreSQL does.
        as_server = AS_NOBODY if os.geteuid() == 0 else ()
        with subprocess.Popen([*as_server, PGBOUNCER, file.name], stderr=subprocess.DEVNULL) as pooler:
            try:
                wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, 30)
                for name in SETTINGS:
                    monkeypatch.setenv(name, f"postgresql://anyone@127.0.0.1:{port}/{name}")
                yield site
            finally:
                pooler.kill()


def test_one_sync_after_another_works_through_a_pooler(pooled):
    shop.create(pooled)
    for _ in range(3):
        pooled.source("UPDATE items SET price = price + 1")
        pooled.dwh("sync")
        shop.assert_right(pooled)
    pooled.dwh("check")
