"""A circuit's C answers from raw integers with no floating point, also on an ATmega328P under simavr."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.toolchain import avr_sections, classes_from_integers, classes_from_reals, run_rows

from ddenn import export
from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Factor, PairAtLeast, Rule
from ddenn.circuits.ports import Port
from ddenn.data.encoder import Encoder, Image, NumberColumn
from ddenn.model import Model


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
