"""An external program as an objective: its input files, its run, and its outputs."""

from ddenn.functions.program.command import Program
from ddenn.functions.program.errors import ProgramError

__all__ = ["Program", "ProgramError"]
