"""What the search for circuits finds, and what it promises."""

import re

import numpy as np
import pytest
from launching import bits
from samples.circuits import random_model, random_rows
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from ddenn import CircuitClassifier
from ddenn.circuits.logic import logic_of
from ddenn.circuits.rules import rules_text
from ddenn.circuits.search.goal import goal_for
from ddenn.circuits.search.ports import fit_ports
from ddenn.circuits.search.trainer import CircuitTrainer
from ddenn.circuits.search.trees import grow
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.size import verilog_of
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.data.rows import Rows
from ddenn.engine.trainer import one_by_one, solo_search
from ddenn.errors import InputError
from ddenn.exporters.yosys import count_luts
from ddenn.options import parse_options

LOOKUPS = {"lut_inputs": 6, "form": "lookups"}


@pytest.fixture
def no_yosys(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def trainer_for(x, y, train_rows, **settings):
    columns = tuple(NumberColumn.fit(f"x{place}", values) for place, values in enumerate(x.T))
    encoder = Encoder("y", tuple(map(str, range(y.max() + 1))), None, columns, raw=True)
    train, test = Rows(x[:train_rows], y[:train_rows]), Rows(x[train_rows:], y[train_rows:])
    return CircuitTrainer(CircuitSettings(**settings), encoder, train, test)


def finish(trainer, pausing=False):
    """The row of /runs. If `pausing`, a new search takes up the checkpoint after every iteration."""
    search = solo_search(trainer)
    search.begin(np.array([0]), {})
    while len(search.iterations()):
        if pausing:
            saved, search = search.save(), solo_search(trainer)
            search.begin(saved["run"], saved)
        observed = search.advance()
    return trainer.measure(observed)[0]


def noisy_rows(rows, shift=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4)).round(2)
    return x, (x[:, 0] + x[:, 1] + 0.7 * rng.normal(size=rows) > shift).astype(int)


def yosys_count(circuit):
    return count_luts(verilog_of(logic_of(circuit)))


def test_a_small_circuit_beats_the_tree_of_its_size_on_digits():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    trainer = trainer_for(x[order].clip(0, 15), y[order], 1250, max_luts=50, input_bits=4, effort=0.25)
    trainer.choose(one_by_one)
    runs, tree = finish(trainer), trainer.facts["tree_front"]
    circuits = trainer.circuits(runs["circuits"][0])
    assert (runs["front_luts"][0] <= [6, 12, 25, 45, 50]).all()
    assert circuits[-1].counted
    assert yosys_count(circuits[-1]) == runs["front_luts"][0, -1] > 40
    assert runs["test_accuracy"][0] > max(0.84, tree["test_accuracy"][-1] + 0.03)
    assert tree["luts"][-1] <= 50
    assert tree["test_accuracy"][-1] > 0.7
    assert np.trace(runs["test_confusion"][0]) == round(runs["test_accuracy"][0] * (len(y) - 1250))


def test_without_yosys_the_search_is_the_same_and_each_gate_is_a_lut(monkeypatch, tmp_path):
    def searched():
        trainer = trainer_for(*noisy_rows(600), 500, max_luts=25, effort=0.05, iterations=10)
        search = solo_search(trainer)
        search.begin(np.array([0]), {})
        observed = [search.advance() for _ in range(10)][-1]
        return bits({**search.save(), "run": np.zeros(1)}), trainer.circuits(observed["circuits"][0])

    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        islands, circuits = searched()
    assert islands == searched()[0]
    for circuit, size in zip(circuits, (6, 12, 25), strict=True):
        assert not circuit.counted
        assert 0 < logic_of(circuit).count() == circuit.luts <= size


@pytest.mark.parametrize("settings", [{}, {"false_alarms": 0.1}, {"max_inputs": 1}, LOOKUPS])
def test_neither_pauses_nor_test_rows_change_the_circuits(settings, no_yosys):
    x, y = noisy_rows(400)
    settings = {"max_luts": 25, "effort": 0.03, "iterations": 8, **settings}
    whole = finish(trainer_for(x, y, 300, **settings))
    assert bits(finish(trainer_for(x, y, 300, **settings), pausing=True)) == bits(whole)
    x[300:], y[300:] = -50 * x[300:], 1 - y[300:]
    assert finish(trainer_for(x, y, 300, **settings))["circuits"] == whole["circuits"]


