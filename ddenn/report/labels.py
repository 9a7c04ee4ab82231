"""Names each group by what sets it apart from the others. What all have in common is left to a note."""

import math
import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ddenn.data.options import DataOptions
from ddenn.methods import METHODS
from ddenn.optimisers.de.settings import DONORS
from ddenn.optimisers.pso.settings import ACTIVATIONS
from ddenn.options import options_of
from ddenn.report.groups import Group, Name, partition
from ddenn.report.spelling import assignment, setting_word, spell

DEFAULT = "default"  # stands for a group that no word sets apart
GIVEN_NAME = "name"  # the key, among a label's words, of a user's name for the whole group
PRESET_WORDS = ("method", "preset")  # these say whose defaults a label departs from
# The values of these settings speak for themselves, so they lead a label, without the setting's name.
_BARE = ("problem", "method", "preset", "network", "strategy", "activation")
# These have no value that goes without saying: the papers compare the first three, and any seed is as good as another.
_ALWAYS_COMPARED = ("strategy", "activation", "bound", "seed")
_METHODS_WITH_PRESETS = ("dde", "cpso")
_WORD_ORDER = (*ACTIVATIONS, *DONORS, "pisigma", "ternary")
_FEWEST_IN_A_SWEEP = 3
_SWEPT_SHARE = 1 / 3  # where fewer groups than this have the one other value, they are ablations


class _Choices(NamedTuple):
    """What is known of the settings that a user chose, in groups of one method and preset."""

    chosen: list[set[str]]  # for each group, the settings in which it departs from the preset
    varied: list[str]  # the settings that labels may name
    compared: Sequence[str]  # those that every label names if they vary
    noted: set[str]  # those whose value the note gives, for the labels that do not
    rest: str  # what the note says of all others


def named(groups: Sequence[Group]) -> list[Group]:
    """Names the groups, and gives them in reading order. Within a family, no two labels are alike."""
    by_preset = {_preset_of(alike[0]): alike for alike in partition(groups, _preset_of)}
    for preset, alike in by_preset.items():
        # Methods and presets differ in many settings at once, so their names stand for those settings.
        always = {"problem", "optimiser"} & alike[0].config.keys()
        for depth, setting in enumerate(PRESET_WORDS, 1):
            if any(other[:depth] == preset[:depth] and other[depth] != preset[depth] for other in by_preset):
                always.add(setting)
        _name_alike(alike, always)

    _tell_apart(groups, "objective", lambda group: group.family.objective_word(group))
    _tell_apart(groups, "data", lambda group: group.data_digest[:8])
    _tell_apart(groups, "settings", _settings_digest)  # where they differ in what a label cuts off
    return sorted(groups, key=lambda group: group.name.place)


def _settings_digest(group: Group) -> str:
    return f"{zlib.crc32(ascii(sorted(group.config.items())).encode()):08x}"


def _preset_of(group: Group) -> tuple[Any, ...]:
    preset = group.config.get("preset") if group.method in _METHODS_WITH_PRESETS else None
    return group.family, group.method, preset


def _tell_apart(groups: Sequence[Group], key: str, text_of: Callable[[Group], str]) -> None:
    """Adds a word to the labels that are alike, if their texts differ."""
    for namesakes in partition(groups, lambda group: (group.family, group.label)):
        texts = list(map(text_of, namesakes))
        for group, text in zip(namesakes, texts, strict=True):
            if text and len(set(texts)) > 1:
                group.name.words[key] = f"{key}={spell(text)}"


def _name_alike(groups: list[Group], always: set[str]) -> None:
    """Names groups of one method and preset. Every label names the settings in `always`."""
    levels = _levels(groups)
    choices = _choices(groups, [name for name, values in levels.items() if len(values) > 1 or name in always], always)
    always = always | {
        setting for setting in choices.varied if setting in choices.compared or _is_swept(setting, groups, choices)
    }
    note = _note(groups, choices, [setting for setting in levels if setting in choices.noted - always])

    for group, chosen in zip(groups, choices.chosen, strict=True):
        config = group.config
        said = {key: config.get(key) for key in choices.varied if key in always or key in chosen}
        words = {key: spell(value) if key in _BARE else assignment(key, value) for key, value in said.items()}

        # The default comes first, except among three or more values, where it keeps its place.
        order = [
            value_order(config.get(key)) if key in said or len(levels[key]) >= _FEWEST_IN_A_SWEEP else ()
            for key in choices.varied
        ]
        method = list(METHODS).index(group.method)
        place = group.family.place, value_order(config["problem"]), method, value_order(said.get("preset")), *order
        group.name = Name(words, note, frozenset(chosen), place, _preset_of(group))


def _levels(groups: list[Group]) -> dict[str, set[Any]]:
    """Gives the values of each setting that can set a group apart, in the order of a label."""
    implied = implied_settings(groups)
    if not _where_it_varies("target", groups):  # it is then part of what the problem is
        implied.add("target")

    settings = dict.fromkeys([*_BARE, *(name for group in groups for name in group.config)])
    return {name: {group.config.get(name) for group in groups} for name in settings if name not in implied}


