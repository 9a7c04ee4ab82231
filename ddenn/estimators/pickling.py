"""Turns the fitted parts of an estimator into plain data and back.

A pickle then names no class of ddenn's but the estimator's own, so moving or changing another class cannot break it.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

from ddenn.data.encoder import Encoder
from ddenn.optimisers.settings import Start


class PlainForm(NamedTuple):
    """How one attribute is pickled."""

    describe: Callable[[Any], dict[str, Any]]
    restore: Callable[[dict[str, Any]], Any]


ENCODER_FORM = PlainForm(Encoder.describe, Encoder.from_description)


def settings_form(settings_class: type) -> PlainForm:
    """Gives the form of a method's settings. One that was added since a pickle was made takes its default."""
    names = [entry.name for entry in fields(settings_class)]

    def describe(settings: Any) -> dict[str, Any]:
        values = {name: getattr(settings, name) for name in names}
        if isinstance(values.get("start"), Start):
            values["start"] = values["start"].points
        return values

    def restore(description: dict[str, Any]) -> Any:
        values = {name: description[name] for name in names if name in description}
        if values.get("start") is not None:
            values["start"] = Start.at(values["start"])
        return settings_class(**values)

    return PlainForm(describe, restore)
