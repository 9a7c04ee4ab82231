"""Finds the groups that form a line in a plot of results against a setting."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ddenn.data.options import DataOptions
from ddenn.errors import InputError
from ddenn.methods import METHODS
from ddenn.options import options_of, suggestion
from ddenn.report.groups import Group, by_family, partition, settings_key
from ddenn.report.labels import implied_settings
from ddenn.report.spelling import setting_word

_MOST_COMPANIONS = 2
_FEWEST_UNASKED = 3


class Sweep(NamedTuple):
    settings: tuple[str, ...]  # along the axis; several where they change together, as at an equal budget
    lines: list[list[Group]]  # in each, the groups differ in nothing else

    def level(self, group: Group) -> tuple[Any, ...]:
        return tuple(group.config.get(setting) for setting in self.settings)


def find_sweeps(groups: Sequence[Group], asked: Sequence[str]) -> list[Sweep]:
    """Finds the sweeps over each setting `asked` for, or else over any with three values. Each is of one family."""
    methods = dict.fromkeys(group.method for group in groups)
    known = list(options_of(*(METHODS[method].settings for method in methods), DataOptions))
    families = by_family(group for group in groups if group.runs)
    if not asked:
        return [sweep for peers in families for sweep in _unasked(peers, known)]

    sweeps = []
    for settings in dict.fromkeys(tuple(words.replace("-", "_").split(",")) for words in asked):
        for setting in settings:
            if setting not in known:
                raise InputError(f"--against: unknown setting {setting!r}{suggestion(setting, known)}")

        candidates = [_sweep(peers, settings, 2) for peers in families]
        found = [sweep for sweep in candidates if sweep.lines]
        if not found:
            raise InputError(
                f"--against: no two groups with finished runs differ in {' and '.join(map(setting_word, settings))} "
                "alone; name settings that change together with commas, as in islands,population"
            )
        sweeps += found
    return sweeps


def _unasked(groups: Sequence[Group], known: list[str]) -> list[Sweep]:
    dull = {"seed", *implied_settings(groups)}
    found = [_sweep(groups, (setting,), _FEWEST_UNASKED) for setting in known if setting not in dull]
    # Settings that change together give the same sweep.
    return [first for first, *_ in partition(found, lambda sweep: frozenset(sweep.settings)) if first.lines]


def _sweep(groups: Sequence[Group], settings: tuple[str, ...], fewest: int) -> Sweep:
    groups = [group for group in groups if settings[0] in group.config]
    if len({Sweep(settings, []).level(group) for group in groups}) < fewest:
        return Sweep(settings, [])

    implied = implied_settings(groups)
    companions = [name for name in _companions(groups, settings[0]) if name not in implied]
    candidates = [settings]
    if len(settings) == 1 and 0 < len(companions) <= _MOST_COMPANIONS:
        candidates.append((*settings, *companions))

    sweeps = [_lines(groups, candidate, implied, fewest) for candidate in candidates]
    return max(sweeps, key=lambda sweep: sum(map(len, sweep.lines)))


def _lines(groups: Sequence[Group], settings: tuple[str, ...], implied: set[str], fewest: int) -> Sweep:
    changes_data = any(setting in (*options_of(DataOptions), "seed") for setting in settings)

    def rest(group: Group) -> Hashable:
        return settings_key(group.config, *settings, *implied), None if changes_data else group.data_digest

    sweep = Sweep(settings, [])
    sweep.lines.extend(line for line in partition(groups, rest) if len(set(map(sweep.level, line))) >= fewest)
    return sweep


def _companions(groups: Sequence[Group], setting: str) -> list[str]:
    """Lists the other settings that, on some problem, change whenever `setting` does and only then."""
    companions = []
    for rivals in partition(groups, lambda group: (group.data, group.name.preset)):
        levels = len({group.config[setting] for group in rivals})
        for other in rivals[0].config if levels > 1 else ():
            both = {(group.config[setting], group.config.get(other)) for group in rivals}
            if other != setting and len(both) == levels == len({value for _, value in both}):
                companions.append(other)
    return list(dict.fromkeys(companions))
