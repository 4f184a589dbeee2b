"""`dwh dev`."""

import fcntl
import json
import os
import signal
import socket
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from dwh_assets.definitions.files import signature
from dwh_assets.loading.run.turn import view_without_lock
from dwh_assets.project import Project
from resources.dagster import home as dagster_home
from resources.errors import UsageError

LOOPBACK = "127.0.0.1"
_LOCATION = {"module_name": "dwh_assets.definitions.location", "location_name": "warehouse"}


def run_dev(project: Project, port: int) -> None:
    """Checks the settings, the databases and the port, and then replaces this process by `dagster dev`."""
    settings = project.settings
    settings.first_day()
    with view_without_lock(project.catalog, project.engines), settings.dagster_storage().session():
        environment = os.environ | dagster_home.environment(settings)
    # Two daemons on one storage would each run the sensors.
    if (lock := take_lock(settings.home)) is None:
        raise UsageError(f"dwh dev is already running for {settings.home}. Use that one, or stop it first.")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} is not free ({os.strerror(error.errno or 0)}). Give another with --port."
        ) from None
    workspace = settings.project / "workspace.yaml"
    if not workspace.is_file():
        workspace = Path(environment["DAGSTER_HOME"], "workspace.yaml")
        workspace.write_text(json.dumps({"load_from": [{"python_module": _LOCATION}]}))
    options = ["--host", LOOPBACK, "--port", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]
    print("Starting Dagster. Ctrl-C stops it.", flush=True)
    # A shell starts a background job with SIGINT ignored, and Dagster stops its runs and itself by that signal.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    dagster = os.getpid()
    if not os.fork():
        os.close(lock)
        _accompany(dagster, port, project)
        os._exit(0)
    os.set_inheritable(lock, True)
    # Dagster would read a .env in the current folder, and so other settings than the other commands do.
    os.chdir(environment["DAGSTER_HOME"])
    os.execve(
        sys.executable,
        [sys.executable, "-W", "ignore", "-m", "dagster", "dev", "-w", str(workspace), *options],
        environment,
    )


def take_lock(home: Path) -> int | None:
    """Takes the home's lock for `dwh dev` until this process ends. Returns None if another process has it."""
    lock = os.open(home / "dev.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _accompany(dagster: int, port: int, project: Project) -> None:
    """Runs beside `dagster dev`: says when the UI is up, reloads edited table files, and stops what it leaves."""

    def defined_by() -> object:
        # The demo's first and last day are those of the partitions.
        return signature(project.catalog.folder), project.settings.demo

    loaded, is_up = defined_by(), False
    while os.getppid() == dagster:
        if not is_up:
            if is_up := _ask(port, "{ version }"):
                print(f"The UI is at http://{LOOPBACK}:{port}", flush=True)
        elif (current := defined_by()) != loaded and _ask(port, "mutation { reloadWorkspace { __typename } }"):
            loaded = current
            print("Reloaded the definitions.", flush=True)
        time.sleep(0.5)
    # The process group is ended only if it is this command's own. Any other has unrelated programs in it.
    if is_up and os.getpgrp() == dagster and _ask(port, "{ version }"):
        os.killpg(dagster, signal.SIGTERM)


def _ask(port: int, query: str) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(LOOPBACK, port, timeout=300)) as ui:
        ui.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
        return ui.getresponse().status == 200
    return False
