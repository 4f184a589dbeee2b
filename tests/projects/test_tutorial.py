import os
import re
import shlex
import subprocess
import sys

import pytest

from resources.embedded.postgres import EmbeddedPostgres
from tests.site import ROOT

BLOCK = re.compile(r"(?:Save this as `(?P<path>[^`]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)
BLOCKS = list(BLOCK.finditer((ROOT / "docs/tutorial.md").read_text()))


def tutorial_as_script():
    """All but the installation, whose block is of the kind `console`."""
    return "".join(
        f"printf %s {shlex.quote(block['text'])} > {block['path']}\n" if block["path"] else block["text"]
        for block in BLOCKS
        if block["path"] or block["kind"] == "sh"
    )


def test_the_tutorial_shows_the_files_that_the_airline_has():
    files = {block["path"]: block["text"] for block in BLOCKS if block["path"]}
    assert len(files) == 2
    assert files == {path: (ROOT / path).read_text() for path in files}


@pytest.mark.servers
def test_the_tutorials_commands_work(tmp_path):
    script = f'dwh() {{ {shlex.quote(sys.executable)} -m dwh_assets.cli "$@"; }}\n{tutorial_as_script()}'
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DWH_")}
    try:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=600,
        )
    finally:
        EmbeddedPostgres(tmp_path / "airline/.dwh").stop()
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in (block["text"] for block in BLOCKS if block["kind"] == "text"):
        assert shown in done.stdout
    assert "days,runs\n4,2\n" in done.stdout
