"""Files' lines on their way into a raw table: as RowBinary rows of many lines each, which the engine splits."""

import struct
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dwh_assets.loading.inputs.messages import lines
from resources.clickhouse.session import ClickHouseSession
from resources.files.landing import LandedFile

INSERT_BYTES = 48 << 20
_STRUCTURE = "name String, first_line UInt64, piece String"


@dataclass(frozen=True)
class Parcel:
    file: LandedFile
    reading: lines.Reading


def send(
    sessions: Sequence[ClickHouseSession], parcels: Sequence[Parcel], into: str, select: Callable[[str], str]
) -> None:
    """Inserts the files' new lines. The sessions take turns to read, so that one inserts while the next reads on."""
    rows, reading = _rows(parcels), threading.Lock()

    def work(session: ClickHouseSession) -> None:
        try:
            is_full = True
            while is_full:
                with session.inserting(into, select, _STRUCTURE, "RowBinary") as spool, reading:
                    for row in rows:
                        spool.writelines(row)
                        if spool.tell() >= INSERT_BYTES:
                            break
                    else:
                        is_full = False
        finally:
            # After an error, the other sessions find nothing left.
            with reading:
                rows.close()

    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(work, sessions))


def _rows(parcels: Sequence[Parcel]) -> Generator[tuple[bytes, bytes], None, None]:
    for parcel in parcels:
        name = parcel.file.name.encode()
        for number, piece in lines.numbered(parcel.file, parcel.reading.skip):
            yield _length(name) + name + struct.pack("<Q", number) + _length(piece), piece


def _length(text: bytes) -> bytes:
    from clickhouse_connect.driver.common import write_leb128

    write_leb128(len(text), encoded := bytearray())
    return bytes(encoded)
