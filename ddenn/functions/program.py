"""An external program as an objective."""

import hashlib
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from ddenn.errors import InputError, ObjectiveError
from ddenn.options import suggestion

STDOUT, STDERR = "stdout.txt", "stderr.txt"
_MOST_TEMPLATE_BYTES = 2**28
# Open MPI's mpirun refuses to start if it finds the variables that another has given to a rank.
_OF_THIS_RANK = ("OMPI_UNIVERSE_SIZE", "OMPI_COMM_WORLD_", "PMIX_RANK")
# Fortran writes exponents with a D. Text may follow the number, as in ngspice's "peak = 1.5 at= 2e-3".
_OUTPUT = re.compile(
    r"\s*([^\W\d][^\s=]*)\s*=\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf(?:inity)?))[,;]?(?:\s|$)",
    re.IGNORECASE,
)

PathLike = str | os.PathLike[str]


class ProgramError(ObjectiveError):
    """A program ended badly."""


class _Braces(Template):
    """Only ${name} is a placeholder, and $${ stands for ${. Any other $ belongs to the user's own language."""

    pattern = r"\$(?:(?P<escaped>\$)(?=\{)|\{(?P<braced>[^{}\n]*)\}|(?P<named>(?!))|(?P<invalid>(?!)))"  # type: ignore[assignment]


class Program:
    """A command that scores a point. It stands where a function does.

    Each evaluation runs in a fresh folder, with no shell. The outputs are the lines ``name = number`` that the program
    prints, and the last of a name counts.

    Parameters
    ----------
    command : sequence of str
        The program and its arguments, in which ``${name}`` becomes a variable's value.
    templates : sequence of paths
        Files that are copied into the folder with ``${name}`` filled in. Write ``$${`` for a plain ``${``.
    files : sequence of paths
        Files and folders that are copied there as they are.
    read : callable, optional
        Takes the folder's `Path` when the program has ended, and gives the outputs in place of the printed ones.
    base : path
        The folder from which relative paths count.

    Examples
    --------
    >>> import ddenn
    >>> program = ddenn.Program(["awk", 'BEGIN { print "miss =", (${x} - 2) ^ 2 }'])
    >>> program({"x": 5})
    {'miss': 9.0}
    """

    def __init__(
        self,
        command: Sequence[Any],
        templates: Sequence[PathLike] = (),
        files: Sequence[PathLike] = (),
        read: Callable[[Path], Any] | None = None,
        *,
        base: PathLike = ".",
    ) -> None:
        if not isinstance(command, list | tuple) or not command:
            raise InputError(f'command must be a list of words, such as ["ngspice", "-b", "amp.cir"], not {command!r}')
        if read is not None and not callable(read):
            raise InputError(f"read must be a function of the folder, not {type(read).__name__}")
        self.command, self.read, base = [str(word) for word in command], read, Path(base).absolute()
        self._files, template_files = _places("files", files, base), _places("templates", templates, base)
        if both := sorted(self._files.keys() & template_files.keys()):
            raise InputError(f"{both[0]} is among both the templates and the files")
        self.sources = (*template_files.values(), *self._files.values())
        self._template_files = template_files
        self._templates = self._read_templates()
        self._program = self._find_program(base)
        self.name = next(iter(self._templates), Path(self.command[0])).stem

    def _read_templates(self) -> dict[Path, tuple[str, int]]:
        return {place: _read_template(source) for place, source in self._template_files.items()}

    def _find_program(self, base: Path) -> str:
        word = self.command[0]
        if "\0" in "".join(self.command):
            raise InputError("the command holds a zero character")
        own = Path(os.path.normpath(word))
        if own in self._templates or own in self._files:
            found = shutil.which(next(source for source in self.sources if source.name == own.name)) and f"./{own}"
        else:
            found = shutil.which(base / word if os.sep in word else word)
            found = found and os.path.abspath(found)
        if not found:
            exists = (base / word).is_file()
            hint = f"make it executable and write ./{own}" if exists else "install it, or give its path"
            raise InputError(
                f"cannot run the program {word!r}: it is {'not a command' if exists else 'not found'}; {hint}"
            )
        return found

    def prepare(self, names: Sequence[str]) -> None:
        """Reads the templates as they are now, and checks their placeholders against the variables' `names`."""
        self._templates = self._read_templates()
        texts = {"the command": "\n".join(self.command[1:])}
        texts |= {str(place): text for place, (text, _) in self._templates.items()}
        used = set()
        for where, text in texts.items():
            for name in _Braces(text).get_identifiers():
                if name not in names:
                    raise InputError(
                        f"{where} has the placeholder ${{{name}}}, which is no variable{suggestion(name, names)} "
                        "(write $${ for a plain ${)"
                    )
                used.add(name)
        if unused := [name for name in names if name not in used]:
            raise InputError(
                f"the variable {unused[0]!r} would have no effect: no template or argument has ${{{unused[0]}}}"
            )

    def digest(self) -> str:
        """Of the command, the templates and the files."""
        digest = hashlib.sha256(
            ascii((self.command, [(str(place), text) for place, (text, _) in self._templates.items()])).encode()
        )
        for place, source in self._files.items():
            for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
                if path.is_file() and "__pycache__" not in path.parts:
                    with path.open("rb") as file:
                        digest.update(
                            bytes(place / path.relative_to(source)) + hashlib.file_digest(file, "sha256").digest()
                        )
        return digest.hexdigest()

    def identity(self) -> tuple[str, Any]:
        return self.digest(), self.read

    def __call__(self, point: Mapping[str, Any], folder: Path | None = None) -> Any:
        """The outputs at one point. Without a `folder`, the program runs in a temporary one."""
        if folder is None:
            with tempfile.TemporaryDirectory(prefix="ddenn-") as temporary:
                return self(point, Path(temporary))
        self._fill(folder, point)
        words = [self._program, *(_Braces(word).substitute(point) for word in self.command[1:])]
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THIS_RANK)}
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as err:
            code = subprocess.run(
                words, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment
            ).returncode
        if code:
            said = _last_line(folder / STDERR) or _last_line(folder / STDOUT)
            raise ProgramError(f"{self.command[0]} {how_it_ended(code)}" + f": {said}" * bool(said))
        return self.read(folder) if self.read else _printed_outputs(folder / STDOUT)

    def _fill(self, folder: Path, point: Mapping[str, Any]) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # an earlier try, or a job that was killed, may have left it
        for place in (*self._files, *self._templates, Path(STDOUT)):
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
        for place, source in self._files.items():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / place)
        for place, (text, mode) in self._templates.items():
            (folder / place).write_bytes(_Braces(text).substitute(point).encode(errors="surrogateescape"))
            (folder / place).chmod(mode)