@pytest.mark.parametrize("settings", [{}, {"false_alarms": 0.1}, {"islands": 3, "refit": False}, LOOKUPS])
def test_the_budget_of_evaluations_is_kept(settings, no_yosys):
    spent = finish(trainer_for(*noisy_rows(200), 150, max_luts=25, evaluations=15_000, **settings))["evaluations"][0]
    assert 7000 < spent <= 15_000


def test_weights_and_a_false_alarm_rate_raise_the_recall_of_a_rare_class(no_yosys):
    x, y = noisy_rows(12_000, shift=3)

    def rates(**settings):
        counts = finish(trainer_for(x, y, 4000, max_luts=25, effort=0.1, iterations=30, **settings))["test_confusion"][
            0
        ]
        return counts[:, 1] / counts.sum(axis=1)

    plain, weighted, balanced = rates(), rates(class_weight="1=6"), rates(class_weight="balanced")
    assert plain[1] + 0.1 < weighted[1] < balanced[1]
    for wanted, recall in ((0.02, 0.35), (0.15, 0.8)):
        alarms, found = rates(false_alarms=wanted)
        assert wanted / 3 < alarms < 1.4 * wanted
        assert found > recall


def test_luts_are_not_spent_on_single_rows_of_a_rare_class(no_yosys):
    x, y = noisy_rows(12_000, shift=2.5)
    runs = finish(trainer_for(x, y, 600, max_luts=100, effort=0.1, class_weight="balanced"))
    assert runs["front_luts"].max() < 25
    assert (np.diag(counts := runs["test_confusion"][0]) / counts.sum(axis=1)).mean() > 0.83


def test_max_inputs_keeps_the_columns_that_matter_together(no_yosys):
    x = np.random.default_rng(0).integers(0, 16, (1500, 30)).astype(float)
    x[:, 0], x[:, 8] = 3, x[:, 7]  # a constant, and a copy of a column that tells much
    y = ((x[:, 7] > 7) & (x[:, 20] > 3) | (x[:, 25] > 11) | (x[:, 3] + x[:, 4] > 28)).astype(int)
    trainer = trainer_for(x, y, 1000, max_luts=25, max_inputs=3, effort=0.1, iterations=20)
    runs = finish(trainer)
    read = [circuit.columns_read for circuit in trainer.circuits(runs["circuits"][0])]
    assert max(map(len, read)) == 3
    assert read[runs["front_merit"].argmax()] in ([7, 20, 25], [8, 20, 25])
    tree = grow(trainer.ports, trainer.train, np.ones(2), "gini", 50, trainer.settings)
    assert {unit.column for _, unit in tree.splits} in ({7, 20, 25}, {8, 20, 25})


@pytest.mark.parametrize("classes", [("0.0", "1.0"), ("False", "True"), ("0", "1")])
def test_a_weight_finds_its_class_by_equality(classes):
    for key in (0, 0.0, False, np.int64(0), np.False_):
        settings = CircuitSettings(**parse_options({"class_weight": {key: 5, 1: 2}}, CircuitSettings))
        assert goal_for(settings, np.arange(2), classes).weights.tolist() == [5, 2]


