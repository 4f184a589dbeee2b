"""A private PostgreSQL cluster in the home, started on demand and reached through a private unix socket."""

import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psycopg2
from filelock import FileLock
from psycopg2 import sql

from resources.embedded.postgres_programs import find_programs
from resources.errors import DwhError

SUPERUSER = "postgres"
# Only part of the socket's name. It is spelled out so that PGPORT cannot change it.
PORT = 5432
# Long enough to replay or flush max_wal_size on a slow disk.
PATIENCE_SECONDS = 300
POLL_SECONDS = 0.02
LOW_DISK_MB = 64

NOBODY = 65534
# PostgreSQL refuses to run as root, and another user cannot reach a home under a folder such as /root. So root's
# server runs as nobody and keeps one capability, access to files. Unlike a user namespace, this is allowed in a
# default Docker container. Without no_setuid_fixup, access(2) would ignore the capability.
AS_NOBODY = (
    "setpriv",
    f"--reuid={NOBODY}",
    f"--regid={NOBODY}",
    "--clear-groups",
    "--inh-caps=-all,+dac_override",
    "--ambient-caps=+dac_override",
    "--securebits=+no_setuid_fixup",
)

# Texts sort by their bytes, which is fast, and this locale tells lower() and patterns what their letters are.
LETTERS = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
# The indexes of an expression, of some rows, or of an extension's type such as citext.
_REINDEX = """
DO $$ DECLARE name regclass; BEGIN
    FOR name IN SELECT indexrelid FROM pg_index
        WHERE indexprs IS NOT NULL OR indpred IS NOT NULL OR 16384 <= ANY(indclass)
    LOOP EXECUTE 'REINDEX INDEX ' || name; END LOOP;
END $$
"""


