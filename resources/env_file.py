"""Reads a project's `.env.NAME`. python-dotenv skips a line that it cannot read, and here that is an error."""

import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from resources.errors import UsageError


def read_env_file(file: Path) -> dict[str, str]:
    """Returns the file's variables, or none if there is no file. No message quotes a line: it may hold a password."""
    if not (file.exists() or file.is_symlink()):
        return {}
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8. Save it as that.") from None
    values = {}
    for name, value, (statement, start), is_unreadable in parse_stream(io.StringIO(text)):
        line = start + statement.removesuffix(statement.lstrip()).count("\n")
        if name is None and not is_unreadable:
            continue
        if name is None or value is None or not re.fullmatch(r"\w+", name):
            raise UsageError(
                f"{file}, line {line}, cannot be read. Write NAME=VALUE, close any quote, start a comment with #, "
                "and save the file as UTF-8."
            )
        if swallowed := re.search(r"(DWH_\w+) *=", value):
            raise UsageError(
                f"{file}, line {line}: {swallowed[1]} is inside the value of {name}. "
                "Give each setting a line of its own, and close any quote."
            )
        values[name] = value
    return values
