"""Gives an estimator the parameters that a method's settings declare."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ddenn.options import options_of

Estimator = TypeVar("Estimator", bound=type)


def with_parameters(settings: type, **own: Any) -> Callable[[Estimator], Estimator]:
    """A class decorator that writes `__init__`, and lists the settings in the docstring in place of `{settings}`.

    The parameters are `own`, with their defaults, then each setting that applies to rows, `time_order`, and
    `random_state` in place of the seed. A setting's default is None, which leaves it to the preset.
    """
    declared = {
        name: entry.metadata["help"]
        for name, entry in options_of(settings).items()
        if "rows" in entry.metadata["kinds"] and name not in ("seed", *own)
    }
    declared["time_order"] = "the rows are in order of time, so in any split that training makes, later rows validate"
    defaults = own | dict.fromkeys([*declared, "random_state"])
    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name]) for name in defaults]
    signature = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *keywords])

    def decorate(estimator: Any) -> Any:
        def __init__(self: Any, **given: Any) -> None:
            signature.bind(self, **given)  # raises the TypeError for an unknown name
            vars(self).update(defaults | given)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        __init__.__qualname__ = f"{estimator.__name__}.__init__"
        estimator.__init__, estimator._defaults = __init__, defaults
        entries = [f"{name} : optional\n    {text[0].upper()}{text[1:]}." for name, text in declared.items()]
        estimator.__doc__ = (inspect.getdoc(estimator) or "").replace("{settings}", "\n".join(entries))
        return estimator

    return decorate
