"""--groups and --time-order hold in every split."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_val_score

import ddenn
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.data.rows import Rows
from ddenn.data.split import folds, hold_out
from ddenn.errors import InputError
from ddenn.networks.threshold import tuning

QUICK = {"islands": 2, "population": 8, "iterations": 8, "penalty": "auto"}


def write(path, speakers, words):
    """The column `row` tells where each row went, and `voice` whose it is."""
    names = list(dict.fromkeys(speakers))
    rows = [f"{2 * row},{names.index(name)},{name},{words[row]}" for row, name in enumerate(speakers)]
    path.write_text("\n".join(["row,voice,Speaker,word", *rows]))
    return str(path)


def load(path, seed=0, **options):
    return load_problem(path, DataOptions(target="word", **options), seed=seed, raw=True)


@pytest.fixture
def speech(tmp_path):
    return write(tmp_path / "speech.csv", [f"s{row // 12}" for row in range(120)], ["yes", "no", "up"] * 40)


def random_rows(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, random.choice([3, 60]), random.integers(8, 60))
    groups = random.permutation(np.repeat(random.permutation(len(sizes)), sizes))
    y = groups % 3 if seed % 2 else random.integers(3, size=len(groups))
    return Rows(np.arange(len(y)), y, groups)


@pytest.mark.parametrize("seed", range(40))
def test_groups_stay_whole_and_training_keeps_every_class(seed):
    rows = random_rows(seed)
    held = hold_out(rows, 0.25, seed, "holdout")
    assert not set(rows.groups[held]) & set(rows.groups[~held]) and set(rows.y[~held]) == set(rows.y)
    assert held.any() and abs(held.sum() - 0.25 * len(held)) <= np.bincount(rows.groups).max()
    parts = folds(rows, 4, seed)
    assert sorted(np.concatenate([validation for _, validation in parts])) == list(rows.x)
    for train, validation in parts:
        assert len(train) + len(validation) == len(held) and not set(rows.groups[train]) & set(rows.groups[validation])


def test_groups_of_one_class_each_are_stratified_and_a_huge_one_trains():
    groups = np.repeat(np.arange(41), [5] * 40 + [300])
    splits = [hold_out(Rows(groups, (groups >= 30) * 1, groups), 0.08, seed, "holdout") for seed in range(20)]
    assert all(held.sum() == 40 and abs(held[groups >= 30].sum() - 10) <= 5 for held in splits)
    assert len({held.tobytes() for held in splits}) == 20


def test_folds_in_time_train_on_earlier_rows_only():
    times = np.random.default_rng(0).permutation(40)
    parts = folds(Rows(times, times % 2, times=times), 4, 0)
    found = [(sorted(times[train]), sorted(times[validation])) for train, validation in parts]
    assert found == [(list(range(start)), list(range(start, start + 5))) for start in (35, 30, 25, 20)]


def test_test_and_validation_rows_are_other_groups_and_the_column_is_no_input(speech):
    test, validation = (load(speech, groups="speaker", **more) for more in ({}, {"validation": 0.25}))
    voices = [set(x[:, 1]) for x in (test.test_x, validation.test_x, validation.train_x)]
    assert list(map(len, voices)) == [2, 2, 6] and len(set.union(*voices)) == 10
    assert [column.name for column in test.encoder.columns] == ["row", "voice"]
    assert test.test_origin == "held out: some whole 'speaker' groups of speech.csv"
    assert test.train.groups.tolist() == np.repeat(np.arange(8), 12).tolist()


def test_later_rows_validate_and_the_latest_test(speech):
    test, validation = (load(speech, time_order=True, **more) for more in ({}, {"validation": 0.25, "seed": 3}))
    rows = [(x[:, 0] / 2).tolist() for x in (validation.train_x, validation.test_x, test.test_x)]
    assert rows == [list(range(72)), list(range(72, 96)), list(range(96, 120))]
    assert set(load(speech, time_order=True, groups="speaker", holdout=0.28).test_x[:, 1]) == {7, 8, 9}


def test_regression_takes_groups_too(speech):
    data = load_problem(speech, DataOptions(target="row", groups="speaker", regression=True), seed=0)
    assert len(data.test_y) == 24 and not set(data.test_x[:, 0]) & set(data.train_x[:, 0])


def test_the_digest_covers_who_is_grouped_with_whom_but_not_their_names(tmp_path):
    def digest(speakers):
        path = write(tmp_path / "t.csv", speakers, "xyxy")
        return load(path, groups="speaker", ignore=("voice",), holdout=0).digest()

    assert digest("aabb") == digest("zzcc") != digest("abba")


@pytest.mark.parametrize(
    ("speakers", "words", "options", "message"),
    [
        ("aabb", "xyxy", {"groups": "speakr"}, "did you mean 'Speaker'"),
        ("aabb", "xyxy", {"groups": "word"}, "--groups names the target"),
        ("aaaa", "xyxy", {"groups": "speaker"}, "only one is left to split"),
        ("aabb", "xxyy", {"groups": "speaker"}, "no group to hold out"),
        (["a", "", "b", "b"], "xyxy", {"groups": "speaker"}, "line 3 has no value in 'Speaker'"),
        ("abcde", "xxxxy", {"time_order": True}, "may be in order of class"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(tmp_path, speakers, words, options, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "t.csv", speakers, words), **options)


def test_notices_say_what_makes_a_test_less_telling(tmp_path, speech):
    late = load(write(tmp_path / "t.csv", "abababababab", "xyxyxyxyxyzz"), time_order=True).notices
    assert "no training row has cannot be learnt: 'z'" in late[0] and "not tested: 'x', 'y'" in late[1]
    mixed = load(write(tmp_path / "t.csv", "abababab", "xxyyxxyy"), time_order=True, groups="speaker").notices
    assert "overlap in time, so 3 training rows" in mixed[0]
    other = write(tmp_path / "t.csv", ["new", "s4"], ["yes", "no"])
    assert load(speech, groups="speaker", test=other).notices[0].endswith("for new groups: 's4'")


@pytest.mark.parametrize("form", ["{}", "{}.5", "2024-03-{:02} 08:00"])
def test_a_log_with_its_newest_row_first_gets_a_notice(tmp_path, form):
    times = [form.format(day) for day in range(1, 31)]
    for order, notices in ((times, 0), (times[::-1], 1)):
        path = write(tmp_path / "t.csv", order, "xy" * 15)
        found = load(path, time_order=True, ignore=("speaker", "voice")).notices
        assert ["fall from row to row in 'Speaker'" in notice for notice in found] == [True] * notices


@pytest.fixture
def fold_rows(monkeypatch):
    """The inputs on both sides of each fold that DDE's cross-validation goes on to score."""
    found, score = [], tuning._held_out_errors

    def recording(settings, rows, classes, parts, task):
        found.append([rows.x[side] for side in parts[task[-1]]])
        return score(settings, rows, classes, parts, task)

    monkeypatch.setattr(tuning, "_held_out_errors", recording)
    return found