def _choices(groups: list[Group], varied: list[str], always: set[str]) -> _Choices:
    first = groups[0]
    has_presets = first.method in _METHODS_WITH_PRESETS
    departures = list(map(_departures, groups))
    noted = {*varied, *departures[0], *({"strategy", "activation"} & first.config.keys())}
    rest = "the paper's" if has_presets else "the defaults"
    if not first.family.suits_defaults_to_problem(first.config):
        return _Choices(departures, varied, _ALWAYS_COMPARED, noted, rest)

    given = _given(groups, departures)
    if given:
        rest = f"those of the {spell(first.config.get('preset'))} preset" if has_presets else rest
        return _Choices(given, varied, ["seed"], given[0] - {*varied}, rest)

    # What varies on a problem is then taken to be the user's doing, and what varies only between problems the preset's.
    suited = [name for name in varied if name not in always and not _where_it_varies(name, groups)]
    if suited:
        rest += f"; each problem has its own {', '.join(map(setting_word, suited))}"
    varied = [name for name in varied if name not in suited]
    return _Choices(departures, varied, varied, noted, rest)


def _departures(group: Group) -> set[str]:
    return {name for name, value in group.family.defaults(group.config).items() if group.config.get(name) != value}


def _given(groups: list[Group], departures: list[set[str]]) -> list[set[str]]:
    """Gives the settings that the user chose for each group. It is empty unless the files say, and these differ."""
    if any(group.facts.get("given") is None for group in groups):
        return []

    data_options = options_of(DataOptions).keys()
    given = [
        group.family.given_settings(group) | (data_options & own) for group, own in zip(groups, departures, strict=True)
    ]
    distinct = {
        (group.data_digest, group.config["problem"], frozenset((name, group.config.get(name)) for name in own))
        for group, own in zip(groups, given, strict=True)
    }
    return given if len(distinct) == len(groups) else []


def _is_swept(setting: str, groups: list[Group], choices: _Choices) -> bool:
    """Tells whether the default is one of several values under comparison, which labels must then name too."""
    compared = set(_where_it_varies(setting, groups))
    departs = {group for group, chosen in zip(groups, choices.chosen, strict=True) if setting in chosen}
    # A default that differs between problems would give one variant several names.
    defaults = {group.config.get(setting) for group in groups if group not in departs}
    if len(defaults) != 1 or not compared:
        return False

    values = {group.config.get(setting) for group in compared}
    return len(values) >= _FEWEST_IN_A_SWEEP or len(departs & compared) >= _SWEPT_SHARE * len(compared)


def _where_it_varies(setting: str, groups: list[Group]) -> list[Group]:
    """Lists the groups of the problems on which `setting` has several values."""
    problems = partition(groups, lambda group: group.config["problem"])
    return [group for own in problems if len({group.config.get(setting) for group in own}) > 1 for group in own]


def _note(groups: list[Group], choices: _Choices, settings: list[str]) -> str:
    """Gives the value of each of `settings` in the groups whose labels do not name it, if they agree."""
    assignments = []
    for setting in settings:
        values = {
            group.config.get(setting)
            for group, chosen in zip(groups, choices.chosen, strict=True)
            if setting not in choices.varied or setting not in chosen
        }
        if len(values) == 1:
            assignments.append(assignment(setting, values.pop()))
    return f"{' '.join(assignments)}, and otherwise {choices.rest}" if assignments else choices.rest


def implied_settings(groups: Sequence[Group]) -> set[str]:
    """Names the settings that follow from others in all `groups`, and so set none apart."""

    def count_distinct(ignored: set[str]) -> int:
        return len({frozenset(item for item in group.config.items() if item[0] not in ignored) for group in groups})

    settings = set.intersection(*(group.family.implied_settings(group.config) for group in groups))
    return settings if settings and count_distinct(settings) == count_distinct(set()) else set()


def value_order(value: Any) -> tuple[Any, ...]:
    """Sorts words, then numbers, then none, which for a bound, a bit width or a batch is the largest of all."""
    if isinstance(value, str):
        return 0, _WORD_ORDER.index(value) if value in _WORD_ORDER else len(_WORD_ORDER), value
    if value is None:
        return 1, math.inf
    if isinstance(value, tuple):
        numbers = value and all(isinstance(item, int | float) for item in value)
        return (1, *value) if numbers else value_order(spell(value))
    return 1, value


def shared_words(names: Sequence[Name]) -> dict[str, str]:
    """Gives the words that all of `names` have."""
    return {key: word for key, word in names[0].words.items() if all(name.words.get(key) == word for name in names)}


def distinctions(names: Sequence[Name]) -> tuple[str, list[str]]:
    """Gives what all of `names` say, for a title, and what is left of each, for a row or a legend."""
    shared = shared_words(names)
    rests = [" ".join(word for key, word in name.words.items() if key not in shared) for name in names]
    return " ".join(shared.values()), [rest or DEFAULT for rest in rests]


def variants_of(problems: Sequence[Sequence[Group]]) -> dict[Group, str]:
    """Says what sets each group apart from its rivals, such as "dde2 phi=0.5". A variant is the same on every problem.

    It has the words of the label that vary among rivals, so what a preset sets for each problem is left out.
    """
    varied: dict[Hashable, set[str]] = {}
    for rivals in problems:
        for alike in partition(rivals, lambda group: group.name.preset):
            shared = shared_words([group.name for group in alike])
            keys = varied.setdefault(alike[0].name.preset, {*PRESET_WORDS, GIVEN_NAME})
            keys.update(key for group in alike for key in group.name.words if key not in shared)

    def variant(name: Name) -> str:
        return " ".join(word for key, word in name.words.items() if key in varied[name.preset]) or DEFAULT

    return {group: variant(group.name) for rivals in problems for group in rivals}
