"""A landed file as lines: read once to be judged, and once more to be sent."""

import codecs
import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from resources.landing import UNREADABLE, LandedFile

SUFFIXES = (".jsonl", ".ndjson", ".json")
LONGEST_LINE = 1 << 20
_BOM = codecs.BOM_UTF8


class Unreadable(Exception):
    """Says why."""


@dataclass(frozen=True)
class Prefix:
    """The first bytes of a file's pieces."""

    size: int = 0
    digest: str = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Reading:
    digest: str
    # Up to the last finished line.
    whole: Prefix
    # How much of it an earlier, shorter file has brought.
    skip: int
    # The lines after that, without the blank ones.
    lines: int
    is_cut_short: bool


def pieces(file: LandedFile) -> Iterator[bytes]:
    """Whole lines, without a BOM or a CR at their ends. Only the last line of the file can lack its LF."""
    try:
        with file.open() as content:
            while piece := content.read(LONGEST_LINE):
                piece += content.readline(LONGEST_LINE + len(_BOM) + 2)
                # A search for one byte is far quicker than a replacement that finds nothing.
                if b"\r" in piece:
                    piece = piece.replace(b"\r\n", b"\n").removesuffix(b"\r")
                if _BOM[:1] in piece:
                    piece = piece.removeprefix(_BOM).replace(b"\n" + _BOM, b"\n")
                yield piece
    except UNREADABLE as error:
        raise Unreadable(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None


def read(file: LandedFile, taken: Collection[Prefix]) -> Reading:
    """`taken` is what the files of this name held before."""
    digest, size, number, lines, skip, tail = hashlib.sha256(), 0, 0, 0, 0, b""
    for piece in pieces(file):
        rows = piece.split(b"\n")
        if len(piece) > LONGEST_LINE and max(map(len, rows)) > LONGEST_LINE:
            number += next(place for place, row in enumerate(rows, 1) if len(row) > LONGEST_LINE)
            raise Unreadable(f"has more than {LONGEST_LINE:,} bytes in line {number:,}")
        number += len(rows) - 1
        lines += _filled(rows)
        if last := rows[-1]:
            piece, tail = (piece + b"\n", b"") if _is_finished(last) else (piece[: -len(last)], last)
        for known in sorted(taken, key=lambda known: known.size):
            if size < known.size <= size + len(piece):
                so_far = digest.copy()
                so_far.update(piece[: known.size - size])
                if so_far.hexdigest() == known.digest:
                    skip, lines = known.size, _filled((piece[known.size - size :] + tail).split(b"\n"))
        digest.update(piece)
        size += len(piece)
    whole = Prefix(size, digest.hexdigest())
    digest.update(tail and tail + b"\n")
    return Reading(digest.hexdigest(), whole, skip, lines, is_cut_short=bool(tail))


def numbered(file: LandedFile, skip: int) -> Iterator[tuple[int, bytes]]:
    """The pieces after the first `skip` bytes, each with the number of its first line."""
    number = 1
    for piece in pieces(file):
        if skip < len(piece):
            yield number + piece.count(b"\n", 0, skip), piece[skip:]
        number, skip = number + piece.count(b"\n"), max(skip - len(piece), 0)


def _filled(rows: list[bytes]) -> int:
    return len(rows) - rows.count(b"") - sum(map(bytes.isspace, rows))


def _is_finished(line: bytes) -> bool:
    """Whether a last line without its LF is anything but the beginning of an object."""
    try:
        json.loads(line.decode(errors="replace"), parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        return error.msg == "Extra data" or not line.lstrip().startswith(b"{")
    except RecursionError:
        return False
    return True
