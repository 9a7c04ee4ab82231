"""A circuit as C or Verilog."""

from ddenn.circuits.exports.c import c_files
from ddenn.circuits.exports.verilog import verilog_files

__all__ = ["c_files", "verilog_files"]
