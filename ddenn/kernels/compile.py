"""Compiles kernels, and keeps their machine code in a cache that several kinds of CPU can share."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba

# Kernels allocate nothing, so reference counting (_nrt) would only add atomic operations to their loops.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _fingerprint() -> str:
    """Names all that the machine code depends on.

    numba alone misses a change in a file that a kernel calls into, and lets two kinds of CPU that compile at the
    same moment take the same file name.
    """
    target = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.ENABLE_AVX
    host = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    digest = hashlib.sha256(repr((target, host, numba.__version__, sys.version)).encode())
    package = Path(__file__).parent.parent
    for folder in ("kernels", "nets", "search"):
        for source in sorted((package / folder).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """The first writable one of NUMBA_CACHE_DIR, the user's cache and the temporary folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    for base in (Path(numba.config.CACHE_DIR or home), Path(tempfile.gettempdir())):
        # The cache holds code that will run, so it must be this user's own.
        own = base / f"ddenn-kernels-{os.getuid()}"
        try:
            own.mkdir(mode=0o700, parents=True, exist_ok=True)
            if own.lstat().st_uid == os.getuid() and os.access(own, os.W_OK):
                return own / _fingerprint()
        except OSError:
            continue
    return None


def kernel(function: Callable[..., Any]) -> Any:
    """A cached kernel that Python calls."""
    folder = cache_folder()
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=folder is not None, no_cfunc_wrapper=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def routine(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A routine that must melt into its caller, so that its vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)
