"""Logic as a list of named Verilog wires, which can be written out as it is or cut into pipeline stages."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wire:
    """An unsigned value. Its expression names only the input `x` and wires that come earlier in the list."""

    name: str
    bits: int
    expression: str
    delay: float = 1  # about how many LUTs a signal passes through; a pipeline shares these evenly among its stages
    note: str = ""  # a comment that goes above the wire, and holds no user's text
    is_lut: bool = False  # whether synthesis must make exactly one LUT of it
