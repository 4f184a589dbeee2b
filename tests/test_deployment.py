"""What can be told of docker-compose.yml without a Docker engine."""

import re

import pytest
import yaml

from tests.site import ROOT

TEXT = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_pinned_watched_and_on_loopback(name):
    service = SERVICES[name]
    assert "build" in service or re.search(r":\d+\.\d+", service["image"])
    assert "healthcheck" in service or service["restart"] == "no"
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert all((ROOT / mount.split(":")[0]).is_file() for mount in service.get("volumes", []) if mount[0] == ".")


def test_every_password_must_be_set_and_the_example_lists_it_empty():
    passwords = dict(re.findall(r"\$\{(\w+_PASSWORD)(:.)?", TEXT))
    assert set(passwords.values()) == {":?"}
    assert set(passwords) == set(re.findall(r"^(\w+_PASSWORD)=$", (ROOT / ".env.example").read_text(), re.MULTILINE))
