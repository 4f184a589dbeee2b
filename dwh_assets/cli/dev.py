"""`dwh dev`."""

import fcntl
import os
import socket
import sys

from dwh_assets.loading.turn import look
from dwh_assets.project import Project
from resources import dagster_home
from resources.errors import UsageError

LOOPBACK = "127.0.0.1"


def run_dev(project: Project, port: int) -> None:
    """Becomes `dagster dev`, once all that it would stumble over has been ruled out."""
    settings = project.settings
    settings.first_day()
    with look(project.catalog, project.engines), settings.dagster_storage().session():
        environment = os.environ | dagster_home.environment(settings)
    # Two daemons on one storage would each run the sensors. The lock lasts as long as the process.
    lock = os.open(settings.home / "dev.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(f"dwh dev is already running for {settings.home}. Use that one, or stop it first.") from None
    os.set_inheritable(lock, True)
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} is not free ({os.strerror(error.errno or 0)}). Give another with --port."
        ) from None
    workspace = settings.project / "workspace.yaml"
    code = ["-w", str(workspace)] if workspace.is_file() else ["-m", "dwh_assets.definitions.location"]
    print(f"The UI will be at http://{LOOPBACK}:{port}. Ctrl-C stops it.", flush=True)
    options = ["--host", LOOPBACK, "--port", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]
    command = [sys.executable, "-W", "ignore", "-m", "dagster", "dev", *code, *options]
    os.execve(sys.executable, command, environment)
