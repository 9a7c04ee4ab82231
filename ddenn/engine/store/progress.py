"""Reads just enough of a result file to tell how far it has come.

h5py's usual objects cost several times what HDF5 itself does, which tells on thousands of files, so this module uses
its low-level calls.
"""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5p, h5s, h5t

from ddenn.columns import Columns
from ddenn.engine.store.results import FORMAT, Results, read_results

_TEXT, _WHOLE, _REAL = h5py.string_dtype(), np.dtype(np.int64), np.dtype(np.float64)
_IN_MEMORY = {kind: h5t.py_create(kind) for kind in (_TEXT, _WHOLE, _REAL)}
_TEXT_ATTRIBUTES = b"config", b"data_digest", b"facts", b"effort"
_WHOLE_ATTRIBUTES = b"format", b"checksum", b"planned_runs"
_WITHOUT_LOCKS = h5p.create(h5p.FILE_ACCESS)  # a published file never changes
_WITHOUT_LOCKS.set_file_locking(False, True)
_last_model: list[bytes] = []


def read_progress(path: Path) -> Results:
    """As `read_results`, but the tables may have only the columns that count runs and steps.

    For a user's problem, they also have the error and why each run ended. The model may be left out, and so may the
    trace if no run is under way.
    """
    try:
        if path.is_file() and (results := _read_quickly(path)):
            return results
    except (OSError, LookupError, ValueError, TypeError, OverflowError, RuntimeError):
        pass
    return read_results(path, ("runs", "trace", "checkpoint", "evaluations"))  # it names the fault, or tries again


def _read_quickly(path: Path) -> Results | None:
    file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _WITHOUT_LOCKS)
    try:
        config, digest, facts, effort = (_attribute(file, name, _TEXT) for name in _TEXT_ATTRIBUTES)
        version, checksum, planned = (_attribute(file, name, _WHOLE) for name in _WHOLE_ATTRIBUTES)
        if version > FORMAT or not _matches_checksum(file, [config, digest, facts], checksum):
            return None
        results = Results(json.loads(config), digest.decode(), planned, {}, json.loads(facts), {}, json.loads(effort))
        error, stop = (["error"], ["stop"]) if "kind" in results.config else ([], [])
        results.runs = _columns(file, "runs", "run", *error, *stop)
        if len(results.runs["run"]) >= planned:
            return results
        if len(h5g.open(file, b"checkpoint")):
            results.checkpoint = _columns(file, "checkpoint", "run")
            results.trace = _columns(file, "trace", "run", "iteration", "evaluations", *error)
        if file.links.exists(b"evaluations"):
            results.record = {"evaluations": _columns(file, "evaluations", "run")}
        return results
    finally:
        file.close()


def _matches_checksum(file: h5f.FileID, texts: list[bytes], checksum: int) -> bool:
    """The checksum covers the model's texts too. Most files have those of the file before, which saves reading them."""
    if checksum != zlib.crc32(b"\0".join(texts + _last_model)):
        parts: list[bytes] = []
        file.links.iterate(parts.append, obj_name=b"model")
        _last_model[:] = [_text(file, b"model/" + name) for name in sorted(parts)]
    return checksum == zlib.crc32(b"\0".join(texts + _last_model))


def _attribute(file: h5f.FileID, name: bytes, kind: np.dtype) -> Any:
    attribute = h5a.open(file, name)
    # HDF5 does not check that the values fit, and a foreign file may hold many. Each takes at least a byte.
    values = np.empty(attribute.get_storage_size(), kind)
    attribute.read(values, _IN_MEMORY[kind])
    return values.item(0)


def _text(file: h5f.FileID, name: bytes) -> bytes:
    dataset = h5d.open(file, name)
    text = np.empty(dataset.shape, _TEXT)
    dataset.read(h5s.ALL, h5s.ALL, text, _IN_MEMORY[_TEXT])
    return text.item()


def _columns(file: h5f.FileID, table: str, *names: str) -> Columns:
    columns = {}
    for name in names:
        dataset = h5d.open(file, f"{table}/{name}".encode())
        kind = _REAL if name == "error" else _WHOLE
        columns[name] = np.empty(dataset.shape, kind)
        dataset.read(h5s.ALL, h5s.ALL, columns[name], _IN_MEMORY[kind])
    return columns
