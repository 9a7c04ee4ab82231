"""Memory that the ranks of a node share.

It is a file with no name, which the others open through its owner's entry in /proc. So it needs no room in /dev/shm,
and a killed job leaves nothing behind. Where that cannot be done, each rank has memory of its own.
"""

import mmap
import os
from contextlib import ExitStack, suppress
from typing import NamedTuple


class Handle(NamedTuple):
    path: str
    identity: tuple[int, int, int]


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_ctime_ns


def allocate(size: int, stack: ExitStack) -> tuple[mmap.mmap, Handle | None]:
    """The handle serves until `stack` closes; the memory lasts as long as it is in use."""
    with suppress(AttributeError, OSError):
        descriptor = os.memfd_create("ddenn-data")
        stack.callback(os.close, descriptor)
        os.ftruncate(descriptor, size)
        return mmap.mmap(descriptor, size), Handle(
            f"/proc/{os.getpid()}/fd/{descriptor}", _identity(os.fstat(descriptor))
        )
    return mmap.mmap(-1, size), None


def attach(handle: Handle | None) -> mmap.mmap | None:
    with suppress(OSError):
        # In another container, the path may name another process's file.
        if handle and _identity(os.stat(handle.path)) == handle.identity:
            with open(handle.path, "rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return None
