"""Text files, workbooks and ARFF files as Tables.

The separator of a text file is the one that shows the column names, so it needs no guessing from the data.
`pandas.read_csv` does not fit, since messages must name the line of a fault, and it does not keep the lines' numbers.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ddenn.data.encoder import Dialect
from ddenn.data.header import Header, find_first_row, find_header, is_comment
from ddenn.data.numerals import is_number
from ddenn.data.options import NO_HEADER, DataOptions
from ddenn.data.tables import (
    MAX_BYTES,
    Row,
    TextTable,
    check_shape,
    check_size,
    collect,
    column_key,
    filled_width,
    is_workbook,
    listed,
    quoted,
)
from ddenn.errors import InputError

_SEPARATORS = ";\t,|"  # the semicolon wins a tie, since decimal commas split a row too
_HEADER_SEARCH_ROWS = 200
_NUL = " (it holds NUL bytes)"
# Files that are not text, by their suffixes and first bytes. They serve only to name the cause of a refusal.
_OTHER_FILES = {
    "compressed; unpack it first": (
        ".gz .bz2 .xz .zst .zip .7z .tar .tgz .z",
        (b"\x1f\x8b", b"\x1f\x9d", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc"),
    ),
    "a zip archive or a workbook; unpack it, or give a workbook the suffix .xlsx": ("", (b"PK\x03\x04",)),
    "a NumPy file; save it as CSV": (".npy .npz", (b"\x93NUMPY",)),
    "a Parquet or Arrow file; save it as CSV": (".parquet .pq .feather .arrow", (b"PAR1", b"ARROW1")),
    "an HDF5 file; save the table as CSV": (".h5 .hdf5", (b"\x89HDF",)),
    "a spreadsheet that ddenn does not read; save it as xlsx or CSV": (".xls .xlsb .ods .numbers", (b"\xd0\xcf\x11",)),
    "an IDX file; images need a folder of four, and a model trained on images": ("", (b"\0\0\x08",)),
    "not a table that ddenn reads; save it as CSV, TSV or xlsx": (
        ".json .jsonl .xml .html .pdf .pkl .pickle .mat .rds .rdata .sav .dta .sqlite .db",
        (b"SQLite", b"%PDF", b"\x80\x04", b"\x80\x05"),
    ),
}


def read_table(path: Path, options: DataOptions, wanted: Collection[str], trained: Dialect | None = None) -> TextTable:
    """Reads a table whose header should hold the `wanted` names. `trained` is how a model's own table was written."""
    keys = {column_key(name) for name in wanted} - {""}
    trained = trained or Dialect()
    if options.header_row is None and trained.unnamed_columns:
        options = replace(options, header_row=NO_HEADER)

    try:
        _check_file(path)
        if is_workbook(path):
            return _read_workbook(path, options, keys)

        encoding = "utf-8-sig" if options.encoding in ("utf-8", "utf8") else options.encoding
        with path.open(encoding=encoding, newline="") as file:
            top = file.read(2**16)
            if "\0" in top[:1024]:
                raise UnicodeError(_NUL)

            # Counting lines is far quicker than parsing them, so a file that is too large is refused at once.
            file.seek(0)
            breaks = sum(part.count("\n") for part in iter(lambda: file.read(2**20), ""))
            file.seek(0)

            if path.suffix.lower() == ".arff" or re.search(r"(?im)^@relation\s", top):
                return _read_arff(path, file, breaks)
            return _read_text(path, file, breaks, options, keys, trained)
    except UnicodeError as error:
        raise _not_text(path, options.encoding, has_nul=str(error) == _NUL) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _not_text(path: Path, encoding: str, has_nul: bool) -> InputError:
    """Makes the refusal of a file that could not be decoded, which names its kind if the first bytes show that."""
    with path.open("rb") as raw:
        start = raw.read(8)
    for cause, (_, starts) in _OTHER_FILES.items():
        if start.startswith(starts):
            return InputError(f"{path} is {cause}")

    return InputError(
        f"{path} is not {encoding} text{_NUL if has_nul else ''}; save it as UTF-8, or name its encoding, as in "
        "--encoding cp1252 (CSV from Excel on Windows) or --encoding utf-16 (its Unicode text)"
    )


def _check_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device; save its contents first"
        raise InputError(f"{path} is not a file but {kind}")
    for cause, (suffixes, _) in _OTHER_FILES.items():
        if path.suffix.lower() in suffixes.split():
            raise InputError(f"{path} is {cause}")
    check_size(path, path.stat().st_size, MAX_BYTES, "bytes")


def _given_line(options: DataOptions) -> int | None:
    return options.header_row if isinstance(options.header_row, int) else None


def _header(rows: Iterable[Row], options: DataOptions, keys: set[str]) -> Header:
    return find_first_row(rows) if options.header_row == NO_HEADER else find_header(rows, keys, _given_line(options))


