"""The exported C answers from raw integers with no floating point, also on an ATmega328P under simavr."""

import ctypes
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.toolchain import AVR_GCC, GCC, classes_from_integers, classes_from_reals, run_rows, tool

from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Factor, PairAtLeast, Rule
from ddenn.circuits.ports import Port
from ddenn.data.encoder import CategoryColumn, Encoder, Image, NumberColumn
from ddenn.errors import InputError
from ddenn.exporters import export
from ddenn.exporters.cuts import decimals_of, narrow_cut, real_cuts, whole_cut
from ddenn.model import Model
from ddenn.networks.dense import Dense, DenseModel
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import PiSigma


def avr_sections(folder, *flags):
    tool(*AVR_GCC, *flags, "-c", "model.c", cwd=folder)
    sizes = re.findall(r"^\.(\w+)\S* +(\d+)", tool("avr-size", "-A", "model.o", cwd=folder), re.MULTILINE)
    return {kind: sum(int(size) for other, size in sizes if other == kind) for kind, _ in sizes}


def test_a_network_larger_than_the_ram_runs_on_an_avr(tmp_path):
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(0, 50, (30, 16)).round(1), random.integers(-1, 3, 30)])
    values[::7, 3] = np.nan
    numbers = (NumberColumn.fit(f"n{place}", column) for place, column in enumerate(values.T[:-1]))
    encoder = Encoder("y", tuple("abcdefghijkl"), 15, (*numbers, CategoryColumn("c", ("red", "green", "grey"))))
    network = PiSigma(19, 12, (2,) * 66, "pairs")
    model = Model(network, random.integers(-32, 33, network.size), encoder)
    expected = model.predict_encoded(encoder.encode(values)).tolist()
    export(model, "c", tmp_path)
    assert network.size > 2048 and len(set(expected)) > 4
    assert classes_from_integers(tmp_path, values, avr=True) == expected
    assert classes_from_reals(tmp_path, values, avr=True) == expected
    texts = [[*text.encode().ljust(8, b"\0")] for text in ("grey", "gre", "greyer", "red", "")]
    assert run_rows(tmp_path, "char", texts, "model_category(16, raw)", avr=True) == [2, -1, -1, 0, -1]

    sections = avr_sections(tmp_path, "-DMODEL_INTEGER_ONLY")
    assert sections["progmem"] > network.size
    assert sum(sections.get(kind, 0) for kind in ("data", "rodata", "bss")) == 0
    assert not re.search(r"sf\d|sfsi|sisf", tool("avr-nm", "-u", "model.o", cwd=tmp_path))
    avr_sections(tmp_path)
    assert "__gesf2" in tool("avr-nm", "-u", "model.o", cwd=tmp_path)  # so the search above can find such routines


@pytest.mark.parametrize("voting", [False, True])
@pytest.mark.parametrize("rules", [6, 30], ids=["plain code", "tables"])
def test_a_circuit_on_an_avr(tmp_path, voting, rules):
    model, values = random_model(voting, classes=4, rules=rules), random_rows(200).round(2)
    expected = model.predict_encoded(values).tolist()
    export(model, "c", tmp_path)
    assert len(set(expected)) > 1
    assert (
        classes_from_integers(tmp_path, values, avr=True) == classes_from_reals(tmp_path, values, avr=True) == expected
    )
    sections = avr_sections(tmp_path, "-DMODEL_INTEGER_ONLY")
    assert sum(sections.get(kind, 0) for kind in ("data", "rodata", "bss")) == 0


@pytest.mark.skipif(not (shutil.which("avr-gcc") and shutil.which("simavr")), reason="needs avr-gcc and simavr")
def test_a_small_circuit_is_small_c(tmp_path):
    """These are bytes and simulated cycles, so no clock is involved."""
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "microcontroller.py"))
    _, exported, by_hand = benchmark["compare"](tmp_path, *benchmark["CIRCUITS"]["Four thresholds"])
    assert exported[0] <= 2 * by_hand[0] and exported[1] <= 2 * by_hand[1]
    _, exported, _ = benchmark["compare"](tmp_path, *benchmark["CIRCUITS"]["A threshold and two sums, as trained"])
    assert exported[0] <= 296 and exported[1] <= 160


