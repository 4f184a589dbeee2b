"""A settings file gives what its author meant, or an error. A skipped time zone would fix a warehouse to UTC."""

import pytest

from resources.errors import UsageError
from resources.settings import Settings
from tests.conftest import without_settings

DSN = "postgresql://me:hunter2@db/shop?sslmode=require"


@pytest.fixture
def load(tmp_path, monkeypatch):
    without_settings(monkeypatch)
    monkeypatch.setenv("DWH_PROJECT", str(tmp_path))

    def loaded(text, encoding="utf-8"):
        (tmp_path / ".env.dev").write_bytes(text.encode(encoding))
        return Settings.load()

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeffDWH_TIMEZONE=Europe/Moscow\r\nDWH_SHOP_DSN={DSN}\r\n",
        f"# Пояс\r\r  export DWH_TIMEZONE = 'Europe/Moscow' # ours\rDWH_SHOP_DSN=\"{DSN}\"",
        f"DWH_TIMEZONE=UTC\nDWH_WORKERS=\nPGAPPNAME=x\nDWH_SHOP_DSN={DSN}  \nDWH_TIMEZONE=Europe/Moscow\n",
    ],
)
def test_ordinary_spellings_give_the_same_settings(load, text):
    settings = load(text)
    assert (settings.timezone, settings.source_dsn("shop"), settings.workers) == ("Europe/Moscow", DSN, 3)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("DWH_TIMEZONE: Europe/Moscow", "line 3, cannot be read"),
        ("DWH_TIMEZONE:Europe/Moscow", "line 3, cannot be read"),
        ("DWH_TIMEZONE Europe/Moscow", "line 3, cannot be read"),
        ("DWH_TIMEZONE:=Europe/Moscow", "line 3, cannot be read"),
        ("set DWH_TIMEZONE=Europe/Moscow", "line 3, cannot be read"),
        ('$env:DWH_TIMEZONE="Europe/Moscow"', "line 3, cannot be read"),
        ("\ufeffDWH_TIMEZONE=Europe/Moscow", "line 3, cannot be read"),
        ('DWH_TIMEZONE="Europe/Moscow', "line 3, cannot be read"),
        (f"DWH_GREENPLUM_DSN:{DSN}", "line 3, cannot be read"),
        (f"DWH_SHOP_DSN={DSN} DWH_TIMEZONE=Europe/Moscow", "line 3: DWH_TIMEZONE is inside the value of DWH_SHOP_DSN"),
        (f"DWH_SHOP_DSN='{DSN}\nDWH_TIMEZONE=Europe/Moscow\nX=1'", "DWH_TIMEZONE is inside the value"),
        ("dwh_timezone=Europe/Moscow", "Did you mean DWH_TIMEZONE"),
        ("TIMEZONE=Europe/Moscow", "Did you mean DWH_TIMEZONE"),
        ("DHW_TIMEZONE=Europe/Moscow", "Did you mean DWH_TIMEZONE"),
        (f"GREENPLUM_DSN={DSN}", "Did you mean DWH_GREENPLUM_DSN"),
        ("DWH_TZ=Europe/Moscow", "DWH_TZ is no setting. The settings are .*DWH_TIMEZONE"),
    ],
)
def test_a_line_that_would_be_skipped_is_an_error_without_its_password(load, line, said):
    with pytest.raises(UsageError, match=rf"\.env\.dev.*{said}") as refusal:
        load(f"DWH_WORKERS=2\n\n{line}\n")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1251"])
def test_a_file_in_another_encoding_is_named(load, encoding):
    with pytest.raises(UsageError, match=r"\.env\.dev.*UTF-8"):
        load(("# Пояс\n" if encoding == "cp1251" else "# Zone\n") + "DWH_TIMEZONE=Europe/Moscow\n", encoding)