def _read_text(
    path: Path, file: TextIO, breaks: int, options: DataOptions, keys: set[str], trained: Dialect
) -> TextTable:
    skipped = (_given_line(options) or 1) - 1
    start = list(islice(file, skipped, skipped + _HEADER_SEARCH_ROWS))
    headers = {
        separator: _header(_sample(path, start, separator, skipped + 1), options, keys)
        for separator in options.separator or _SEPARATORS + (trained.separator or "") + " "
    }
    separator = _pick_separator(headers, options, trained)
    header = headers[separator]

    if not header.hits:  # a cell that cannot be read may have hidden the names
        list(_split(path, start, separator, skipped + 1, strict=False))
    _check_header(path, header, options)
    check_shape(path, breaks - header.line, len(header.cells))

    file.seek(0)
    rows = _split(path, islice(file, header.line - 1, None), separator, header.line)
    if options.header_row == NO_HEADER:
        table = collect(path, separator, header.cells, rows)
        if above := [line for line in start[: header.line - 1] if line.strip() and not is_comment(line)]:
            table.notices.append(f"{path}: the lines above line {header.line} are left out: {listed(above, 2)}")
        return table

    names = next(rows)[1]
    # Unquoted decimal commas make rows longer too, and R puts quotes round its row names.
    if header.one_short:
        are_quoted = start[header.line - skipped].startswith('"')
        if separator != "," or are_quoted:
            return _without_row_names(_collect_below(path, separator, names, ["", *names], rows), are_quoted)

    # NumPy writes "# " before the names.
    return _collect_below(path, separator, names, names[1:] if separator == " " and names[0] == "#" else names, rows)


def _pick_separator(headers: dict[str, Header], options: DataOptions, trained: Dialect) -> str:
    """Chooses a separator by the header that each gives. Spaces separate only where nothing else does."""
    splitting = [mark for mark, header in headers.items() if header.usual_width > 1]
    if options.header_row == NO_HEADER:
        if trained.separator in headers and 0 <= trained.unnamed_columns - headers[trained.separator].usual_width <= 1:
            return trained.separator
        return (splitting or list(headers))[0]

    splitting += [mark for mark, header in headers.items() if header.hits and len(header.cells) > 1]
    marks = [mark for mark in headers if mark != " " or len(headers) == 1 or set(splitting) == {" "}]
    fits = {mark: header.usual_width <= len(header.cells) for mark, header in headers.items()}
    return max(
        marks, key=lambda mark: (headers[mark].hits, fits[mark] or not headers[mark].hits, headers[mark].usual_width)
    )


def _collect_below(
    path: Path, separator: str | None, header: list[str], names: list[str], rows: Iterable[Row]
) -> TextTable:
    """Collects the rows, less the repeats of `header` that joined files have, unless that could be data."""
    like_data = len(header) == 1 or all(is_number(name.strip()) for name in header)
    repeats = []

    def others() -> Iterator[Row]:
        for line, cells in rows:
            if like_data or cells != header:
                yield line, cells
            else:
                repeats.append(line)

    table = collect(path, separator, names, others())
    if repeats:
        table.notices.append(
            f"{path}: repeats of the header are left out ({len(repeats):,}, the first on line {repeats[0]})"
        )
    return table


def _without_row_names(table: TextTable, are_quoted: bool) -> TextTable:
    if len(set(table.cells(0))) < len(table):
        raise InputError(
            f"the rows of {table.path} have one cell more than its header, and their first cells repeat, so they are "
            f"not row names; name every column, or put quotes round a cell that holds {table.separator!r}"
        )
    table.notices.append(f"{table.path}: the header is one cell short, so each row's first cell is taken as its name")
    blocks = [block[:, 1:] for block in table.blocks]
    bare_names = [] if are_quoted else table.blocks[0][:, 0].tolist()
    return replace(table, header=table.header[1:], blocks=blocks, bare_row_names=bare_names)


def _sample(path: Path, lines: list[str], separator: str, first_line: int) -> Iterator[Row]:
    with suppress(InputError):  # the wrong separator, or a fault that reading the whole file will name
        yield from _split(path, lines, separator, first_line, strict=False)


def _split(
    path: Path, lines: Iterable[str], separator: str, first_line: int, strict: bool = True, **quoting: Any
) -> Iterator[Row]:
    """Splits lines into cells. Unless `strict`, a quote that is never closed swallows the rows after it."""
    lines = (line.removeprefix("\ufeff") for line in lines)  # each of several joined files may start with this mark
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, **quoting)

    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error) and first_line + reader.line_num == line + 1:
            limit = csv.field_size_limit()
            raise InputError(f"{path}, line {line}: a cell is longer than {limit:,} characters, the most") from None
        raise InputError(
            f"{path}, line {line}: a quoted cell does not end where it should ({error}); mend it, or give --separator"
        ) from None


