"""Jinja in table files: the macros of sql/macros/, and the `vars` of sql/project.yaml.

A brace is no SQL outside quotes, so there it is always Jinja. Inside them it may be an array or a pattern, so there
only `{{ ... }}` is Jinja, and only if it starts with a name that is defined.
"""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import jinja2.sandbox

from resources.sql import literal, quote

_OPENS_TAG = re.compile(r"\{(?=[{%#])")
# Stands for a brace that is text while Jinja runs. No SQL can hold it.
_BRACE = "\0"
_MACRO = re.compile(r"\{%[-+]?\s*macro\s+(\w+)")
_BINDS = re.compile(
    r"\{%[-+]?\s*(?:for\s(.*?)\sin\b|(?:set|with)\s([\w\s,]*)|(?:macro\s|call\s*\()(.*?)%\})", re.DOTALL
)
_TAG = r"\{\{.*?\}\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}|\{%.*?%\}|\{#.*?#\}"
_COMMENT = r"--[^\n]*|/\*(?:/\*.*?\*/|.)*?\*/"


def macro_files(sql_folder: Path) -> dict[Path, str]:
    """Another file in that folder is a table of the layer `macros`."""
    texts = {path: path.read_text("utf-8-sig", "replace") for path in sorted(sql_folder.glob("macros/**/[!.]*.sql"))}
    return {path: text for path, text in texts.items() if _MACRO.search(text)}


class Macros:
    """Its methods raise ValueError with the cause."""

    def __init__(self, variables: Mapping[str, Any], files: Mapping[Path, str]) -> None:
        self._variables = _typed(variables)
        self._jinja = jinja2.sandbox.SandboxedEnvironment(
            undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_spelled
        )
        self._jinja.filters |= {"literal": literal, "quote": quote}
        self._macros: dict[str, Callable[..., str]] = {}
        # Each is looked up when it is called, so that files can use each other's macros in any order.
        late = {name: partial(self._call, name) for text in files.values() for name in _MACRO.findall(text)}
        self._names = {**self._variables, "var": self._var, **late}

    def define(self, path: Path, text: str) -> None:
        with _explained():
            module = self._template(self._protected(text), path.name).module
        for name in _MACRO.findall(text):
            if name in self._macros or name in self._variables or name == "var":
                raise ValueError(f"the name {name} is taken by another macro or a variable")
            self._macros[name] = getattr(module, name, jinja2.StrictUndefined(name=name))

    def in_select(self, text: str, backslash_escapes: bool = False) -> str:
        return self._rendered(self._protected(text, backslash_escapes)) if _OPENS_TAG.search(text) else text

    def in_header(self, text: str) -> str:
        """YAML has braces of its own, so a header counts as quoted."""
        return self._rendered(_as_text(self._known_tag(""), text)) if "{{" in text else text

    def _rendered(self, template: str) -> str:
        if _OPENS_TAG.search(template):
            with _explained():
                template = self._template(template, "the file").render()
        return template.replace(_BRACE, "{")

    def _template(self, text: str, name: str) -> jinja2.Template:
        code = self._jinja.compile(text, filename=f"<{name}>")
        return self._jinja.template_class.from_code(self._jinja, code, self._jinja.make_globals(self._names))

    def _known_tag(self, text: str) -> str:
        bound = (name for groups in _BINDS.findall(text) for name in re.findall(r"\w+", " ".join(["loop", *groups])))
        return rf"\{{\{{[-+]?[\s(]*(?:{'|'.join(map(re.escape, sorted({*self._names, *bound})))})\b(?!\s*,).*?\}}\}}"

    def _protected(self, text: str, backslash_escapes: bool = False) -> str:
        """Hides the braces that are text. A first pass leaves the real tags, which tell the names that are set."""
        tags = self._with_known(self._known_tag(""), text, backslash_escapes)
        return self._with_known(self._known_tag(tags), text, backslash_escapes)

    @staticmethod
    def _with_known(known: str, text: str, backslash_escapes: bool) -> str:
        escaped = r"\\.|" * backslash_escapes
        quoted = (
            rf"\b[eE]'(?>{known}|\\.|''|[^'])*'|'(?>{known}|{escaped}[^'])*'|\"(?>{known}|[^\"])*\""
            r"|\$(?P<dollar>(?:[^\W\d]\w*)?)\$.*?\$(?P=dollar)\$"
        )

        def protected(found: re.Match[str]) -> str:
            if found["comment"]:
                return found[0].replace("{", _BRACE)
            return _as_text(known, found[0]) if found["quoted"] else found[0]

        return re.sub(f"{_TAG}|(?P<comment>{_COMMENT})|(?P<quoted>{quoted})", protected, text, flags=re.DOTALL)

    def _call(self, name: str, /, *arguments: Any, **named: Any) -> str:
        return self._macros[name](*arguments, **named)

    def _var(self, name: str, *default: Any) -> Any:
        if name not in self._variables and not default:
            raise ValueError(f"sql/project.yaml has no {name} under vars")
        return self._variables.get(name, *default)


def _as_text(known_tag: str, text: str) -> str:
    return re.sub(rf"({known_tag})|\{{", lambda found: found[1] or _BRACE, text, flags=re.DOTALL)


def _typed(value: Any) -> Any:
    """YAML's values come as text. One becomes a number or a boolean only if that is spelled the same."""
    if isinstance(value, dict):
        return {name: _typed(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if number := re.fullmatch(r"(?!-0$)-?(?:0|[1-9]\d*)(\.\d+)?", value):
        return Decimal(value) if number[1] else int(value)
    return {"true": True, "false": False}.get(value.lower() if value.istitle() else value, value)


def _spelled(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else f"{value:f}" if isinstance(value, Decimal) else value


@contextmanager
def _explained() -> Iterator[None]:
    """A template can raise any error. Jinja puts its own files and lines into the traceback."""
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"bad Jinja on line {error.lineno}: {str(error.message).rstrip('.')}") from None
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith("<")]
        where = "".join(f" on line {frame.lineno} of {frame.filename[1:-1]}" for frame in frames[-1:])
        raise ValueError(f"Jinja failed{where}: {str(error).rstrip('.')}") from None