@pytest.mark.parametrize("known", ["groups", "times"])
def test_validation_rows_are_whole_groups_or_the_latest(known):
    x, y = noisy_rows(200)
    x[:, 3] = np.arange(200) // 10
    columns = tuple(NumberColumn.fit(f"x{place}", values) for place, values in enumerate(x.T))
    train = Rows(x, y, **{known: np.arange(200) // (10 if known == "groups" else 1)})
    trainer = CircuitTrainer(CircuitSettings(), Encoder("y", ("0", "1"), None, columns, raw=True), train, train)
    fit, validation = (set(own) for own in np.split(trainer.train.x[:, 3], [trainer.fitted]))
    assert (len(fit), len(validation)) == (16, 4)
    assert known == "groups" or max(fit) < min(validation)


def test_a_threshold_is_found_deep_in_a_skewed_column(no_yosys):
    x = np.random.default_rng(0).lognormal(0, 4, (3000, 2)).round(3)
    fitted = CircuitClassifier(max_luts=25, effort=0.05, random_state=0).fit(x[:2000], x[:2000, 1] > 0.4)
    assert fitted.score(x[2000:], x[2000:, 1] > 0.4) > 0.99
    assert float(re.search(r"x1 (?:<|>=) ([\d.]+)", fitted.rules())[1]) == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(
    ("values", "bits", "signed", "decimals"),
    [([0, 255], 8, False, 0), ([-128, 127], 8, True, 0), ([19.35, 20.1], 11, False, 2), ([0.0, 0.0], 1, False, 0)],
)
def test_a_port_holds_the_training_values_as_they_are(values, bits, signed, decimals):
    values = np.array(values, float)
    (port,) = fit_ports(Encoder("y", (), None, (NumberColumn.fit("a", values),), raw=True), values[:, None], None)
    assert (port.bits, port.signed, port.decimals) == (bits, signed, decimals)
    assert port.value(port.codes(values)).tolist() == values.tolist()


@pytest.mark.parametrize("scale", [1e-12, 1, 1e15])
@pytest.mark.parametrize("outlier", [1, 1e30])
def test_a_port_tells_rows_apart_in_any_unit(scale, outlier):
    values = np.append(np.random.default_rng(0).normal(5, 1, 2000), outlier) * scale
    (port,) = fit_ports(Encoder("y", (), None, (NumberColumn.fit("a", values),), raw=True), values[:, None], None)
    assert port.bits <= 32
    assert len(np.unique(port.codes(values))) > 1500
    assert len(np.unique(port.levels(port.codes(values)))) > 5


def test_with_input_bits_numbered_categories_keep_their_numbers():
    encoder = Encoder("y", (), None, (CategoryColumn("a", ("10", "2")), CategoryColumn("b", ("no", "yes"))), raw=True)
    assert [port.categories for port in fit_ports(encoder, np.zeros((1, 2)), 4)] == [(10, 2), (0, 1)]
    with pytest.raises(InputError, match="'a' has the category 10, which --input-bits 3"):
        fit_ports(encoder, np.zeros((1, 2)), 3)


def follow(text, row):
    """The class that a reader of the printed rules would name."""
    fills = dict(re.findall(r"A missing (\w+) counts as (\S+) in", text))
    values = {name: float(fills[name]) if value is None and name in fills else value for name, value in row.items()}
    for grade, formula, top in re.findall(r"(grade\d+\(\w+\)) = (.*), held within 0 and (\d+)", text):
        text = text.replace(grade, str(np.clip(eval(formula, {"floor": np.floor}, values), 0, int(top))))
    text = re.sub(r"(\w+) is (not )?missing( or new)?", lambda m: str((row[m[1]] is None) != bool(m[2])), text)
    text = re.sub(r"\n +or ", " or ", text).replace(" is not '", " != '").replace(" is '", " == '")
    scores, label = {}, None
    for line in text.splitlines():
        if head := re.match(r"'(.*)'(?: starts at (\d+))?$", line):
            label = head[1]
            scores[label] = int(head[2] or 0)
        elif line == "  otherwise":
            return label
        elif (rule := re.match(r"  ([+-]1 )?if (.*)", line)) and eval(rule[2], {}, values):
            if not rule[1]:
                return label
            scores[label] += int(rule[1])
    return max(scores, key=scores.get)


@pytest.mark.parametrize("voting", [False, True])
def test_the_printed_rules_name_the_class_that_predict_does(voting):
    model, x = random_model(voting, rules=14, seed=3), random_rows(150, seed=4)
    x[:, 1] = x[:, 1].clip(-100, 100) + 0.001  # off the thresholds, where the reader's floats would round
    text, names = rules_text(model.network, model.encoder), [port.name for port in model.network.ports]
    rows = [{name: None if np.isnan(value) else value for name, value in zip(names, row, strict=True)} for row in x]
    for row in rows:
        row["colour"] = ("blue", "green", "red", None)[int(row["colour"])]
    expected = [model.encoder.classes[label] for label in model.predict_encoded(x)]
    assert len(set(expected)) > 1
    assert [follow(text, row) for row in rows] == expected


def test_the_classifier_passes_scikit_learns_checks(no_yosys):
    check_estimator(CircuitClassifier(max_luts=25, iterations=4, islands=1, effort=0.05), on_skip=None)