def _read_arff(path: Path, file: TextIO, breaks: int) -> TextTable:
    """Reads ARFF. SciPy reads only the declarations, since it would read all rows by the quotes of the first."""
    from scipy.io import arff  # slow to import

    head, *rest = re.split(r"(?im)^[ \t]*@data\b.*\n?", re.sub("\r\n?", "\n", file.read()), maxsplit=1)
    if not rest:
        raise InputError(f"{path} has no @data line, so it is not a whole ARFF file")

    # SciPy refuses the type string, indented lines, names in double quotes, and KEEL's @inputs and @outputs.
    declared = re.sub(
        r"(?im)\sstring[ \t]*$", " date yyyy", re.sub(r"(?im)^[ \t]*(@(in|out)puts?\b.*)?", "", head)
    ).replace('"', "'")

    limit = csv.field_size_limit()
    try:
        meta = arff.loadarff(io.StringIO(declared + "@data\n"))[1]
    except (arff.ArffError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: its ARFF declarations cannot be read ({error})") from None
    finally:
        csv.field_size_limit(limit)  # which SciPy lifts for the whole process

    if not meta.names() or "relational" in meta.types() or re.search(r"(?m)^[ \t]*\{", rest[0]):
        raise InputError(f"{path} is ARFF with sparse rows, relational attributes or no attributes; save it as CSV")

    first_line = head.count("\n") + 2
    check_shape(path, breaks - first_line, len(meta.names()))

    lines = ("\n" if line.lstrip().startswith("%") else line.strip() + "\n" for line in rest[0].split("\n"))
    opening = re.search(r"""(?m)(?:^(?!%)|,)[ \t]*(['"])""", rest[0])
    rows = _split(path, lines, ",", first_line, quotechar=opening[1] if opening else "'", escapechar="\\")
    table = collect(path, ",", [name.strip("'") for name in meta.names()], rows)

    attributes = enumerate(meta[name] for name in meta.names())
    nominal = {place: values for place, (kind, values) in attributes if kind == "nominal"}
    return replace(table, separator=None, categorical=nominal)


def _read_workbook(path: Path, options: DataOptions, keys: set[str]) -> TextTable:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes once unpacked")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which say nothing of the values
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet, header = _pick_sheet(path, book.worksheets, options, keys)
            _check_header(path, header, options)

            if options.header_row == NO_HEADER:
                rows = list(_sheet_rows(sheet, header.line, header.line + _HEADER_SEARCH_ROWS))
                names = [str(place + 1) for place in range(max(filled_width(cells) for _, cells in rows))]
                return collect(path, None, names, _sheet_rows(sheet, header.line, None, len(names)))

            # Cells to the right of the header are notes; unlike in a text file, they cannot have shifted a column.
            names = header.cells[: filled_width(header.cells)]
            below = _sheet_rows(sheet, header.line + 1, None, len(names))
            return _collect_below(path, None, names, names, below)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook fails anywhere in the zip and XML readers
        raise InputError(f"{path} is damaged, has a password or is not an xlsx workbook ({error})") from None


def _pick_sheet(path: Path, sheets: list[Any], options: DataOptions, keys: set[str]) -> tuple[Any, Header]:
    if options.sheet is None:
        offered = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    else:
        offered = [sheet for sheet in sheets if column_key(sheet.title) == column_key(options.sheet)]
        if not offered:
            titles = listed([sheet.title for sheet in sheets])
            raise InputError(f"{path} has no sheet {quoted(options.sheet)} (--sheet); its sheets are {titles}")

    first = _given_line(options) or 1
    found = [
        (sheet, _header(_sheet_rows(sheet, first, first + _HEADER_SEARCH_ROWS), options, keys)) for sheet in offered
    ]
    best = max(found, key=lambda pair: (pair[1].hits, pair[1].usual_width))

    unnamed = options.header_row == NO_HEADER
    rivals = [sheet.title for sheet, header in found if header.hits == best[1].hits > 0 or (unnamed and header.cells)]
    if len(rivals) > 1:
        raise InputError(f"the sheets {listed(rivals)} of {path} could each be the table; name one with --sheet")
    return best


def _sheet_rows(sheet: Any, first: int, last: int | None, width: int | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers declare a wrong size, which would cut the table short
    for line, values in enumerate(sheet.iter_rows(first, last, max_col=width, values_only=True), first):
        yield line, [_cell_text(value) for value in values]


def _cell_text(value: Any) -> str:
    """Writes a cell as a spreadsheet would in a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _check_header(path: Path, header: Header, options: DataOptions) -> None:
    if header.doubtful:
        raise InputError(
            f"{path}, line {header.line} looks like data, not like column names ({listed(header.cells, 5)}); give "
            f"--header-row none if the table has no names, or --header-row {header.line} if these are the names"
        )
    if header.cells:
        return
    if _given_line(options):
        raise InputError(f"{path} has no column names at --header-row {options.header_row}")
    raise InputError(f"{path} is empty, or has no table in its first {_HEADER_SEARCH_ROWS} lines")
