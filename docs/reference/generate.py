"""Writes the two reference pages from the parsers, settings and docstrings. `make reference` runs it."""

import argparse
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Any

import ddenn
from ddenn.cli.main import COMMANDS, add_command
from ddenn.cli.search_flags import paper_defaults
from ddenn.data.options import DataOptions
from ddenn.engine.config import spell
from ddenn.engine.handling import Handling
from ddenn.methods import AUTO, METHODS
from ddenn.model import Model
from ddenn.options import EVERY_KIND, flag, options_of, switch

FOLDER = Path(__file__).parent
_NOTICE = "<!-- `make reference` writes this page. Edit the code that it describes, or generate.py. -->"

_COMMANDS_HEAD = """\
# Commands and settings

`ddenn X` is the same as `python -m ddenn X`, and the first two commands are also `python -m ddenn.dde` and
`python -m ddenn.cpso`. The first five work alone, or under `mpirun` or `srun` on any number of ranks. Results go to
standard output, progress and warnings go to standard error, and only rank 0 prints. Each command takes `--help`, and
those that search take `--help-all`.

A setting has one name: the flag `--stop-error` is the key `stop_error` in a job file, and the same keyword in Python.
A flag overrides the preset, which overrides the default. The column *Problems* says where a setting applies:

- **rows**: a network that is trained on labelled rows, which are a named problem, a table or images;
- **network**: a network that is trained on your own score, as a [`NetworkProblem`](python.md#networkproblem);
- **function**: your own function or program, as a [`Problem`](python.md#problem) or a
  [problem file](../simulator.md#the-problem-file).

A result file's default name ends in CONFIGID, a short digest of the settings. A file with other settings or data is
never continued: the message names what differs."""

_COMMANDS_TAIL = """\
## Figure files

`ddenn report --figures DIR` writes those that the results allow, or those that `--figure` names. A long figure
continues in `NAME-2`.

| File | Shows |
|---|---|
| `dde-accuracy`, `dde-islands` | The spread of test accuracy; each island's error and migrants. |
| `*-solved` | The share of runs solved against evaluations. |
| `*-convergence`, `*-error`, `*-diversity` | Errors and diversity during the search. |
| `cpso-activations`, `-histograms`, `-diversity`, `-test-error` | Figs. 1 to 5 of the 2014 paper. |
| `cpso-saturation`, `cpso-accuracy` | Saturation and test accuracy during the search. |
| `objective-history`, `-variables` | The objective over time, and against each variable. |
| `objective-fit` | A fit's model against the data, and its residuals. |
| `objective-importance`, `-times` | Which variables matter near the best point; each evaluation's running time. |
| `objective-gap` | With three runs or more, the distance to the lowest value found. |
| `objective-front`, `-hypervolume` | With several objectives, the front and its growth. |
| `circuit-front`, `circuit-recall` | Accuracy against size, beside a decision tree's; recall. |
| `*-confusion` | Confusion matrices. |
| `*-against-SETTING` | Results against a setting. Settings that change together share the axis. |

## Exit codes

| Code | Meaning |
|---|---|
| 0 | Done. |
| 1 | A fault, such as a full disk, a lost rank or an objective that fails. It ends all ranks. |
| 2 | Bad input, named in one message. |
| 75 | Paused by a signal, with a checkpoint saved. The same command continues. |
| 130 | Stopped at once, with no new checkpoint. During a search, this takes a second Ctrl-C. |

## Environment variables

| Variable | Meaning |
|---|---|
| `DDENN_MPI` | With `0`, this process never starts MPI and works alone, whatever launched it. |
| `DDENN_DATA` | The folder that holds `mnist/`. It may be read-only. The default is `ddenn` in the cache folder. |
| `DDENN_MNIST_MIRRORS` | Addresses to download MNIST from, with spaces between them. |
| `NUMBA_CACHE_DIR` | Where compiled kernels are kept. The default is the cache folder, or else the temporary one. |
| `XDG_CACHE_HOME` | The cache folder. The default is `~/.cache`. |"""

_PYTHON_HEAD = """\
# Python interface

Every name here but `Model` comes from `ddenn`, and the examples take them as imported. Settings are keywords, with `_`
for `-` in the names that [Commands and settings](commands.md) lists."""

