"""An exception on its way from the rank that raised it to the others."""

import traceback
from typing import NamedTuple

from ddenn.errors import pack, unpack


class FailedElsewhere(BaseException):
    """Ends this rank's work, since another rank has failed."""


class Failure(NamedTuple):
    """An exception in a form that can always be sent, with the rank that raised it."""

    rank: int
    pickled: bytes
    traceback: str

    @classmethod
    def of(cls, rank: int, error: BaseException) -> "Failure":
        return cls(rank, pack(error), "".join(traceback.format_exception(error)))

    def exception(self) -> BaseException:
        """Gives a copy of the exception, or a RuntimeError that quotes it if its class cannot be pickled."""
        return unpack(self.pickled) or RuntimeError(f"rank {self.rank} failed:\n{self.traceback}")
