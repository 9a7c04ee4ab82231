"""Tables and result files with chosen weights, for tests that need a model but no training."""

import numpy as np

from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.engine.store.results import Results, serialise
from ddenn.model import Model
from ddenn.networks.description import describe_network
from ddenn.networks.threshold.network import PiSigma


def load(problem, integer=True, seed=0, **options):
    return load_problem(str(problem), DataOptions(**options), integer=integer, seed=seed)


def write_rows(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def parts_rows(count=120, labels=("good", "worn", "cracked"), seed=1):
    """A header and rows with two number columns, a text column, and a few missing cells."""
    random = np.random.default_rng(seed)
    rows = [["length mm", "mass", "material", "state"]]
    for row in range(count):
        length = "" if row % 17 == 5 else f"{random.uniform(-5, 30):.2f}"
        material = "" if row % 23 == 7 else random.choice(["brass", "steel", "nylon"])
        rows.append([length, str(random.integers(0, 2000)), material, labels[row % len(labels)]])
    return rows


def save_model(path, network, encoder, weights, **columns):
    """`weights` has a row for each run."""
    runs = {"run": np.arange(len(weights)), "train_error": np.zeros(len(weights)), "weights": np.asarray(weights)}
    model = {"network": describe_network(network), "encoder": encoder.describe()}
    runs |= {name: np.asarray(column) for name, column in columns.items()}
    config = {"method": "cpso" if model["network"]["kind"] == "mlp" else "dde"}
    path.write_bytes(serialise(Results(config, "", len(weights), {}, {}, model, runs=runs if len(weights) else {})))
    return path


def idx_bytes(array):
    array = np.asarray(array, np.uint8)
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def image_files(train=30, test=10, shape=(28, 28)):
    """The four files of a small image problem with the labels 3, 5 and 7, by name."""
    random = np.random.default_rng(0)
    files = {}
    for part, count in (("train", train), ("t10k", test)):
        brightness = random.integers(1, 257, (count, *shape))
        files[f"{part}-images-idx3-ubyte"] = idx_bytes(random.integers(0, brightness))
        files[f"{part}-labels-idx1-ubyte"] = idx_bytes(3 + 2 * (np.arange(count) % 3))
    return files


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    return folder


def pi_sigma(levels, weights=(29, -28, -5, -13, 4, -32, -19, 27, 7, -10, -2, -32)):
    columns = tuple(NumberColumn(f"n{place}", 0.0, 1.0, 0.5) for place in range(5))
    return Model(PiSigma(5, 2, (2,)), np.array(weights), Encoder("y", ("no", "yes"), levels, columns))
