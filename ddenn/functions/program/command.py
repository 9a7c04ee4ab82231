"""The `Program` class, which runs one evaluation from filling its folder to reading its outputs."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.engine.cluster.resources import environment_for_programs
from ddenn.errors import InputError, blame
from ddenn.functions.isolation import how_it_ended
from ddenn.functions.program import inputs
from ddenn.functions.program.errors import ProgramError
from ddenn.functions.program.inputs import PathLike, TemplateFile
from ddenn.functions.program.measurements import Measurements, read_measurements
from ddenn.functions.program.outputs import STDERR, STDOUT, ColumnOutput, Output, parse_output, path_in_folder
from ddenn.functions.program.printed import last_line, read_statements
from ddenn.functions.program.templates import DEFAULT_PLACEHOLDER, Rounding, Syntax, Template
from ddenn.functions.variables import Variable
from ddenn.options import suggestion

RESIDUALS = "residuals"
_DISK_BLOCK_BYTES = 4096


class Program:
    """A command that scores a point. It stands where a function does.

    Each evaluation runs in a fresh folder, with no shell. The outputs are the statements ``name = number`` that the
    program prints, and those of `outputs`. The last statement of a name decides.

    Parameters
    ----------
    command : sequence of str
        The program and its arguments, in which ``${name}`` becomes a variable's value.
    templates : sequence of paths
        Files that are copied into the folder with ``${name}`` filled in. ``${name:10.4f}`` takes a Python format, to
        which the search rounds the variable. Write ``$${`` for a plain ``${``.
    files : sequence of paths
        Files and folders that are copied there as they are.
    read : callable, optional
        Takes the folder's `Path` when the program has ended, and gives the outputs in place of the printed ones.
    base : path
        The folder from which relative paths count.
    stdin : path, optional
        A file of the folder, which the program gets as its standard input.
    placeholder : str
        The form of a placeholder, such as ``"@{name}"`` for a deck whose own language uses ``${...}``.
    exit_codes : sequence of int
        Those that are no failure.
    outputs : dict, optional
        For each name, a ``pattern`` whose last match gives a number, or the ``column`` of a table, which gives a
        vector. They are read from the folder's ``file``, or else from standard output.
    fit : dict, optional
        For each output, the ``file`` and ``column`` of its measurements, and their ``sigma``. The search then minimises
        the squares of (output - measurement) / sigma.

    Examples
    --------
    >>> import ddenn
    >>> program = ddenn.Program(["awk", 'BEGIN { print "miss =", (${x} - 2) ^ 2 }'])
    >>> program({"x": 5})
    {'miss': 9.0}
    """

    _booleans = ("False", "True")

    def __init__(
        self,
        command: Sequence[Any],
        templates: Sequence[PathLike] = (),
        files: Sequence[PathLike] = (),
        read: Callable[[Path], Any] | None = None,
        *,
        base: PathLike = ".",
        stdin: PathLike | None = None,
        placeholder: str = DEFAULT_PLACEHOLDER,
        exit_codes: Sequence[int] = (0,),
        outputs: Mapping[str, Mapping[str, Any]] | None = None,
        fit: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(command, list | tuple) or not command:
            raise InputError(f'command must be a list of words, such as ["ngspice", "-b", "amp.cir"], not {command!r}')
        if read is not None and not callable(read):
            raise InputError(f"read must be a function of the folder, not {type(read).__name__}")
        if read and outputs:
            raise InputError("read and outputs both say where the outputs are; give one of them")

        self.command = [str(self._spelled(word)) for word in command]
        self.read = read
        self._base = Path(base).absolute()
        self._syntax = Syntax(placeholder)
        self._exit_codes = _checked_exit_codes(exit_codes)

        self._files = inputs.sources_by_place("files", files, self._base)
        self._template_sources = inputs.sources_by_place("templates", templates, self._base)
        for place in self._files.keys() & self._template_sources.keys():
            raise InputError(f"{place} is among both the templates and the files")

        self._outputs: dict[str, Output] = _parse_entries("outputs", outputs, parse_output)
        self._fit_entries = fit
        self._read_sources()

        self._stdin = None if stdin is None else self._checked_stdin(stdin)
        self._executable = self._find_executable()
        self.name = next(iter(self._templates), Path(self.command[0])).stem

    @property
    def sources(self) -> tuple[Path, ...]:
        """The user's files and folders that the evaluations depend on."""
        tables = [measured.source for measured in self._measurements.values() if measured.source]
        return *self._template_sources.values(), *self._files.values(), *tables

    @property
    def residuals(self) -> str | None:
        """The name of the output that holds the residuals of `fit`."""
        return RESIDUALS if self._measurements else None

    def prepare(self, names: Sequence[str]) -> None:
        """Reads the user's files as they are now, and checks the placeholders against the variables' `names`."""
        self._read_sources()
        for source in self._files.values():
            inputs.require_copyable(source)

        known = dict.fromkeys(names)
        used = set()
        for where, template in self._all_templates(known):
            for field in template.fields:
                if field.name not in known:
                    raise InputError(
                        f"{where} has the placeholder {self._no_variable(field.written, field.name, names)}"
                    )
                used.add(field.name)

        for name in names:
            if name not in used:
                placeholder = self._syntax.opening + name + self._syntax.closing
                raise InputError(
                    f"the variable {name!r} would have no effect: no template or argument has {placeholder}"
                )

    def rounding(self, variables: Sequence[Variable]) -> Rounding | None:
        """Checks the formats against the variables, and gives the function that rounds values to them, if any does."""
        names = dict.fromkeys(variable.name for variable in variables)
        fields = [field for _, template in self._all_templates(names) for field in template.fields]
        spelled = [own._replace(options=tuple(map(self._spelled, own.options))) for own in variables]
        return Rounding(spelled, fields) or None

    def describe_fit(self) -> dict[str, Any]:
        """Gives the measurements of each fitted output, in the order of the residuals."""
        return {name: measured.describe() for name, measured in self._measurements.items()}

    def digest(self) -> str:
        """Gives a hash of all that decides the outputs, apart from the program itself and `read`."""
        templates = [(str(place), template.text) for place, template in self._templates.items()]
        digest = hashlib.sha256(ascii((self.command, templates)).encode())
        inputs.add_to_digest(digest, self._files)

        # Each counts only where it is given, so that the digests in stored files hold.
        further = {
            "stdin": self._stdin and str(self._stdin),
            "placeholder": self._syntax.example != DEFAULT_PLACEHOLDER and self._syntax.example,
            "outputs": [output.identity() for _, output in sorted(self._outputs.items())],
            "fit": self.describe_fit(),
        }
        for key, value in further.items():
            if value:
                digest.update(ascii((key, value)).encode())
        return digest.hexdigest()

    def executable_digest(self) -> str | None:
        """Gives a hash of the program itself if it is the user's own, which a relative path such as ./solve shows."""
        word = self.command[0]
        if os.sep not in word or os.path.isabs(word) or not os.path.isabs(self._executable):
            return None
        with suppress(OSError), open(self._executable, "rb") as file:  # one may be allowed only to run it
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def identity(self) -> tuple[str, Any]:
        """Gives what stands for this program when a problem's code is hashed."""
        return self.digest(), self.read

    def __call__(self, point: Mapping[str, Any], folder: Path | None = None, needed: Collection[str] = ()) -> Any:
        """Gives the outputs at one point. Without a `folder`, the program runs in a temporary one.

        A printed output whose last value cannot be read is left out, or is a failure if it is `needed`.
        """
        if folder is None:
            with tempfile.TemporaryDirectory(prefix="ddenn-") as temporary:
                return self(point, Path(temporary), needed)

        folder = Path(folder).absolute()
        values = {name: self._spelled(value) for name, value in point.items()}
        with _failing_as("cannot fill the evaluation's folder"):
            self._fill(folder, values)
        with _failing_as(f"cannot run {self._shown_name}"):
            self._run(folder, values)

        if self.read:
            outputs = self.read(folder)
        else:
            with _failing_as("cannot read the program's output"):
                outputs = self._read_outputs(folder, needed)
        if not self._measurements:
            return outputs

        # A constraint holds for each row of an output, and not only where that has been measured.
        constrained = [name for name in needed if name in self._measurements and self._measurements[name].along]
        with _failing_as("cannot read the program's output"):
            whole = {name: self._outputs[name].read(folder, None) for name in constrained}
        return self._with_residuals(outputs) | whole

    def _spelled(self, value: Any) -> Any:
        return self._booleans[value] if isinstance(value, bool) else value

    @property
    def _shown_name(self) -> str:
        word = self.command[0]
        return Path(word).name if os.path.isabs(word) else word

    def _read_sources(self) -> None:
        self._templates = {place: TemplateFile.read(source) for place, source in self._template_sources.items()}
        self._measurements: dict[str, Measurements] = _parse_entries("fit", self._fit_entries, self._read_measurements)

    def _read_measurements(self, name: str, entry: Any) -> Measurements:
        measured = read_measurements(name, entry, self._base)
        output = self._outputs.get(name)

        if bool(measured.along) != (isinstance(output, ColumnOutput) and bool(output.column.along)):
            raise InputError("to match rows by a column, both its entry in outputs and its entry in fit need `along`")
        if len(measured.present) > 1 and not (isinstance(output, ColumnOutput) or self.read):
            hint = suggestion(name, self._outputs.keys() - {name})
            raise InputError(f"it has a column of measurements, so outputs must give a column by that name{hint}")
        return measured

    def _checked_stdin(self, given: PathLike) -> Path:
        path = path_in_folder("stdin", given)
        copied = [
            source / path.relative_to(place) for place, source in self._files.items() if path.is_relative_to(place)
        ]
        if path not in self._templates and not any(source.is_file() for source in copied):
            raise InputError(f"stdin is {path}, which must then be among the templates or the files")
        return path

    def _find_executable(self) -> str:
        word = self.command[0]
        if "\0" in "".join(self.command):
            raise InputError("the command holds a zero character")

        place = Path(os.path.normpath(word))
        source = self._template_sources.get(place) or self._files.get(place)
        if source and shutil.which(source):
            return f"./{place}"

        found = None if source else shutil.which(self._base / word if os.sep in word else word)
        if found:
            return os.path.abspath(found)
        if (self._base / word).is_file():
            raise InputError(
                f"cannot run the program {word!r}: it is not a command; make it executable and write ./{place}"
            )
        raise InputError(f"cannot run the program {word!r}: it is not found; install it, or give its path")

    def _all_templates(self, names: Mapping[str, Any]) -> Iterator[tuple[str, Template]]:
        """Yields each argument and each template file, with what a message calls it."""
        texts = [("the command", word) for word in self.command[1:]]
        texts += [(str(place), template.text) for place, template in self._templates.items()]
        for where, text in texts:
            with blame(where):
                template = Template(text, self._syntax, names)
            yield where, template

    def _no_variable(self, written: str, name: str, names: Sequence[str]) -> str:
        syntax = self._syntax
        escaping = f"write {syntax.escape} for a plain {syntax.opening}, or " if syntax.escape else ""
        hint = suggestion(name.partition(":")[0], names)
        return f"{written}, which is no variable{hint} ({escaping}choose another placeholder)"

    def _fill(self, folder: Path, values: Mapping[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for place, source in self._files.items():
            inputs.copy(source, folder / place)
        for place, template in self._templates.items():
            template.write(folder / place, Template(template.text, self._syntax, values).fill(values))

        # An output file that came with the inputs is dated 1970, which shows later whether the program has written it.
        for output in self._outputs.values():
            if (folder / output.file).exists():
                os.utime(folder / output.file, (0, 0))

    def _run(self, folder: Path, values: Mapping[str, Any]) -> None:
        words = map(self._with_filled_copies, self.command[1:])
        arguments = [Template(word, self._syntax, values).fill(values) for word in words]

        with ExitStack() as stack:
            code = subprocess.run(
                [self._executable, *arguments],
                cwd=folder,
                env=environment_for_programs() | {"PWD": str(folder)},
                stdin=stack.enter_context((folder / self._stdin).open("rb")) if self._stdin else subprocess.DEVNULL,
                stdout=stack.enter_context((folder / STDOUT).open("wb")),
                stderr=stack.enter_context((folder / STDERR).open("wb")),
            ).returncode

        # Few programs notice a full disk, and an output that is cut short would give an earlier value.
        with _failing_as("cannot write in the evaluation's folder"), tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_DISK_BLOCK_BYTES))

        if code not in self._exit_codes:
            last_words = last_line(folder / STDERR) or last_line(folder / STDOUT)
            raise ProgramError(f"{self._shown_name} {how_it_ended(code)}", last_words)

    def _with_filled_copies(self, word: str) -> str:
        """Changes an argument that names a template by its absolute path, so that it names the filled copy."""
        for place, source in self._template_sources.items():
            whole_path = rf"(?<![\w./]){re.escape(str(source))}(?![\w./-])"
            word = f"./{place}".join(re.split(whole_path, word))
        return word

    def _read_outputs(self, folder: Path, needed: Collection[str]) -> dict[str, Any]:
        printed = {*needed, *self._measurements} - {*self._outputs, self.residuals}
        outputs: dict[str, Any] = read_statements(folder / STDOUT, printed)

        for name, output in self._outputs.items():
            path = folder / output.file
            if not path.exists() or not path.stat().st_mtime:
                raise ProgramError(f"the program did not write {output.file}, which holds {name!r}", status="missing")

            measured = self._measurements.get(name)
            outputs[name] = output.read(folder, measured.places if measured else None)
        return outputs

    def _with_residuals(self, outputs: Any) -> dict[str, Any]:
        given = list(outputs.keys()) if hasattr(outputs, "keys") else []
        for name in self._measurements:
            if name not in given:
                hint = suggestion(name, map(str, given))
                raise ProgramError(f"there is no output {name!r} to fit{hint}", status="missing")

        residuals = [measured.residuals(outputs[name]) for name, measured in self._measurements.items()]
        return {**outputs, RESIDUALS: np.concatenate(residuals)}


@contextmanager
def _failing_as(cause: str) -> Iterator[None]:
    """Makes an error of the file system, such as a full disk, an ordinary failure of the evaluation."""
    try:
        yield
    except OSError as error:
        raise ProgramError(f"{cause}: {error.strerror or type(error).__name__}", str(error.filename or "")) from None


def _checked_exit_codes(given: Any) -> tuple[int, ...]:
    codes = tuple(given) if isinstance(given, list | tuple | set | range) else ()
    if not codes or not all(type(code) is int and 0 <= code <= 255 for code in codes):
        raise InputError(f"exit_codes must be a list of whole numbers from 0 to 255, such as [0, 1], not {given!r}")
    return codes


def _parse_entries(keyword: str, entries: Any, parse: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Gives what `parse` makes of each entry of `outputs` or `fit`."""
    if entries is None:
        return {}
    if not isinstance(entries, Mapping) or not all(isinstance(name, str) for name in entries):
        raise InputError(f"{keyword} must be a table with an entry for each output, not {entries!r}")

    parsed = {}
    for name, entry in entries.items():
        with blame(f"{name!r} in {keyword}"):
            parsed[name] = parse(name, entry)
    return parsed