@pytest.mark.parametrize("avr", [False, True], ids=["32-bit int", "16-bit int"])
@pytest.mark.parametrize("bits", [32, 64])
def test_the_farthest_raw_integers_are_not_taken_for_missing(tmp_path, avr, bits):
    """Every level and threshold has a rule, so the margin tells each of their values from the next."""
    ports = (
        Port("signed", 12, True, fill=300, level_shift=8, level_base=-8),
        Port("narrowed", 14, fill=3000, level_shift=7, level_base=12),
        Port("zero", bits // 2),  # whose width sets the type of the raw integers
    )
    pairs = [PairAtLeast(column, 1, 1, 2, 0, level) for column in (0, 1) for level in range(1, 8)]
    rules = tuple(Rule(1, 1, ((Factor(unit, False),),)) for unit in [*pairs, AtLeast(0, -2047), AtLeast(1, 3000)])
    encoder = Encoder("y", ("a", "b"), None, tuple(NumberColumn(port.name, 0, 0, 0) for port in ports), raw=True)
    model, most = Model(Circuit(ports, True, (0, 0), rules), NO_WEIGHTS, encoder), 2 ** (bits - 1) - 1
    values = [np.nan, -most, most, -(2**16), 2**16, -2049, -2048, -2047, -1, 1535, 1792, 2048, 2999, 3000, 3583, 3584]
    rows = [[value, 0, 0] for value in values] + [[0, value, 0] for value in values]
    export(model, "c", tmp_path, scores=True)
    assert f"typedef int{bits}_t model_raw" in (tmp_path / "model.h").read_text()
    raw = [["MODEL_MISSING" if value is np.nan else value for value in row] for row in rows]
    before = "model_margin votes; model_classify_margin(raw, &votes);"
    expected = model.scores_encoded(np.array(rows, float))[:, 1].tolist()
    assert run_rows(tmp_path, "model_raw", raw, "votes", before, avr, ["-DMODEL_INTEGER_ONLY"]) == expected


@pytest.mark.parametrize("avr", [False, True], ids=["32-bit int", "16-bit int"])
def test_a_level_is_right_after_every_shift(tmp_path, avr):
    """Each column is paired with one that is always 0, and the margin counts the rules that hold."""
    shifts, random = range(27), np.random.default_rng(0)
    ports = (*(Port(str(s), s + 4 + s % 2, s % 3 == 0, level_shift=s, level_base=0) for s in shifts), Port("zero", 1))
    units = [PairAtLeast(s, (s + avr) % 3, 1, len(shifts), 0, 5 >> (s + avr) % 3) for s in shifts]
    rules = tuple(Rule(1, 1, ((Factor(unit, False),),)) for unit in units)
    encoder = Encoder("y", ("a", "b"), None, tuple(NumberColumn(port.name, 0, 0, 0) for port in ports), raw=True)
    model = Model(Circuit(ports, True, (0, 0), rules), NO_WEIGHTS, encoder)
    rows = np.floor(random.uniform(-3, 20, (40, len(ports))) * [*2.0 ** np.array(shifts), 0])
    export(model, "c", tmp_path, scores=True)
    before = "model_margin votes; model_classify_margin(raw, &votes);"
    assert (
        classes_from_integers(tmp_path, rows, avr, before=before, answer="votes")
        == model.scores_encoded(rows)[:, 1].tolist()
    )


@pytest.mark.parametrize(("pool", "rules"), [(1, 4), (2, 40)])
def test_a_circuit_on_pixels(tmp_path, pool, rules):
    random, encoder = np.random.default_rng(0), Encoder("y", tuple("abc"), None, image=Image(4, 4, pool), raw=True)
    forms = Port("", 8, exact=True, level_shift=4), Port("", 7, fill=90, level_shift=2, level_base=8)
    ports = (*forms, Port("", 9, exact=True, level_shift=5), forms[0]) * (encoder.inputs // 4)

    def rule(number):
        pair = PairAtLeast(number % 4, 1, -1, (number + 1) % 4, 1, int(random.integers(-2, 3)))
        single = AtLeast(int(random.integers(encoder.inputs)), int(random.integers(60, 200)))
        return Rule(number % 3, 1, ((Factor(pair, False), Factor(single, number % 2 == 0)),))

    model = Model(Circuit(ports, True, (0, 0, 0), tuple(map(rule, range(rules)))), NO_WEIGHTS, encoder)
    images = random.integers(0, 256, (100, 4, 4))
    expected = model.predict_encoded(encoder.encode_images(images)).tolist()
    export(model, "c", tmp_path)
    assert run_rows(tmp_path, "uint8_t", images.reshape(100, -1).tolist(), "model_classify(raw)") == expected
    assert len(set(expected)) > 1


def test_constants_past_64_kb_on_an_atmega2560(tmp_path):
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=(3, 78)).round(2), [0, 1, -1]])
    columns = (*(NumberColumn(str(place), -2.0, 2.0, 0.0) for place in range(78)), CategoryColumn("c", ("on", "off")))
    network = MLP((80, 80, 80), 3, "relu", "linear", (1.0,) * 80, (0.0,) * 80, (-0.9, 0.9))
    weights = (random.normal(size=network.size) / 6).astype(np.float32)
    model = Model(network, weights, Encoder("y", tuple("abc"), None, columns))
    second, best = np.sort(model.scores_encoded(model.encoder.encode(values)))[:, -2:].T
    export(model, "c", tmp_path, scores=True)
    before = "model_input x[80]; model_margin margin; model_encode(raw, x); model_predict_margin(x, &margin);"
    answer = 'margin * 1000 * model_category(78, "off")'
    margins = classes_from_reals(tmp_path, values, avr=True, before=before, answer=answer, chip="atmega2560")
    assert weights.nbytes > 2**16 and margins == pytest.approx(1000 * (best - second), abs=2) and min(margins) > 20


