"""The failure of one run of a program."""

from ddenn.errors import ObjectiveError


class ProgramError(ObjectiveError):
    """A program ended badly, or its outputs cannot be read.

    The result file stores `cause`, which therefore holds no path and none of the program's own messages. The terminal
    shows the cause and its `detail`, or else the message `in_full`. `status` is "missing" for an output that was not
    written at all.
    """

    def __init__(self, cause: str, detail: str = "", status: str = "failed", in_full: str = "") -> None:
        super().__init__(in_full or (f"{cause}: {detail}" if detail else cause))
        self.cause = cause
        self.status = status
