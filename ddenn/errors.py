"""The failures that a user sees as one message, with no traceback."""


class InputError(ValueError):
    """A bad flag, file or path. Exit code 2."""


class SaveError(OSError):
    """Results could not be written while a job ran. Exit code 1."""


class ObjectiveError(RuntimeError):
    """The user's objective failed. The message holds its traceback and the point. Exit code 1."""


class Paused(BaseException):
    """A signal stopped the job, and all that it had done is saved. Exit code 75."""
