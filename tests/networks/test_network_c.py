"""A network's C answers from raw integers with no floating point, also on an ATmega328P under simavr."""

import re

import numpy as np
import pytest
from samples.toolchain import (
    avr_sections,
    classes_from_integers,
    classes_from_reals,
    run_rows,
    tool,
)

from ddenn import export
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.model import Model
from ddenn.networks.exports.cuts import decimals_of, narrow_cut, real_cuts, whole_cut
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import PiSigma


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
