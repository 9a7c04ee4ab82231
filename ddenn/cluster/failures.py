"""An exception on its way from the rank that raised it to the others."""

import pickle
import traceback
from contextlib import suppress
from typing import NamedTuple


class FailedElsewhere(BaseException):
    """Ends this rank's work, since another rank has failed."""


class Failure(NamedTuple):
    rank: int
    pickled: bytes
    traceback: str

    @classmethod
    def of(cls, rank: int, error: BaseException) -> "Failure":
        pickled = b""
        with suppress(Exception):
            pickled = pickle.dumps(type(error)(*error.args))
        with suppress(Exception):  # with its attributes, if they can be pickled
            pickled = pickle.dumps(pickle.loads(pickle.dumps(error)))
        return cls(rank, pickled, "".join(traceback.format_exception(error)))

    def exception(self) -> BaseException:
        """A copy of the exception, or a RuntimeError that quotes it if its class cannot be pickled."""
        with suppress(Exception):
            return pickle.loads(self.pickled)
        return RuntimeError(f"rank {self.rank} failed:\n{self.traceback}")
