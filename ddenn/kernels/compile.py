"""Compiles kernels, and keeps their machine code in a cache that several kinds of CPU can share."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys

from ddenn.errors import InputError
from ddenn.kernels.clock import compiling
from ddenn.kernels.linking import CalleeCompiler

# Kernels allocate nothing, so reference counting (_nrt) would only add atomic operations to their loops.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_CALLEE_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": CalleeCompiler, **_OPTIONS}

# The settings of numba, each an environment variable that begins with NUMBA_, which change the machine code.
_CODE_SETTINGS = ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK")

_IMPORT = re.compile(r"^from (ddenn[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def _add_sources(module: str, packages: tuple[str, ...], sources: dict[str, bytes]) -> None:
    """Adds the text of `module` to `sources`, and of all that it imports from `packages`, directly or not."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    if module in sources or not module.startswith(packages) or not path.is_file():
        return
    sources[module] = path.read_bytes()

    for parent, names in _IMPORT.findall(sources[module].decode()):
        _add_sources(parent, packages, sources)
        for name in re.findall(r"\w+", names):
            _add_sources(f"{parent}.{name}", packages, sources)


def _fingerprint(module: str) -> str:
    """Names all that the machine code of the kernels in `module` depends on.

    numba alone misses a change in a file that a kernel calls into, and lets two kinds of CPU that compile at the
    same moment take the same file name.
    """
    settings = [getattr(numba.config, name) for name in _CODE_SETTINGS]
    # LLVM cannot list the features of every CPU. numba's function then gives none, and numba compiles without them.
    host = llvm.get_host_cpu_name(), get_host_cpu_features()
    digest = hashlib.sha256(repr((settings, host, numba.__version__, sys.version)).encode())

    # A kernel takes in code and constants only from its own subject and from these shared modules.
    subject = ".".join(module.split(".")[:2])
    sources: dict[str, bytes] = {}
    _add_sources(module, (subject, "ddenn.kernels", "ddenn.streams"), sources)
    for source in sources.values():
        digest.update(source)

    return digest.hexdigest()[:16]


@cache
def cache_folder(module: str) -> Path | None:
    """Finds a writable folder for a module's kernels: in NUMBA_CACHE_DIR, the user's cache or the temporary folder."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.path.abspath(numba.config.CACHE_DIR) if numba.config.CACHE_DIR else home
    with suppress(FileNotFoundError):  # there may be no temporary folder either
        return _own_folder(chosen, module) or _own_folder(tempfile.gettempdir(), module)
    return None


def _own_folder(base: str, module: str) -> Path | None:
    """The cache holds code that will run, so it must be this user's own."""
    user = os.getuid() if hasattr(os, "getuid") else 0  # on Windows, each user has these folders to themselves
    own = Path(base, f"ddenn-kernels-{user}")
    if own.is_absolute():  # a user with no home leaves "~" as it is
        with suppress(OSError):
            own.mkdir(mode=0o700, parents=True, exist_ok=True)
            if own.lstat().st_uid == user:
                folder = own / _fingerprint(module)
                folder.mkdir(exist_ok=True)
                # Permissions say nothing of a full disk or quota.
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"\0")
                return folder
    return None


class _SharedCache(FunctionCache):
    """Of the processes that miss a kernel, one compiles it while the others wait for the result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._lock_path = Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")
        self._damaged = False
        self.held = ExitStack()  # from a miss until the kernel is compiled, or the attempt ends

    def _load(self, signature: Any, context: Any) -> Any:
        # numba's load_overload would first import its whole compiler and SciPy's linear algebra, which machine code
        # does not need and which would double the start of every rank.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise almost anything, and the cure is to compile again
            self._damaged = True
            return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := self._load(signature, context)) is None:
            self.held.enter_context(compiling())
            with suppress(ImportError, OSError):  # without a lock, the worst is that several compile
                import fcntl

                fcntl.flock(self.held.enter_context(self._lock_path.open("a")), fcntl.LOCK_EX)
            found = self._load(signature, context)
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk must not stop a kernel that is ready
            if self._damaged:
                self._damaged = False
                self.flush()
            super().save_overload(signature, compiled)


def _needs_compiler(*arguments: Any) -> NoReturn:
    """Stands for every kernel when numba's compiler is off. Their vector instructions have no form in Python."""
    raise InputError("NUMBA_DISABLE_JIT is set, but this job needs kernels that only run compiled; unset it")


def kernel(function: Callable[..., Any]) -> Any:
    """Makes a kernel that Python calls. It is compiled on first use, and cached."""
    if numba.config.DISABLE_JIT:
        return _needs_compiler

    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    if folder := cache_folder(function.__module__):
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _SharedCache(function)
        finally:
            numba.config.CACHE_DIR = users_folder
        load_or_compile = dispatcher.compile

        def compile_and_let_go(signature: Any) -> Any:
            with dispatcher._cache.held:
                return load_or_compile(signature)

        dispatcher.compile = compile_and_let_go
    return dispatcher


def routine(function: Callable[..., Any]) -> Any:
    """Makes a function that only kernels call."""
    return numba.njit(**_CALLEE_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Makes a routine that is always inlined, so that its vectors stay in registers."""
    if numba.config.DISABLE_JIT:
        return _needs_compiler

    dispatcher = numba.njit(forceinline=True, **_CALLEE_OPTIONS)(function)
    template_for = dispatcher.get_call_template

    def ignoring_constants(kinds: Any, keywords: Any) -> Any:
        """numba would compile it again for each constant argument, which LLVM folds anyway once it is inlined."""
        return template_for(tuple(map(numba.types.unliteral, kinds)), keywords)

    dispatcher.get_call_template = ignoring_constants
    return dispatcher
