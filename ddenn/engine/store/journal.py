"""What a running job has added since its result file was last written whole.

Writing the whole file for every few new rows would make the bytes grow with the square of their number. So they are
appended to a journal beside it, whose name the file holds. An entry that a kill has cut short is ignored.
"""

import io
import json
import os
import shutil
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ddenn.columns import Columns

_FRAME = struct.Struct("<QI")  # the length and the CRC-32 of an entry


class Entry(NamedTuple):
    """New rows, by the name of their table. Those of the checkpoint replace the earlier ones."""

    tables: dict[str, Columns]
    effort: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for columns in self.tables.values() for column in columns.values())


class Journal:
    """Appends to a new journal of the result file at `result`."""

    def __init__(self, result: Path) -> None:
        self.path = result.with_name(f"{result.name[:200]}.journal-{os.urandom(4).hex()}")
        self.path.touch(exist_ok=False)
        with suppress(OSError):  # it is as private as the file
            shutil.copymode(result, self.path)
        self.size = 0
        # All entries share one stream, so the names and types that each repeats take almost no room.
        self._deflate = zlib.compressobj(level=1)

    def append(self, entry: Entry) -> None:
        payload = io.BytesIO()
        names = {table: list(columns) for table, columns in entry.tables.items()}
        payload.write(json.dumps({"columns": names, "effort": entry.effort}).encode() + b"\n")
        for columns in entry.tables.values():
            for column in columns.values():
                np.save(payload, column, allow_pickle=False)

        data = self._deflate.compress(payload.getbuffer()) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        # Other hosts see the entry once the file is closed.
        with self.path.open("r+b") as file:
            file.seek(self.size)
            file.write(_FRAME.pack(len(data), zlib.crc32(data)) + data)
            file.flush()
            os.fsync(file.fileno())
        self.size += _FRAME.size + len(data)


def entries_in(journal: BinaryIO) -> Iterator[Entry]:
    contents = memoryview(journal.read())
    inflate = zlib.decompressobj()
    while len(contents) >= _FRAME.size:
        length, checksum = _FRAME.unpack_from(contents)
        data, contents = contents[_FRAME.size :][:length], contents[_FRAME.size :][length:]
        if not length or len(data) < length or zlib.crc32(data) != checksum:
            return

        payload = io.BytesIO(inflate.decompress(data))
        head = json.loads(payload.readline())
        tables = {table: {name: np.load(payload) for name in names} for table, names in head["columns"].items()}
        yield Entry(tables, head["effort"])
