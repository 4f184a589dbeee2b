import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import sqlalchemy
from psycopg2.extensions import parse_dsn

from resources.embedded import postgres_programs
from resources.embedded.postgres import EmbeddedPostgres
from resources.errors import DwhError

PRINT_DSN = """
import pathlib, sys
from resources.embedded.postgres import EmbeddedPostgres
print(EmbeddedPostgres(pathlib.Path(sys.argv[1])).dsn("shared"), flush=True)
sys.stdin.read()
"""


def value(dsn, statement):
    with closing(psycopg2.connect(dsn)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


def client(home):
    return subprocess.Popen(
        [sys.executable, "-c", PRINT_DSN, home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def socket_folder(dsn):
    return Path(parse_dsn(dsn)["host"])


@pytest.fixture
def home(tmp_path):
    private = tmp_path / "private"
    private.mkdir(mode=0o700)
    return private / ("a long name, with spaces, 'quotes', $signs and é " * 3)


@pytest.fixture
def server(home):
    server = EmbeddedPostgres(home)
    yield server
    server.stop()


def test_asking_after_a_server_creates_nothing(server, home):
    assert not server.is_running()
    assert not server.stop()
    assert not home.exists()


def test_starts_on_demand_and_keeps_its_data_and_dsn_over_a_restart(server):
    dsn = server.dsn("first")
    value(dsn, "CREATE TABLE kept AS SELECT 'Ёж' AS word; SELECT 1")
    assert value(server.dsn("second"), "SELECT to_regclass('kept')") is None
    assert server.stop()
    assert not server.is_running()

    assert server.dsn("first") == dsn
    engine = sqlalchemy.create_engine(dsn.replace("postgresql:", "postgresql+psycopg2:"), poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        assert connection.scalar(sqlalchemy.text("SELECT word FROM kept")) == "Ёж"


def test_is_closed_to_other_users_and_loosens_no_permissions(server, home):
    dsn = server.dsn("private")
    assert value(dsn, "SHOW listen_addresses") == ""
    for folder in (socket_folder(dsn), home / "postgres", home.parent):
        assert (folder.stat().st_uid, stat.S_IMODE(folder.stat().st_mode)) == (os.geteuid(), 0o700)

    socket_folder(dsn).chmod(0o755)
    with pytest.raises(DwhError, match="not private"):
        server.dsn("private")


def test_processes_that_start_together_share_one_server(server, home):
    clients = [client(home) for _ in range(4)]
    printed = {process.communicate()[0].strip() for process in clients}
    assert printed == {server.dsn("shared")}
    assert (home / "postgres/server.log").read_text().count("ready to accept connections") == 1


def test_outlives_ctrl_c_in_the_terminal_that_started_it(server, home):
    with client(home) as process:
        dsn = process.stdout.readline().strip()
        os.killpg(process.pid, signal.SIGINT)
    assert value(dsn, "SELECT current_database()") == "shared"


def test_recovers_from_a_kill_even_when_the_pid_is_reused(server, home):
    dsn = server.dsn("durable")
    value(dsn, "CREATE TABLE kept AS SELECT 7 AS n; SELECT 1")
    pid_file = home / "postgres/data/postmaster.pid"
    pid, rest = pid_file.read_text().split("\n", 1)
    os.kill(int(pid), signal.SIGKILL)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        pid_file.write_text(f"{bystander.pid}\n{rest}")
        assert value(server.dsn("durable"), "SELECT n FROM kept") == 7
        assert bystander.poll() is None


def test_recovers_when_its_socket_is_cleaned_away(server):
    dsn = server.dsn("cleaned")
    shutil.rmtree(socket_folder(dsn))
    assert server.dsn("cleaned") == dsn
    assert value(dsn, "SELECT current_database()") == "cleaned"


def test_a_failed_start_quotes_the_log(server, home):
    sockets = socket_folder(server.dsn("postgres"))
    server.stop()
    (home / "postgres/data/postgresql.auto.conf").write_text("no_such_setting = 1\n")
    with pytest.raises(DwhError, match=r"(?s)did not start.*no_such_setting"):
        server.dsn("postgres")
    sockets.rmdir()


def test_programs_are_chosen_by_version_and_installed_only_as_a_last_resort(tmp_path, monkeypatch):
    banners = {"13": "(PostgreSQL) 13.9", "15": "(PostgreSQL) 15.4", "16": "(PostgreSQL) 16.1", "gp": "(Greenplum) 17"}
    for version, banner in banners.items():
        folder = tmp_path / version / "bin"
        folder.mkdir(parents=True)
        for program in ("initdb", "pg_ctl", "postgres"):
            (folder / program).write_text(f"#!/bin/sh\necho 'postgres {banner}'\n")
            (folder / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "13/bin"))
    monkeypatch.setattr(postgres_programs, "DEBIAN_VERSIONS", tmp_path)
    monkeypatch.setattr(postgres_programs, "_from_conda_forge", lambda major: f"installed {major}")

    assert postgres_programs.find_programs() == tmp_path / "16/bin"
    assert postgres_programs.find_programs(15) == tmp_path / "15/bin"
    assert postgres_programs.find_programs(17) == "installed 17"


def test_a_new_home_is_closed_to_other_users(tmp_path):
    server = EmbeddedPostgres(tmp_path / "home")
    server.dsn("postgres")
    server.stop()
    assert stat.S_IMODE((tmp_path / "home").stat().st_mode) == 0o700