_KEYWORD_LIMIT = 12  # a longer list of parameters is a list of settings, and is left out of the signature
_CLASSIFIER = ("fit", "predict", "decision_function", "predict_proba", "export")
_OPTIMISER = ("ask", "tell", "state", "restore")
# The methods and properties that are for users. The others serve ddenn itself.
_MEMBERS = {
    "Problem": ("__call__", "bounds", "integer"),
    "DenseModel": ("action",),
    "Model": ("predict_encoded", "scores_encoded", "export"),
    "PiSigmaClassifier": _CLASSIFIER,
    "CPSOClassifier": _CLASSIFIER,
    "CircuitClassifier": (*_CLASSIFIER, "rules"),
    "Space": ("uniform", "nearest"),
    "DifferentialEvolution": _OPTIMISER,
    "CooperativePSO": _OPTIMISER,
}


def commands_page() -> str:
    index = [(f"[`ddenn {name}`](#ddenn-{name})", _sentence(purpose)) for name, purpose in COMMANDS.items()]
    blocks = [_COMMANDS_HEAD, _table(("Command", "Purpose"), index)]
    for name in COMMANDS:
        blocks += _command(name)
    blocks += [
        "## Evaluations",
        "`minimize`, `dde` and `cpso` take these for a problem of your own. They may change between launches.",
        _settings(Handling, {}),
        "## Data options",
        "`dde`, `cpso` and `circuit` take these for labelled rows. [Your own data](../own-data.md) explains them.",
        _settings(DataOptions, {}),
        _COMMANDS_TAIL,
    ]
    return "\n\n".join([*blocks, _NOTICE]) + "\n"


def _command(name: str) -> Iterator[str]:
    parser = argparse.ArgumentParser(add_help=False)
    add_command(parser, name)
    searches = name in (*METHODS, "minimize")
    declared = [*(method.settings for method in METHODS.values()), DataOptions, Handling]
    left_out = [*options_of(*declared), "help", "help_all"] if searches else []
    needed = [_usage(action) for action in parser._actions if action.required]
    yield f"## ddenn {name}"
    yield _sentence(COMMANDS[name])
    yield f"```text\nddenn {name} {' '.join(needed)}{' [FLAGS]' * (len(needed) < len(parser._actions))}\n```"
    positional, plain, *titled = parser._action_groups
    sections = [("", parser._actions if searches else positional._group_actions + plain._group_actions)]
    for group in () if searches else titled:
        sections.append(
            (f"**{_sentence(group.title)}** {_text(group.description or '')}".strip(), group._group_actions)
        )
    for title, actions in sections:
        if own := [action for action in actions if action.dest not in left_out and action.help != argparse.SUPPRESS]:
            yield from [title] if title else []
            yield _table(("Argument", "Meaning"), [(f"`{_usage(a)}`", _sentence(a.help % vars(a))) for a in own])
    if parser.epilog:
        yield _text(parser.epilog)
    if name == "minimize":
        yield "### Settings of auto"
        yield (
            "The command also takes the flags for [evaluations](#evaluations). With `--method dde` or `cpso`, it takes "
            "`--preset`, and those settings of [dde](#settings-of-dde) or [cpso](#settings-of-cpso) that apply to a "
            "function."
        )
        yield _settings(METHODS[AUTO].settings, {})
    elif searches:
        yield f"### Settings of {name}"
        presets = "" if name == "circuit" else "The defaults are those of `--preset paper` on rows. "
        yield f"{presets}The command also takes the [data options](#data-options)."
        yield _settings(METHODS[name].settings, paper_defaults(name))


def _usage(action: argparse.Action) -> str:
    value = action.metavar or ("{" + ",".join(action.choices) + "}" if action.choices else action.dest.upper())
    value = " ".join(value) if isinstance(value, tuple) else value + "..." * (action.nargs == "+")
    value = "{" + value.replace("|", ",") + "}" if "|" in value else value  # a bar would end a table's cell
    return " ".join([*action.option_strings, *([] if action.nargs == 0 else [value])])