@pytest.mark.filterwarnings("ignore:the model does not beat")
def test_cross_validation_keeps_groups_whole_in_a_sample_of_the_rows(speech, fold_rows):
    ddenn.run("dde", speech, target="word", groups="speaker", runs=1, sample_rows=50, **QUICK)
    assert fold_rows and all(not set(train[:, 1]) & set(held[:, 1]) for train, held in fold_rows)


@pytest.mark.filterwarnings("ignore:the model does not beat")
def test_estimators_take_groups_and_time_order(fold_rows):
    x, y = np.arange(60)[:, None] // 6, np.arange(60) % 2
    with config_context(enable_metadata_routing=True):
        speakers = {"groups": [f"s{row // 6}" for row in range(60)]}
        cross_val_score(ddenn.PiSigmaClassifier(**QUICK), x, y, cv=GroupKFold(2), params=speakers)
    assert fold_rows and all(not set(train.flat) & set(held.flat) for train, held in fold_rows)
    fold_rows.clear()
    ddenn.PiSigmaClassifier(time_order=True, sample_rows=40, **QUICK).fit(x, y)
    assert fold_rows and all(train.max() <= held.min() for train, held in fold_rows)
    for groups, message in (([1, 2], "each of the 60 rows"), ([1.0] * 59 + [np.nan], "no label for row 59")):
        with pytest.raises(InputError, match=message):
            ddenn.PiSigmaClassifier().fit(x, y, groups=groups)
