"""The contents of a result file, to and from HDF5. docs/format.md describes the layout."""

import errno
import io
import json
import os
import re
import time
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ddenn.columns import Columns, by_run, merge
from ddenn.engine.store.journal import Entry, entries_in
from ddenn.engine.store.upgrade import upgrade
from ddenn.errors import InputError

FORMAT = 1
RECORD = ("evaluations", "causes", "scores", "restarts", "repeats")  # the record of a user's problem
_OPTIONAL_TABLES = ("last_states", *RECORD)
TABLES = ("runs", "trace", "checkpoint", *_OPTIONAL_TABLES)
_READING_ATTEMPTS = 5
_JSON_ATTRIBUTES = ("config", "versions", "facts", "effort")
_CHUNK_BYTES = 2**20
_JOURNAL_NAME = re.compile(r"[^/]*\.journal-[0-9a-f]{8}")


@dataclass
class Results:
    config: dict[str, Any]  # method, problem, preset and every setting
    data_digest: str
    planned_runs: int  # of the whole experiment; a shard holds only some of them
    versions: dict[str, str]
    facts: dict[str, Any]  # what follows from the data: sizes, baselines, cross-validated settings
    model: dict[str, Any]  # "network" and "encoder"
    effort: dict[str, Any] = field(default_factory=dict)  # times, which differ between launches
    runs: Columns = field(default_factory=dict)
    trace: Columns = field(default_factory=dict)
    checkpoint: Columns = field(default_factory=dict)
    last_states: Columns = field(default_factory=dict)  # of finished runs, from which they can go further
    record: dict[str, Columns] = field(default_factory=dict)  # those of the tables in RECORD that have rows
    batch_job: str = ""  # the SLURM job that made the file
    lost_journal: str = ""  # the name of a journal that should lie beside the file, but does not


def read_results(
    path: Path, tables: Collection[str] = ("runs", "trace"), only: Collection[str] | None = None
) -> Results:
    """Reads `tables`, or `only` some of their columns, and all that is not a table.

    What an earlier release stored is upgraded. A foreign, damaged or newer file is an InputError that names it.
    """
    only = None if only is None else {*only, "run", "evaluation"}  # a journal's rows are joined by these
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
        for _ in range(1, _READING_ATTEMPTS):
            try:
                return _open_and_read(path, tables, only)
            except OSError as error:
                if error.errno != errno.ESTALE:  # on NFS, another host has replaced the file
                    raise
                time.sleep(0.1)
        return _open_and_read(path, tables, only)
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        # The system refuses to seek to a damaged address with EINVAL. Its other errors say nothing of the contents.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        raise InputError(f"{path} is damaged or is not a ddenn result file ({error})") from None


def _open_and_read(path: Path, tables: Collection[str], only: Collection[str] | None) -> Results:
    # A published file never changes, so no lock is needed, and network file systems may have none.
    # HDF5 is given the open file since it refuses a name that this process holds open with other options.
    with path.open("rb") as contents, h5py.File(contents, "r") as file:
        journal = journal_of(path, file)
        entries, is_lost = [], False
        try:
            if journal:
                with journal.open("rb") as stream:
                    entries = list(entries_in(stream))
        except FileNotFoundError:
            if not os.path.samestat(os.fstat(contents.fileno()), path.stat()):
                raise OSError(errno.ESTALE, "it was replaced while it was read") from None
            is_lost = True

        results = _read(path, file, tables, only)
    results.lost_journal = journal.name if journal and is_lost else ""
    _add_entries(results, entries, tables, only)
    return results


def journal_of(path: Path, file: h5py.File) -> Path | None:
    """Gives the journal that a file names. It has one only while its job runs, or after a kill."""
    name = str(file.attrs.get("journal", ""))
    return Path(os.path.realpath(path)).with_name(name) if _JOURNAL_NAME.fullmatch(name) else None


def _add_entries(results: Results, entries: list[Entry], tables: Collection[str], only: Collection[str] | None) -> None:
    def new_parts(table: str) -> list[Columns]:
        parts = [entry.tables[table] for entry in entries if table in entry.tables and table in tables]
        return [{name: part[name] for name in part if only is None or name in only} for part in parts]

    if entries:
        results.effort = entries[-1].effort
    for checkpoint in new_parts("checkpoint")[-1:]:
        results.checkpoint = checkpoint
    for table in ("runs", "trace", "last_states"):
        if any(new_parts(table)):
            setattr(results, table, by_run([getattr(results, table), *new_parts(table)]))
    for table in RECORD:
        if new_parts(table):
            results.record[table] = merge([results.record.get(table, {}), *new_parts(table)])