@pytest.mark.parametrize("avr", [False, True], ids=["64 bits", "32 bits"])
def test_values_on_a_boundary_get_the_same_level_on_every_target(tmp_path, avr):
    steps = np.arange(-1, 31)
    ranges = [(0, 28, 10), (3, 17, 10), (-14, 14, 100), (1, 29, 1000), (0, 28, 1), (1002, 1030, 100), (-27, 1, 10)]
    columns = tuple(NumberColumn(f"{low}/{scale}", low / scale, high / scale, 0.0) for low, high, scale in ranges)
    values = np.column_stack([(low + steps) / scale for low, _, scale in ranges])
    encoder = Encoder("y", ("fine", "worn"), 15, columns)
    export(Model(PiSigma(7, 2, (1,)), np.ones(8), encoder), "c", tmp_path)
    levels = encoder.encode(values)
    assert levels[14, 0] == 0  # 1.3 in 0 to 2.8, which arithmetic in 32 bits takes to -1
    printing = 'model_input x[7]; model_encode(raw, x); for (int i = 0; i < 6; i++) printf("=%d\\n", x[i]);'
    assert classes_from_reals(tmp_path, values, avr, before=printing, answer="x[6]") == levels.ravel().tolist()


def test_cuts_divide_written_numbers_as_the_encoder_does():
    random = np.random.default_rng(0)
    for _ in range(150):
        levels, decimals = int(random.integers(2, 129)), int(random.integers(0, 7))
        whole = np.arange(-2, random.integers(4, 300)) + random.integers(-(10**5), 10**5) // 10 ** random.integers(6)
        values = whole / 10**decimals
        known = values[2:-2] if random.integers(2) else np.append(values[2:-2], values[-1] + 10**6)
        column = NumberColumn.fit("v", known, levels, uneven=True)
        cuts = real_cuts(column, levels).tolist()
        expected = (column.encode(values, levels)[:, 0] + (levels - 1) / (1 + levels % 2)) / (2 - levels % 2)
        for given, steps in [
            (values, cuts),
            (whole, [whole_cut(cut, decimals) for cut in cuts]),
            (values.astype(np.float32), list(map(narrow_cut, cuts))),
        ]:
            assert np.array_equal(np.searchsorted(steps, given, "right"), expected)


def test_the_decimals_of_raw_integers():
    def decimals(*values):
        return decimals_of(NumberColumn.fit("v", np.array(values)), None)

    assert [decimals(0, 1023), decimals(0, 0.25, 1), decimals(0, 2e300), decimals(0, 1e-9 / 3)] == [0, 2, -286, 24]
    assert decimals_of(NumberColumn("from version 0.1", 0.0, 2.8, 1.35), None) == 1
    with pytest.raises(InputError, match="over 15 digits"):
        decimals_of(NumberColumn("v", 0.0, 1e6, 0.0), 12)


def test_a_perceptron_with_uneven_columns_keeps_its_weights_in_flash(tmp_path):
    random = np.random.default_rng(1)
    values = np.column_stack([random.lognormal(0, 3, 60), random.normal(size=60)]).round(3)
    columns = tuple(NumberColumn.fit(str(place), part, uneven=True) for place, part in enumerate(values[:40].T))
    network = MLP(100, 3, "tanh", "linear", (1.0, 1.0), (0.0, 0.0), (-0.9, 0.9))
    model = Model(
        network, random.normal(size=network.size).astype(np.float32), Encoder("y", tuple("abc"), None, columns)
    )
    expected = model.predict_encoded(model.encoder.encode(values)).tolist()
    export(model, "c", tmp_path)
    assert columns[0].knots and len(set(expected)) > 1 and network.size * 4 > 2048
    assert classes_from_reals(tmp_path, values) == classes_from_reals(tmp_path, values, avr=True) == expected


@pytest.mark.parametrize(
    ("hidden", "activation", "integer"),
    [
        ((), "tanh", False),
        ((5, 4), "tanh", False),
        ((6,), "threshold", False),
        ((6, 5), "threshold", True),
        ((7, 7, 7), "relu", True),
    ],
)
def test_a_network_on_a_score(tmp_path, hidden, activation, integer):
    network, random = Dense((1.0, 0.2, 30.0), hidden, 4, activation, integer), np.random.default_rng(0)
    model = DenseModel(network, random.integers(-99, 100, network.size) * (1 if integer else 0.01))
    export(model, "c", tmp_path, name="pilot")
    tool(*GCC[:6], "-shared", "-fPIC", "pilot.c", "-o", "pilot.so", "-lm", cwd=tmp_path)
    library, outputs = ctypes.CDLL(str(tmp_path / "pilot.so")), np.zeros(4)
    for inputs in random.normal(size=(100, 3)) * network.input_range:
        library.pilot_outputs(inputs.ctypes, outputs.ctypes)
        assert outputs.tolist() == (model(inputs).tolist() if integer else pytest.approx(model(inputs), abs=1e-12))
        assert library.pilot_action(inputs.ctypes) == model.action(inputs)
        if integer:
            assert library.pilot_action_int(network.encode(inputs).astype(np.int8).ctypes) == model.action(inputs)