def _settings(declared: type, preset: dict[str, Any]) -> str:
    options = options_of(declared)
    kinds_differ = len({entry.metadata["kinds"] for entry in options.values()}) > 1
    rows = []
    for name, entry in options.items():
        flags = f"`{flag(name)}`" + f", `{flag('no_' + name)}`" * (entry.metadata["parse"] is switch)
        kinds = "all" if entry.metadata["kinds"] == EVERY_KIND else ", ".join(entry.metadata["kinds"])
        value = preset.get(name, entry.default)
        default = "" if value in (None, ()) else f"`{spell(value)}`"
        rows.append((flags, default, *[kinds] * kinds_differ, _sentence(entry.metadata["help"]), _values(entry)))
    return _table(("Flag", "Default", *["Problems"] * kinds_differ, "Meaning", "Values"), rows)


def _values(entry: Field[Any]) -> str:
    """A parser says what it expects when it refuses a value."""
    try:
        entry.metadata["parse"](object())
    except ValueError as expected:
        return _text(str(expected).removeprefix("one of "))
    return "text"


def public_objects() -> dict[str, Any]:
    objects = {}
    for name in ddenn._HOMES:
        objects[name] = getattr(ddenn, name)
        if name == "load_model":
            objects["Model"] = Model
    return objects


def python_page() -> str:
    objects = public_objects()
    summaries = {name: _sections(value)[0][1].split("\n\n")[0] for name, value in objects.items()}
    index = [(f"[`{name}`](#{name.lower()})", " ".join(summary.split())) for name, summary in summaries.items()]
    blocks = [_PYTHON_HEAD, _table(("Name", "Purpose"), index)]
    for name, value in objects.items():
        blocks += [f"## {name}", *_object(name, value)]
    return "\n\n".join([*blocks, _NOTICE]) + "\n"


def _object(name: str, value: Any) -> Iterator[str]:
    if inspect.isclass(value) and issubclass(value, BaseException):
        yield f"An exception, derived from `{value.__base__.__name__}`."
    else:
        yield f"```python\n{_signature(name, value)}\n```"
    for title, body in _sections(value):
        if title == "Examples":
            yield f"```pycon\n{body}\n```"
        elif title:
            entries = re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.MULTILINE)
            yield _table((title, "Meaning"), [(_entry(head), " ".join(text.split())) for head, text in entries])
        else:
            yield body
    if members := _MEMBERS.get(name):
        yield _table(("Methods and properties", "Meaning"), [_member(value, member) for member in members])


def _sections(value: Any) -> list[tuple[str, str]]:
    """The titles and bodies of a docstring in numpy's style. The first has no title."""
    parts = ["", *re.split(r"\n\n(.+)\n-{3,}\n", inspect.getdoc(value).replace("``", "`"))]
    return list(zip(parts[::2], parts[1::2], strict=True))


def _entry(head: str) -> str:
    names, _, kind = head.partition(" : ")
    return f"`{names}`" + f" ({kind})" * bool(kind)


def _member(owner: type, name: str) -> tuple[str, str]:
    member = getattr(owner, name)
    shown = name if isinstance(member, property) else _signature(name, member)
    return f"`{shown}`", " ".join((inspect.getdoc(member) or "").split("\n\n")[0].split())


def _signature(name: str, value: Any) -> str:
    """Without annotations, whose spelling depends on the versions of Python and numpy."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    if sum(p.default is not p.empty for p in parameters) > _KEYWORD_LIMIT:
        return f"{name}(**settings)"
    signature = inspect.Signature([p for p in parameters if p.name != "self"])
    return name + str(signature).replace("'", '"')


def _sentence(help: str) -> str:
    """A first word that is a name, such as monk1, keeps its case."""
    is_name = re.match(r"[a-z]+\d|(paper|mse|pisigma)\b", help)
    return _text(help if is_name else help[0].upper() + help[1:]).removesuffix(".") + "."


def _text(plain: str) -> str:
    """Sets flags as code, which also keeps Markdown from joining their hyphens."""
    return re.sub(r"`[^`]*`|--[a-z][\w-]*", lambda found: f"`{found[0].strip('`')}`", plain)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


PAGES = {"commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write(), encoding="utf-8")
