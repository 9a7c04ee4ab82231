"""Names each experiment by how it departs from the defaults. What all have in common is left to a note."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from ddenn.data.options import DataOptions
from ddenn.engine.config import with_defaults
from ddenn.methods import METHODS
from ddenn.optimisers.de.settings import DONORS
from ddenn.optimisers.pso.settings import ACTIVATIONS, paper_settings
from ddenn.options import options_of

Config = dict[str, Any]

OBJECTIVE = "objective"
PRESET_WORDS = ("method", "preset", "hybrid")  # these say whose defaults a label departs from
# Settings whose values speak for themselves, which therefore lead a label.
_BARE = ("problem", "method", "preset", "network", "strategy", "activation")
# These have no value that goes without saying: the papers compare the first three, and any seed is as good as another.
_COMPARED: tuple[str, ...] = ("strategy", "activation", "bound", "seed")
_WITH_PRESETS = ("dde", "cpso")
_FEWEST_IN_A_SWEEP = 3
_WORD_ORDER = (*ACTIVATIONS, *DONORS, "pisigma", "ternary")


@dataclass
class Name:
    words: dict[str, str] = field(default_factory=dict)  # by setting
    unspoken: str = ""  # in words, the settings that hold wherever a label of this method and preset is silent
    unchanged: str = "default"  # what stands for the experiment where no word sets it apart
    place: tuple[Any, ...] = ()  # sorts experiments for reading
    preset: tuple[Any, ...] = ()  # equal for experiments that have the same defaults


class Experiment(NamedTuple):
    config: Config
    digest: str  # of its data
    given: Collection[str] | None  # the settings that the user chose; files before version 0.3 do not say
    objective: str  # the outputs that a user's problem minimises, if they have names


def family_of(config: Config) -> str:
    """Experiments of one family have the same results, and share a table: a method on rows, or any on an objective."""
    return config["method"] if config.get("kind", "rows") == "rows" else OBJECTIVE


def frozen(value: Any) -> Any:
    """A value from JSON in a form that can be a key."""
    if isinstance(value, dict):
        return tuple(f"{name}={spell(frozen(item))}" for name, item in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def spell(value: Any) -> str:
    """A value as its flag takes it, on one line and with no control codes."""
    if isinstance(value, tuple):
        return ",".join(map(spell, value)) or "none"
    if isinstance(value, str):
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in value)
    return repr(value).lower().removesuffix(".0")


def value_order(value: Any) -> tuple[Any, ...]:
    """Words, then numbers, then none, which for a bound, a bit width or a batch is the largest of all."""
    if isinstance(value, str):
        return 0, _WORD_ORDER.index(value) if value in _WORD_ORDER else len(_WORD_ORDER), value
    if value is None:
        return 1, math.inf
    if isinstance(value, tuple):
        numbers = value and all(isinstance(item, int | float) for item in value)
        return (1, *value) if numbers else value_order(spell(value))
    return 1, value


def name_experiments(experiments: Sequence[Experiment]) -> list[Name]:
    """Within a family, no two names are alike."""
    configs = [experiment.config for experiment in experiments]
    # Methods and presets differ in many settings at once, so their names stand for those settings. So does the hybrid
    # search beside an older file, whose tuned preset was another.
    older = any(experiment.given is None for experiment in experiments)
    alike: dict[tuple[Any, ...], list[int]] = {}
    for place, config in enumerate(configs):
        preset = config.get("preset") if config["method"] in _WITH_PRESETS else None
        key = family_of(config), config["method"], preset, older and config.get("hybrid")
        alike.setdefault(key, []).append(place)
    names = [Name()] * len(configs)
    for key, places in alike.items():
        named = {"problem", "optimiser"} & configs[places[0]].keys()
        for depth, setting in enumerate(PRESET_WORDS, 1):
            if any(other[:depth] == key[:depth] and other[depth] != key[depth] for other in alike):
                named.add(setting)
        for place, name in zip(places, _names_among([experiments[place] for place in places], named), strict=True):
            names[place], name.preset = name, key
    for word in ("objective", "data"):
        labels = [(family_of(config), *name.words.values()) for config, name in zip(configs, names, strict=True)]
        texts = [one.objective if word == "objective" else one.digest[:8] for one in experiments]
        meanings = Counter(label for label, _ in set(zip(labels, texts, strict=True)))
        for name, label, text in zip(names, labels, texts, strict=True):
            if meanings[label] > 1 and text:
                name.words[word] = f"{word}={spell(text)}"
    return names


def _names_among(experiments: list[Experiment], named: set[str]) -> list[Name]:
    """For experiments of one method and preset. Every label names the settings in `named`."""
    configs = [experiment.config for experiment in experiments]
    first, implied = configs[0], implied_settings(configs)
    if not _varying_on_problems("target", configs):  # it is then part of what the problem is
        implied.add("target")
    settings = dict.fromkeys([*_BARE, *(name for config in configs for name in config)])
    levels = {name: {config.get(name) for config in configs} for name in settings if name not in implied}
    varied = [name for name, values in levels.items() if len(values) > 1 or name in named]

    # `chosen` has the settings in which each experiment departs from its preset, and `noted` those worth a note.
    chosen, rest, unchanged, compared = list(map(_departures, configs)), "the paper's", "default", _COMPARED
    noted = {*varied, *chosen[0], *(name for name in ("strategy", "activation") if name in first)}
    if first["method"] not in _WITH_PRESETS:
        rest = "the defaults"
    # Other defaults than the papers' depend on the problem, so only the file can say what the user chose.
    elif first.get("preset") != "paper" or family_of(first) == OBJECTIVE:
        if given := _given(experiments):
            chosen, noted, compared = given, given[0] - {*varied}, ("seed",)
            rest = f"those of the {spell(first.get('preset'))} preset"
        else:  # the majority stands for the default, and what differs only between problems for the preset's doing
            suited = [name for name in varied if name not in named and not _varying_on_problems(name, configs)]
            varied = [name for name in varied if name not in suited]
            chosen, unchanged = _minorities(configs, varied), "base"
            rest += f"; each problem has its own {', '.join(map(setting_word, suited))}" * bool(suited)
    named = named | {name for name in compared if name in varied}

    unspoken = []
    for setting in (name for name in levels if name in noted - named):
        silent = [
            config for config, own in zip(configs, chosen, strict=True) if setting not in varied or setting not in own
        ]
        if len(values := {config.get(setting) for config in silent}) == 1:
            unspoken.append(_assignment(setting, values.pop()))
    note = f"{' '.join(unspoken)}, and otherwise {rest}" if unspoken else rest

    names, family = [], [*METHODS, OBJECTIVE].index(family_of(first))
    for config, own in zip(configs, chosen, strict=True):
        said = {key: config.get(key) for key in varied if key in named or key in own}
        words = {key: spell(value) if key in _BARE else _assignment(key, value) for key, value in said.items()}
        lead = [
            list(METHODS).index(config["method"]),
            *(value_order(said.get(key) if key in named else None) for key in PRESET_WORDS[1:]),
        ]
        # The default comes first, except in a sweep, where it keeps its place among the values.
        placed = [key for key in varied if key in said or len(levels[key]) >= _FEWEST_IN_A_SWEEP]
        order = (value_order(config.get(key)) if key in placed else () for key in varied)
        names.append(Name(words, note, unchanged, (family, value_order(config["problem"]), *lead, *order)))
    return names


def _given(experiments: list[Experiment]) -> list[set[str]]:
    """The settings that the user chose for each. Empty if a file does not say, or if these would not tell all apart."""
    if any(experiment.given is None for experiment in experiments):
        return []
    data_options = options_of(DataOptions).keys()
    chosen = [{*(one.given or ()), *(data_options & _departures(one.config))} for one in experiments]
    distinct = {
        (one.digest, one.config["problem"], frozenset((name, one.config.get(name)) for name in own))
        for one, own in zip(experiments, chosen, strict=True)
    }
    return chosen if len(distinct) == len(experiments) else []


def _minorities(configs: list[Config], settings: list[str]) -> list[set[str]]:
    """For each config, those of `settings` in which it does not side with a majority."""
    majority = {}
    for setting in settings:
        [(value, count)] = Counter(config.get(setting) for config in configs).most_common(1)
        # Problems on which the setting does not vary should not tip the balance.
        lead = sum(2 * max(counts.values()) - counts.total() for counts in _varying_on_problems(setting, configs))
        if 2 * count > len(configs) and lead > 0:
            majority[setting] = value
    return [{name for name in settings if (name, config.get(name)) not in majority.items()} for config in configs]


def _varying_on_problems(setting: str, configs: list[Config]) -> list[Counter[Any]]:
    """For each problem on which `setting` varies, how often it has each value."""
    uses: dict[str, Counter[Any]] = {}
    for config in configs:
        uses.setdefault(config["problem"], Counter())[config.get(setting)] += 1
    return [counts for counts in uses.values() if len(counts) > 1]


def implied_settings(configs: Sequence[Config]) -> set[str]:
    """The settings that follow from others in all `configs`, and so set no experiment apart."""

    def implied(config: Config) -> set[str]:
        if family_of(config) == "cpso":
            return {name for name, value in paper_settings(config).items() if config.get(name) == value}
        # With a budget of evaluations, an objective gets as many iterations as spend it.
        return {"iterations"} if family_of(config) == OBJECTIVE and config.get("evaluations") else set()

    def count_distinct(ignored: set[str]) -> int:
        return len({frozenset(item for item in config.items() if item[0] not in ignored) for config in configs})

    settings = set.intersection(*map(implied, configs))
    return settings if settings and count_distinct(settings) == count_distinct(set()) else set()


def _departures(config: Config) -> set[str]:
    """The settings that are not those of the paper's experiment or, on another kind of problem, the defaults."""
    defaults = _defaults(config["method"], config.get("kind", "rows"))
    paper = defaults | paper_settings(config) if family_of(config) == "cpso" else defaults
    return {name for name, value in paper.items() if config.get(name) != value}


@cache
def _defaults(method: str, kind: str) -> Config:
    whole = with_defaults({"method": method, "kind": kind})
    return {name: frozen(value) for name, value in whole.items() if name != "kind"}


def setting_word(setting: str) -> str:
    return spell(setting).replace("_", "-")


def _assignment(setting: str, value: Any) -> str:
    return f"{setting_word(setting)}={spell(value)}"


def shared_words(names: Sequence[Name]) -> dict[str, str]:
    """The words that all of `names` have."""
    return {key: word for key, word in names[0].words.items() if all(name.words.get(key) == word for name in names)}


def distinctions(names: Sequence[Name]) -> tuple[str, list[str]]:
    """What all of `names` say, for a title, and what is left of each, for a row or a legend."""
    shared = shared_words(names)
    rests = [" ".join(word for key, word in name.words.items() if key not in shared) for name in names]
    return " ".join(shared.values()), [rest or name.unchanged for rest, name in zip(rests, names, strict=True)]


def ranges(numbers: Sequence[int], most: int = 20) -> str:
    """Sorted run numbers as "0-3, 7", cut short after `most` spans."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    spans = [str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]
    return ", ".join(spans[:most]) + (f", ... ({len(numbers)} in all)" if len(spans) > most else "")
