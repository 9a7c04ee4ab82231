"""A network that was trained on rows, as C or Verilog."""

from ddenn.networks.exports.c import c_files
from ddenn.networks.exports.verilog import verilog_files

__all__ = ["c_files", "verilog_files"]
