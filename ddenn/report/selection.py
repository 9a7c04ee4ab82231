"""Lets a user pick groups, to filter, name or order them. A selector is written as labels are: "monk1 phi=0.5"."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ddenn.data.options import DataOptions
from ddenn.errors import InputError
from ddenn.methods import METHODS
from ddenn.options import options_of
from ddenn.report.groups import Group
from ddenn.report.labels import GIVEN_NAME, named
from ddenn.report.spelling import frozen, spell

_LABELS_LISTED = 8


def matching(selector: str, groups: Sequence[Group]) -> dict[Group, list[str]]:
    """Finds the groups that fit all words of `selector`, each with the settings that those words name.

    A selector may also be the path of one of a group's files.
    """
    if os.path.isfile(selector):
        file = os.path.realpath(selector)
        owners = [group for group in groups if file in map(os.path.realpath, group.paths)]
        if owners:
            return {group: [GIVEN_NAME] for group in owners}

    found = {group: _keys_named(selector.split(), group) for group in groups}
    return {group: keys for group, keys in found.items() if keys}


def selected(flag: str, selector: str, groups: Sequence[Group]) -> dict[Group, list[str]]:
    """Finds groups as `matching` does, and refuses a selector that fits none."""
    found = matching(selector, groups)
    if not found:
        raise InputError(f"{flag} {selector!r} fits no group; the groups are {some_labels(groups)}")
    return found


def some_labels(groups: Sequence[Group]) -> str:
    more = f" and {len(groups) - _LABELS_LISTED} more" if len(groups) > _LABELS_LISTED else ""
    return ", ".join(repr(group.label) for group in groups[:_LABELS_LISTED]) + more


def _keys_named(words: list[str], group: Group) -> list[str]:
    """Lists the settings that `words` name, if all fit. A value may hold spaces, so the longest phrase is taken."""
    keys = []
    while words:
        for length in range(len(words), 0, -1):
            key = _key_named(" ".join(words[:length]), group)
            if key:
                break
        else:
            return []
        keys.append(key)
        words = words[length:]
    return keys


def _key_named(phrase: str, group: Group) -> str | None:
    for key, word in [*group.name.words.items(), *group.config.items()]:
        if word == phrase:
            return key

    setting, equals, text = phrase.partition("=")
    setting = setting.replace("-", "_")
    if setting == "data":
        return setting if text and group.data_digest.startswith(text) else None
    if equals and setting in group.config:
        value = group.config[setting]
        return setting if spell(value) == text or value == _parsed(group.method, setting, text) else None
    return None


@cache
def _parsed(method: str, setting: str, text: str) -> Any:
    """Gives the value that the setting's flag would make of `text`, so that 0.50 is 0.5."""
    with suppress(KeyError, ValueError):
        return frozen(options_of(METHODS[method].settings, DataOptions)[setting].metadata["parse"](text))
    return text


def filtered(groups: Sequence[Group], only: Sequence[str], without: Sequence[str]) -> list[Group]:
    """Keeps the groups that fit any of `only` and none of `without`, and names them afresh."""
    kept = {group for selector in only for group in selected("--only", selector, groups)} if only else set(groups)
    kept -= {group for selector in without for group in selected("--without", selector, groups)}
    if not kept:
        raise InputError("--without leaves no group")
    return named([group for group in groups if group in kept])


def rename(groups: Sequence[Group], names: Sequence[Sequence[str]]) -> None:
    """Puts each name in place of the words that its selector gives. The problem's name goes only if given alone."""
    renamings = [(selected("--name", selector, groups), spell(name)) for selector, name in names]
    for found, name in renamings:
        if not name.strip():
            raise InputError("--name needs a name that is not blank")
        for group, keys in found.items():
            _replace_words(group.name.words, keys, name)

    for (_, label), count in Counter((group.family, group.label) for group in groups).items():
        if count > 1:
            raise InputError(f"--name gives {count} groups the label {label!r}")


def _replace_words(words: dict[str, str], keys: list[str], name: str) -> None:
    keys = [key for key in keys if key != "problem"] or keys
    dropped = [key for key in words if key != "problem"] if keys == [GIVEN_NAME] else keys[1:]
    for key in dropped:
        words.pop(key, None)
    words[keys[0]] = name


def ordered(groups: Sequence[Group], selectors: Sequence[str]) -> list[Group]:
    """Puts the groups that fit an earlier selector first. Otherwise the order stays."""
    found = [selected("--order", selector, groups) for selector in selectors]
    return sorted(groups, key=lambda group: [group not in chosen for chosen in found])
