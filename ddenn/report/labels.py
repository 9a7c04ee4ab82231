"""Names each experiment by the settings that set it apart from the others."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ddenn.config import with_defaults
from ddenn.methods import METHODS
from ddenn.optimisers.de.settings import DONORS
from ddenn.optimisers.pso.settings import ACTIVATIONS, paper_settings
from ddenn.published import departures

Config = dict[str, Any]

OBJECTIVE = "objective"
# Settings whose values speak for themselves, which therefore lead a label.
_BARE = ("problem", "method", "preset", "network", "strategy", "activation")
_WORD_ORDER = (*ACTIVATIONS, *DONORS, "pisigma", "ternary")


@dataclass
class Name:
    words: dict[str, str] = field(default_factory=dict)  # by setting
    unspoken: str = ""  # the settings that hold wherever a label of this method and preset does not name them
    place: tuple[Any, ...] = ()  # sorts experiments for reading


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


def name_experiments(experiments: Sequence[tuple[Config, str]]) -> list[Name]:
    """A name for each pair of config and data digest. Within a family, no two are alike."""
    configs = [config for config, _ in experiments]
    # Methods and presets differ in many settings at once, so their names stand for those settings.
    alike: dict[tuple[str, str, Any], list[int]] = {}
    for place, config in enumerate(configs):
        alike.setdefault((family_of(config), config["method"], config.get("preset")), []).append(place)
    names = [Name()] * len(configs)
    for (family, method, _), places in alike.items():
        named = {"problem"}
        if any(other[0] == family and other[1] != method for other in alike):
            named.add("method")
        if sum(other[:2] == (family, method) for other in alike) > 1:
            named.add("preset")
        for place, name in zip(places, _names_among([configs[place] for place in places], named), strict=True):
            names[place] = name
    keys = [(family_of(config), *name.words.values()) for config, name in zip(configs, names, strict=True)]
    uses = Counter(keys)
    for (_, digest), name, key in zip(experiments, names, keys, strict=True):
        if uses[key] > 1:
            name.words["data"] = f"data={spell(digest[:8])}"
    return names


def _names_among(configs: list[Config], named: set[str]) -> list[Name]:
    """A grid names each swept setting everywhere; one-at-a-time changes name only what departs from the majority."""
    changed = {setting for config in configs for setting in _departures(config)}
    usual, always, unspoken, implied = {}, set(named), [], implied_settings(configs)
    for setting in dict.fromkeys([*_BARE, *(setting for config in configs for setting in config)]):
        if setting in implied:
            continue
        [(value, count)] = Counter(config.get(setting) for config in configs).most_common(1)
        if 2 * count <= len(configs) or (count < len(configs) and _swept_on_problems(setting, configs)):
            always.add(setting)
        if setting in always or count < len(configs):
            usual[setting] = value
        if setting not in always and (count < len(configs) or setting in changed or (setting in _BARE[4:] and value)):
            unspoken.append(_assignment(setting, value))

    names, family = [], [*METHODS, OBJECTIVE].index(family_of(configs[0]))
    for config in configs:
        said = {key: config.get(key) for key, value in usual.items() if key in always or config.get(key) != value}
        words = {key: spell(value) if key in _BARE else _assignment(key, value) for key, value in said.items()}
        lead = [list(METHODS).index(config["method"]), value_order(config.get("preset"))]
        place = (
            family,
            value_order(config["problem"]),
            *lead,
            *(value_order(said[key]) if key in said else () for key in usual),
        )
        names.append(Name(words, " ".join(unspoken), place))
    return names


def _swept_on_problems(setting: str, configs: list[Config]) -> bool:
    """Whether no value has a majority on the problems where `setting` varies. Other problems should not tip it."""
    uses: dict[str, Counter[Any]] = {}
    for config in configs:
        uses.setdefault(config["problem"], Counter())[config.get(setting)] += 1
    varying = [counts for counts in uses.values() if len(counts) > 1]
    return bool(varying) and sum(2 * max(counts.values()) - counts.total() for counts in varying) <= 0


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


def _departures(config: Config) -> list[str]:
    """The settings that are not those of the paper's experiment or, on another kind of problem, the defaults."""
    if family_of(config) in ("dde", "cpso"):
        return departures(config)
    defaults = with_defaults({"method": config["method"], "kind": config.get("kind", "rows")})
    return [name for name, value in defaults.items() if name != "kind" and config.get(name) != frozen(value)]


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
    rests = [" ".join(word for key, word in name.words.items() if key not in shared) or "base" for name in names]
    return " ".join(shared.values()), rests


def ranges(numbers: Sequence[int], most: int = 20) -> str:
    """Sorted run numbers as "0-3, 7", cut short after `most` spans."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    spans = [str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]
    return ", ".join(spans[:most]) + (f", ... ({len(numbers)} in all)" if len(spans) > most else "")