def how_it_ended(code: int) -> str:
    """From a process's return code, which is negative for a signal."""
    return f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"


def _places(keyword: str, paths: Sequence[PathLike], base: Path) -> dict[Path, Path]:
    """Each source by its place in an evaluation's folder. A path below `base` keeps its folders."""
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"{keyword} must be a list of paths, not {paths!r}")
    places: dict[Path, Path] = {}
    for path in paths:
        given, source = Path(os.path.normpath(path)), Path(os.path.normpath(base / path))
        if not os.path.exists(source):
            raise InputError(f"{path}, which is among the {keyword}, does not exist")
        if base.is_relative_to(source):
            raise InputError(f"{path} holds the whole working folder; list the {keyword} that the program needs")
        place = Path(source.name) if given.is_absolute() or ".." in given.parts else given
        if place in places or str(place) in (STDOUT, STDERR):
            raise InputError(f"two files in an evaluation's folder would be called {place}")
        places[place] = source
    return places


def _read_template(source: Path) -> tuple[str, int]:
    """Its text, in which bytes of any encoding pass through unchanged, and its mode."""
    try:
        status = source.stat()
        if status.st_size > _MOST_TEMPLATE_BYTES:
            raise InputError(f"the template {source} is larger than 256 MiB; put it among the files")
        return source.read_bytes().decode(errors="surrogateescape"), stat.S_IMODE(status.st_mode)
    except OSError as error:
        raise InputError(f"cannot read the template {source}: {error.strerror}") from None


def _printed_outputs(path: Path) -> dict[str, float]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        matches = filter(None, map(_OUTPUT.match, lines))
        return {match[1]: float(match[2].lower().replace("d", "e")) for match in matches}


def _last_line(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return "".join(deque(filter(str.strip, lines), maxlen=1)).strip()[:200]
