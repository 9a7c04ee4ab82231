"""Images and labels in the IDX format, packed with gzip or not."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ddenn.data.dataset import Dataset, seen_in_training
from ddenn.data.encoder import Encoder, Image, InputForm
from ddenn.data.options import DataOptions
from ddenn.data.rows import Rows
from ddenn.data.split import training_rows, validation_origin
from ddenn.errors import InputError

TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS = FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
MAX_BYTES = 10**9
# Some archivers unpack train-images-idx3-ubyte.gz as train-images.idx3-ubyte.
_FILE_NAME = re.compile(
    r"(?P<prefix>(?:[^.].*)?)(?P<part>train|t10k|test)-(?P<contents>images|labels)[-.]idx[13]-ubyte(?:\.gz)?", re.I
)
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"


def files_in(folder: Path) -> tuple[Path, ...]:
    """Lists the IDX files of a folder, by their names."""
    return tuple(sorted(path for path in folder.glob("*") if _FILE_NAME.fullmatch(path.name) and path.is_file()))


def find_file(folder: Path, name: str) -> Path | None:
    """Finds the file that plays the part of MNIST's `name`. It may have a prefix, such as emnist-letters-."""
    by_prefix: dict[str, Path] = {}
    for path in files_in(folder):
        match = _FILE_NAME.fullmatch(path.name.lower())
        if match and name.startswith(f"{match['part'].replace('test', 't10k')}-{match['contents']}"):
            by_prefix.setdefault(match["prefix"], path)

    if len(by_prefix) > 1 and "" not in by_prefix:
        sets = ", ".join(prefix.rstrip("-_.") for prefix in by_prefix)
        raise InputError(f"{folder} holds several sets of images ({sets}); put the four files of one in a folder")
    return by_prefix[min(by_prefix)] if by_prefix else None


def read_idx(path: Path, axes: int) -> np.ndarray:
    """Reads an array of bytes. Images have three axes, and labels one."""
    try:
        with path.open("rb") as raw:
            # By content, since browsers unpack a download and keep its name.
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
            if file.read(4) != _UNSIGNED_BYTES + bytes([axes]):
                raise InputError(f"{path} is not an IDX file of {'images' if axes == 3 else 'labels'}, a byte each")

            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                raise InputError(f"{path} says that it holds {size:,} bytes; ddenn reads from 1 to {MAX_BYTES:,}")

            contents = file.read(size)
            if len(contents) < size:
                raise InputError(f"{path} is cut off: it holds {len(contents):,} of its {size:,} bytes")
            if file.read(1):
                raise InputError(f"{path} is damaged: it holds more than the {size:,} bytes that it declares")
    except (EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut off or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return np.frombuffer(contents, np.uint8).reshape(shape)


def axes_of(name: str) -> int:
    return 3 if "images" in name else 1


def load_folder(folder: Path, options: DataOptions, form: InputForm, seed: int) -> Dataset:
    paths = {name: path for name in FILES if (path := find_file(folder, name))}
    if absent := [name for name in FILES if name not in paths]:
        raise InputError(f"the folder {folder} lacks {', '.join(absent)} (IDX files, with or without .gz)")
    if len({re.split("(?:train|t10k|test)-(?:images|labels)", path.name.lower())[0] for path in paths.values()}) > 1:
        raise InputError(f"{', '.join(path.name for path in paths.values())} in {folder} are not of one set of images")
    return load_images(folder.resolve().name, lambda name: read_idx(paths[name], axes_of(name)), options, form, seed)


def load_images(
    name: str, read: Callable[[str], np.ndarray], options: DataOptions, form: InputForm, seed: int
) -> Dataset:
    """Splits and encodes a set of images. `read` gives the contents of each of FILES."""
    images, labels = _pair(name, read, TRAIN_IMAGES, TRAIN_LABELS)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise InputError(f"every label in {TRAIN_LABELS} of {name} is {classes[0]}; training needs two classes or more")

    train, validation = training_rows(Rows(images, labels), options, seed, first=True)
    if validation is None:
        test_images, test_labels = _pair(name, read, TEST_IMAGES, TEST_LABELS)
        origin = f"the {len(test_labels):,} test images"
    else:
        test_images, test_labels, origin = validation.x, validation.y, validation_origin(options)

    height, width = images.shape[1:]
    if test_images.shape[1:] != (height, width):
        raise InputError(f"the images in {TEST_IMAGES} of {name} are not {height}x{width}, as the training images are")
    if len(unseen := np.setdiff1d(test_labels, classes)):
        raise InputError(f"{TEST_LABELS} of {name} has the label {unseen[0]}, which no training image has")

    like_mnist = (height, width) == (28, 28)
    notices = () if like_mnist else (f"the images are {height}x{width}, not 28x28, so each pixel is an input",)
    image = Image(height, width, 28 // options.image_size if like_mnist else 1)
    encoder = Encoder("label", tuple(map(str, classes)), form.levels, image=image, raw=form.raw)

    images = train.x
    train_x, train_y = encoder.encode_images(images), np.searchsorted(classes, train.y)
    test_x, test_y = encoder.encode_images(test_images), np.searchsorted(classes, test_labels)
    seen = seen_in_training([images.reshape(len(images), -1)], [test_images.reshape(len(test_images), -1)])
    return Dataset(name, train_x, train_y, test_x, test_y, encoder, notices, origin, seen)


def _pair(name: str, read: Callable[[str], np.ndarray], image_file: str, label_file: str) -> tuple[np.ndarray, ...]:
    images, labels = read(image_file), read(label_file)
    if len(images) != len(labels):
        raise InputError(f"in {name}, {image_file} has {len(images)} images but {label_file} has {len(labels)} labels")
    return images, labels
