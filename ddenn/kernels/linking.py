"""Leaves the functions that only kernels call as LLVM code, to be optimised as a part of each kernel.

numba would optimise every such function with all that it calls, and make machine code for it that never runs.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _NoMachineCode:
    def set_env(self, name: str, environment: Any) -> None:
        """Has nowhere to put the address of a function's Python objects, which kernels never use."""


class _CalleeLibrary(JITCodeLibrary):
    codegen = _NoMachineCode()

    def _optimize_final_module(self) -> None:
        """Leaves that to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class CalleeCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
