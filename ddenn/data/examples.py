"""New rows or images, encoded for a model that is already trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ddenn.data.cells import CellReader
from ddenn.data.encoder import Encoder
from ddenn.data.idx import TEST_IMAGES, TEST_LABELS, files_in, find_file, read_idx
from ddenn.data.options import NO_HEADER, DataOptions
from ddenn.data.readers import read_table
from ddenn.data.tables import is_workbook, listed
from ddenn.errors import InputError


@dataclass(frozen=True, eq=False)
class Examples:
    x: np.ndarray
    truth: np.ndarray  # class numbers (-1 for a label that the model lacks) or values; NaN where unknown
    regression: bool
    kept: dict[str, list[str]]  # columns to pass through, by name
    notices: list[str]

    def score(self, outputs: np.ndarray) -> str | None:
        """Says how well `outputs` match the rows whose target is known."""
        known = ~np.isnan(self.truth)
        if not known.any():
            return None
        misses = outputs[known] - self.truth[known]
        if self.regression:
            rms, mean = math.hypot(*misses) / math.sqrt(len(misses)), np.abs(misses).mean()
            return f"root mean square error {rms:.6g}, mean absolute error {mean:.6g} ({len(misses):,} rows)"
        return f"accuracy {np.mean(misses == 0):.2%} ({np.sum(misses == 0):,} of {len(misses):,} rows)"


def read_examples(
    path: Path, encoder: Encoder, options: DataOptions, *, keep: Sequence[str] = (), labels: Path | None = None
) -> Examples:
    """Reads a table, of which the columns in `keep` are passed through, or images with any `labels`."""
    if encoder.image:
        if keep or options != DataOptions():
            raise InputError("this model was trained on images, so the flags for reading a table do not apply")
        return _read_images(path, encoder, labels)

    if labels:
        raise InputError(f"--labels is for images; this model finds its labels in the column {encoder.target!r}")
    if options.sheet is not None and not is_workbook(path):
        raise InputError(f"--sheet does not apply to {path}, which is not an xlsx file")

    reader = reader_for(encoder, path, options)
    table = reader.table
    x = encoder.encode(reader.values(encoder))
    if len(table) and (gaps := [line for line in table.blank_lines if line < table.lines[-1]]):
        reader.notices.append(
            f"{path}: rows of empty cells get no prediction ({len(gaps):,}, the first is row {gaps[0]} of the file); "
            "--keep copies a column that tells the other rows apart"
        )

    kept = {table.header[place]: table.cells(place) for place in [table.place(name, "--keep") for name in keep]}

    truth = np.full(len(x), np.nan)
    if encoder.target in table:
        target = table.place(encoder.target, "the target")
        if encoder.classes:
            truth = _truth(*reader.class_numbers(target, encoder.classes), reader.notices)
        else:
            truth = reader.numbers_and_words(target)[0]
    return Examples(x, truth, not encoder.classes, kept, reader.notices)


def reader_for(encoder: Encoder, path: Path, options: DataOptions) -> CellReader:
    """Opens a later table, such as that of --test, with what was settled in training."""
    wanted = [column.name for column in encoder.columns]
    width = encoder.dialect.unnamed_columns if encoder.dialect else 0
    table = read_table(path, options, [] if width else wanted, encoder.dialect)

    numbered = options.header_row in (None, NO_HEADER) or not all(name in table for name in wanted)
    if width and numbered:
        names = [str(place + 1) for place in range(max(width, len(table.header)))]
        if len(table.header) == width - 1:
            names.remove(encoder.target)
        elif len(table.header) < width or (table.filled_width() > width and options.header_row is None):
            raise InputError(
                f"{path} has {len(table.header)} columns, but the training table had {width}, and no names to match "
                f"them by; give those {width}, or all but the target"
            )
        table.rename(names)
    return CellReader(table, options, encoder)


def files_of(path: Path, labels: Path | None = None) -> tuple[Path, ...]:
    """Lists the files that `read_examples` may read, which no output may replace."""
    return (*files_in(path), path, *([labels] if labels else []))


def _truth(numbers: np.ndarray, labels: list[str], notices: list[str]) -> np.ndarray:
    if unseen := sorted({labels[row] for row in np.flatnonzero(numbers < 0)} - {""}):
        notices.append(f"the target has labels unseen in training, which count as wrong: {listed(unseen, 5)}")
    return np.where([bool(label) for label in labels], numbers, np.nan)


def _read_images(path: Path, encoder: Encoder, labels: Path | None) -> Examples:
    assert encoder.image
    if path.is_dir():
        labels = labels or find_file(path, TEST_LABELS)
        path = find_file(path, TEST_IMAGES) or path / TEST_IMAGES

    images = read_idx(path, 3)
    size = encoder.image.height, encoder.image.width
    if images.shape[1:] != size:
        raise InputError(
            f"{path} holds images of {images.shape[1]}x{images.shape[2]}; the model takes {size[0]}x{size[1]}"
        )

    truth = np.full(len(images), np.nan)
    notices: list[str] = []
    if labels:
        texts = [str(label) for label in read_idx(labels, 1)]
        numbers = [encoder.classes.index(text) if text in encoder.classes else -1 for text in texts]
        truth = _truth(np.array(numbers), texts, notices)
        if len(truth) != len(images):
            raise InputError(f"{path} has {len(images):,} images but {labels} has {len(truth):,} labels")
    return Examples(encoder.encode_images(images), truth, False, {}, notices)