def _checksum(file: h5py.File) -> int:
    """Of the texts that say what the numbers mean. HDF5 keeps texts in a heap, which its own checksums leave out."""
    texts = [file.attrs[name].encode() for name in ("config", "data_digest", "facts")]
    return zlib.crc32(b"\0".join(texts + [file["model"][name][()] for name in sorted(file["model"])]))


def _read(path: Path, file: h5py.File, tables: Collection[str], only: Collection[str] | None) -> Results:
    if "format" not in file.attrs or "config" not in file.attrs:
        raise InputError(f"{path} is not a ddenn result file")
    if file.attrs["format"] > FORMAT:
        raise InputError(f"{path} has format {file.attrs['format']}, newer than this ddenn's {FORMAT}; upgrade ddenn")
    present = [table for table in tables if table not in _OPTIONAL_TABLES or table in file]
    columns = {table: _columns(file[table], only) for table in present}
    for table, contents in columns.items():
        if len({len(column) for column in contents.values()}) > 1:
            raise InputError(f"{path} is damaged: the columns of /{table} differ in length")
    described: dict[str, Any] = {name: json.loads(file.attrs[name]) for name in _JSON_ATTRIBUTES}
    if not all(isinstance(value, dict) for value in described.values()):
        raise InputError(f"{path} is not a ddenn result file")
    if "checksum" in file.attrs and file.attrs["checksum"] != _checksum(file):
        raise InputError(f"{path} is damaged: its settings or its model's description do not match their checksum")

    folder = os.path.dirname(os.path.realpath(path))
    described["facts"] = _with_paths(described["facts"], lambda name: os.path.normpath(os.path.join(folder, name)))
    record = {table: columns.pop(table) for table in RECORD if table in columns}
    tables_read: dict[str, Any] = columns
    results = Results(
        batch_job=str(file.attrs.get("batch_job", "")),
        data_digest=str(file.attrs["data_digest"]),
        planned_runs=int(file.attrs["planned_runs"]),
        model={name: json.loads(text[()]) for name, text in file["model"].items()},
        record=record,
        **described,
        **tables_read,
    )
    upgrade(results)
    return results


def _with_paths(facts: dict[str, Any], convert: Callable[[str], str]) -> dict[str, Any]:
    """Converts the paths among the facts, which are absolute in memory.

    In the file they count from its folder, so they move with it and do not show where it was made.
    """
    paths: dict[str, Any] = {}
    if "sources" in facts:
        paths["sources"] = [convert(source) for source in facts["sources"]]
    if "folder" in facts:
        paths["folder"] = convert(facts["folder"])
    return facts | paths


def _columns(table: h5py.Group, only: Collection[str] | None) -> Columns:
    return {name: table[name][()] for name in table if only is None or name in only}


def serialise(results: Results, folder: Path = Path(), journal: str = "") -> memoryview:
    """Gives the bytes of a file in `folder`. They are made in memory, since HDF5 cannot close a file on a full disk."""
    facts = _with_paths(results.facts, lambda name: os.path.relpath(os.path.realpath(name), folder))
    results = replace(results, facts=facts)

    image = io.BytesIO()
    # The 1.10 file format checksums its metadata, as fletcher32 does the columns, so damage shows on reading.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=FORMAT, data_digest=results.data_digest, planned_runs=results.planned_runs)
        file.attrs.update({name: json.dumps(getattr(results, name)) for name in _JSON_ATTRIBUTES})
        for name, description in results.model.items():
            file[f"model/{name}"] = json.dumps(description)
        file.require_group("model")
        file.attrs["checksum"] = _checksum(file)
        if journal:
            file.attrs["journal"] = journal
        if results.batch_job:
            file.attrs["batch_job"] = results.batch_job
        for table in TABLES:
            columns = results.record.get(table, {}) if table in RECORD else getattr(results, table)
            if table in _OPTIONAL_TABLES and not columns:
                continue
            group = file.create_group(table)
            for name, column in columns.items():
                group.create_dataset(name, data=column, **_layout(column))
    return image.getbuffer()


def _layout(column: np.ndarray) -> dict[str, Any]:
    if not column.size:
        return {}
    # Chunks of equal size, since HDF5 stores the last one whole however little it holds.
    chunks = -(-column.nbytes // _CHUNK_BYTES)
    return {"chunks": (-(-len(column) // chunks), *column.shape[1:]), "fletcher32": True}