class EmbeddedPostgres:
    """The cluster under `home/postgres`. Any number of processes may use it at once."""

    def __init__(self, home: Path) -> None:
        self._folder = home.resolve() / "postgres"
        self._data = self._folder / "data"
        self._log = self._folder / "server.log"
        # Every server process inherits a lock on this file. Unlike a pid, it cannot outlive them or be reused.
        self._alive = self._folder / "alive.lock"

    def dsn(self, database: str) -> str:
        """Return the URI of a database, having started the server and created the database if need be."""
        with self._explained():
            if not (self.is_running() and self._accepts(database)):
                with self._exclusively():
                    self._ensure_server()
                    self._ensure_database(database)
            return self._uri(database)

    def learn_letters(self, database: str) -> None:
        """Gives LETTERS to a database that was made with LC_CTYPE C. The order of its texts stays as it is."""
        with self._explained():
            update = "UPDATE pg_database SET datctype = %s WHERE datname = current_database() AND datctype = 'C'"
            # Only a new session has the new locale.
            for statement in (update, _REINDEX):
                with (
                    closing(psycopg2.connect(self.dsn(database))) as connection,
                    connection,
                    connection.cursor() as cursor,
                ):
                    cursor.execute(statement, [LETTERS] if statement is update else None)
                    if not cursor.rowcount:
                        return

    def is_running(self) -> bool:
        with self._explained():
            try:
                with self._alive.open() as alive:
                    fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            except FileNotFoundError:
                pass
            return False

    def stop(self) -> bool:
        """Shut the server down, disconnecting its clients. Return whether it was running."""
        if not self.is_running():
            return False
        with self._explained(), self._exclusively():
            self._shut_down()
            shutil.rmtree(self._socket_folder(), ignore_errors=True)
        return True

    def _ensure_server(self) -> None:
        if not self._data.exists():
            self._initialize()
        if not self._socket_folder().exists():
            # A running server is out of reach once /tmp has been cleaned or the home moved.
            self._shut_down()
        started = False
        for _ in self._polling("accept connections"):
            if not self.is_running():
                if started:
                    raise self._failure("did not start")
                self._start()
                started = True
            if self._accepts("postgres"):
                return

    def _ensure_database(self, database: str) -> None:
        with closing(psycopg2.connect(self._uri("postgres"))) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute("SELECT FROM pg_database WHERE datname = %s", [database])
            if not cursor.rowcount:
                cursor.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database)))

    def _initialize(self) -> None:
        # Built aside and renamed, so that an interrupted initdb is never taken for a cluster.
        draft = self._folder / f"draft-{secrets.token_hex(4)}"
        for abandoned in self._folder.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if os.geteuid() == 0:
            os.chown(draft, NOBODY, NOBODY)
        initdb, locale = find_programs() / "initdb", ("--encoding=UTF8", "--locale=C", f"--lc-ctype={LETTERS}")
        self._run(draft, initdb, f"--username={SUPERUSER}", "--auth=trust", *locale)
        with (draft / "postgresql.conf").open("a") as configuration:
            configuration.write("include '../settings.conf'\n")
        (self._folder / "identity").write_text(secrets.token_hex(16))
        draft.rename(self._data)

    def _start(self) -> None:
        programs = find_programs(int((self._data / "PG_VERSION").read_text()))
        sockets = self._socket_folder()
        sockets.mkdir(mode=0o700, exist_ok=True)
        _require_private(sockets)
        (self._folder / "settings.conf").write_text(_settings(sockets))
        with self._alive.open("w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            # PostgreSQL would believe these leftovers if their pid now belonged to another process.
            (self._data / "postmaster.pid").unlink(missing_ok=True)
            (sockets / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
            self._run(self._data, programs / "pg_ctl", "start", "--no-wait", inherit=(alive.fileno(),))

    def _shut_down(self) -> None:
        for _ in self._polling("stop"):
            if not self.is_running():
                return
            # The pid file is missing or empty for a moment at either end of the server's life.
            with suppress(FileNotFoundError, ValueError, ProcessLookupError):
                pid = (self._data / "postmaster.pid").read_text().partition("\n")[0]
                os.kill(int(pid), signal.SIGINT)

    def _run(self, data: Path, program: Path, *arguments: str, inherit: tuple[int, ...] = ()) -> None:
        as_owner = AS_NOBODY if os.geteuid() == 0 else ()
        if as_owner and not shutil.which(as_owner[0]):
            raise DwhError(
                "To run the embedded PostgreSQL as root, install setpriv (util-linux). Or run as an ordinary user."
            )
        with self._log.open("a") as log:
            finished = subprocess.run(
                [*as_owner, program, *arguments],
                # As an argument, the folder's name would pass through a shell inside pg_ctl.
                env={"PGDATA": str(data), "PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "TZ": "UTC"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherit,
                start_new_session=True,
            )
        if finished.returncode:
            raise self._failure(f"could not run {program.name}")

    def _accepts(self, database: str) -> bool:
        try:
            _require_private(self._socket_folder())
            psycopg2.connect(self._uri(database)).close()
        except (FileNotFoundError, psycopg2.OperationalError):
            return False
        return True

    def _uri(self, database: str) -> str:
        return f"postgresql://{SUPERUSER}@/{quote(database, safe='')}?host={self._socket_folder()}&port={PORT}"

    def _socket_folder(self) -> Path:
        """Outside the home, because a socket's path is limited to about 100 bytes.

        The identity tells this cluster from a deleted one at the same path whose server has yet to notice.
        """
        name = (self._folder / "identity").read_bytes() + bytes(self._folder)
        return Path("/tmp") / f"dwh-{hashlib.sha256(name).hexdigest()[:16]}"

    def _exclusively(self) -> FileLock:
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self._folder / "control.lock")

    def _polling(self, goal: str) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(POLL_SECONDS)
        raise self._failure(f"did not {goal} within {PATIENCE_SECONDS} seconds")

    def _failure(self, what: str) -> DwhError:
        # On a full disk, the log may have had no room for the cause.
        if (free := shutil.disk_usage(self._folder).free // 2**20) < LOW_DISK_MB:
            what += f", and its disk has only {free} MB free"
        last_lines = "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])
        return DwhError(f"The embedded PostgreSQL {what}. Its log, {self._log}, ends:\n{last_lines}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, psycopg2.Error) as error:
            raise DwhError(f"The embedded PostgreSQL in {self._folder} cannot be used: {error}") from error


def _require_private(sockets: Path) -> None:
    """The server trusts whoever reaches its socket, so the folder's permissions are the whole of its access control."""
    found = sockets.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise DwhError(f"The embedded PostgreSQL's socket folder {sockets} is not private to this user. Remove it.")


def _settings(sockets: Path) -> str:
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
    settings = {
        "listen_addresses": "",
        "port": PORT,
        "unix_socket_directories": sockets,
        "max_connections": 200,
        "shared_buffers": f"{min(memory_mb // 8, 2048)}MB",
        "work_mem": f"{min(memory_mb // 128, 128)}MB",
        "maintenance_work_mem": f"{min(memory_mb // 32, 512)}MB",
        "effective_cache_size": f"{memory_mb // 2}MB",
        # Parallel queries would otherwise share memory through /dev/shm, of which a container has only 64 MB.
        "dynamic_shared_memory_type": "sysv" if sys.platform == "linux" else "posix",
        "wal_level": "minimal",
        "max_wal_senders": 0,
        "max_wal_size": "8GB",
        "checkpoint_timeout": "15min",
        "random_page_cost": 1.1,
        "jit": "off",
        # A killed client's statement ends, and frees its locks, without running to completion.
        "client_connection_check_interval": "1s",
    }
    lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
    return "# Rewritten at every start. Use ALTER SYSTEM to override a setting.\n" + "".join(lines)
