"""The layers of an integer feedforward network in C, with the weights packed at their true width.

A layer's table has a row for each input, so that the code can skip an input at its lowest value, such as a blank pixel
or a unit that is off. Within a row, neighbouring bytes serve neighbouring units, so that a compiler can vectorise the
loop over them.
"""

from typing import NamedTuple

import numpy as np

from ddenn.exporters.c_syntax import integer_type, table
from ddenn.networks.threshold.network import RELU_TOP, Feedforward

_ABOUT_TABLES = """
// Row i of a table of weights has those of input i, each less the lowest of them. Units j, j + n, j + 2 * n and so on
// form a group, whose weights share bytes j, j + n and so on, lowest bits first. Every input is raised so that its
// least value is 0, and the biases make up for that.
"""
_LAYER = """\
    {sum_type} {sums}[{padded_units}];
    for (int j = 0; j < {padded_units}; j++)
        {sums}[j] = READ({bias_type}, biases{depth}, [j]);
    for (int i = 0; i < {inputs}; i++) {{
        const {sum_type} v = ({sum_type})({value});
        if (v == 0)
            continue;
        for (int j = 0; j < {groups}; j++) {{
{steps}        }}
    }}
"""
_FUNCTION = """
static void output_sums(const int8_t *x, {sum_type} *sums)
{{
{layers}
    for (int j = 0; j < {outputs}; j++)
        sums[j] = sums{last}[j];
}}
"""


class _Inputs(NamedTuple):
    """The inputs of a layer, which lie from `lowest` to `highest`."""

    lowest: int
    highest: int
    raised: str  # the C expression of input i less `lowest`


class _Packing(NamedTuple):
    """How the weights from one input to all the units of a layer lie in bytes."""

    lowest: int  # a weight is stored less this
    bits: int  # of one weight
    group_size: int  # how many units' weights share some bytes
    groups: int

    @classmethod
    def smallest(cls, weights: np.ndarray) -> "_Packing":
        """Chooses the packing that takes the fewest bytes. Eight weights of any width fill whole bytes."""
        lowest = int(weights.min())
        bits = max(1, (int(weights.max()) - lowest).bit_length())
        packings = [cls(lowest, bits, size, -(-len(weights) // size)) for size in range(1, 9)]
        return min(packings, key=lambda packing: packing.groups * packing.group_bytes)

    @property
    def group_bytes(self) -> int:
        return -(-self.group_size * self.bits // 8)

    @property
    def padded_units(self) -> int:
        return self.groups * self.group_size

    def pack(self, weights: np.ndarray) -> np.ndarray:
        """Turns a row of weights for each of the padded units into a row of bytes for each input."""
        codes = (weights.T - self.lowest).reshape(-1, self.group_size, self.groups)
        planes = [
            (codes[:, member] >> bit & 1).astype(np.uint8) for member, bit in np.ndindex(self.group_size, self.bits)
        ]
        return np.packbits(np.stack(planes, axis=1), axis=1, bitorder="little").reshape(len(codes), -1)

    def weight(self, member: int, sum_type: str) -> str:
        """Writes the C expression of the weight of one member of a group, from `byte0`, `byte1` and so on."""
        start, stop = member * self.bits, (member + 1) * self.bits
        parts = []
        for byte in range(start // 8, -(-stop // 8)):
            low, high = max(start, 8 * byte), min(stop, 8 * byte + 8)
            shifted = f"(byte{byte} >> {low % 8})" if low % 8 else f"byte{byte}"
            part = f"({shifted} & {2 ** (high - low) - 1})"
            parts.append(f"(({sum_type}){part} << {low - start})" if low > start else part)

        return f"({' + '.join(parts)} {'-' if self.lowest < 0 else '+'} {abs(self.lowest)})"


def packed_layers(network: Feedforward, weights: np.ndarray, top_level: int) -> tuple[str, str]:
    """Writes the function `output_sums` for inputs within plus and minus `top_level`, and names its sums' type."""
    layers = network.layers(weights.astype(np.int64))
    inputs = _Inputs(-top_level, top_level, f"x[i] + {top_level}")
    tables, loops = [], []

    for depth, layer in enumerate(layers):
        shift = network.shifts[depth] if depth < len(network.shifts) else 0
        own_tables, loop, sum_type = _layer(depth, layer, inputs, shift)
        tables.append(own_tables)
        loops.append(loop)
        inputs = _hidden_outputs(f"sums{depth}[i]", network.activation, shift)

    function = _FUNCTION.format(sum_type=sum_type, layers="\n".join(loops), outputs=len(layers[-1]), last=depth)
    return _ABOUT_TABLES + "".join(tables) + function, sum_type


def _hidden_outputs(total: str, activation: str, shift: int) -> _Inputs:
    """Describes what the next layer reads of hidden units, where `total` is the C expression of a unit's sum."""
    if activation == "threshold":
        return _Inputs(-1, 1, f"{total} > 0 ? 2 : 0")

    shifted = f"({total} >> {shift})"
    return _Inputs(0, RELU_TOP, f"{total} < 0 ? 0 : {shifted} > {RELU_TOP} ? {RELU_TOP} : {shifted}")


def _layer(depth: int, layer: np.ndarray, inputs: _Inputs, shift: int) -> tuple[str, str, str]:
    """Writes a layer's tables and its loop, and names the type of its sums, which will be shifted by `shift`."""
    packing = _Packing.smallest(layer[:, :-1])
    padded = np.pad(layer, [(0, packing.padded_units - len(layer)), (0, 0)], mode="edge")
    weights = padded[:, :-1]
    biases = padded[:, -1] + inputs.lowest * weights.sum(axis=1)

    # The type must hold every partial sum, a raised input and a stored weight, and be wider than the shift.
    reach = (np.abs(biases) + (inputs.highest - inputs.lowest) * np.abs(weights).sum(axis=1)).max()
    sum_type = integer_type([reach, 255, 2**packing.bits, 2**shift])
    bias_type = integer_type(biases)

    steps = [
        f"const uint8_t byte{byte} = READ(uint8_t, weights{depth}, [i][j + {byte * packing.groups}]);"
        for byte in range(packing.group_bytes)
    ]
    for member in range(packing.group_size):
        total = f"sums{depth}[j + {member * packing.groups}]"
        steps.append(f"{total} = ({sum_type})({total} + v * ({sum_type}){packing.weight(member, sum_type)});")

    loop = _LAYER.format(
        depth=depth,
        sums=f"sums{depth}",
        sum_type=sum_type,
        bias_type=bias_type,
        padded_units=packing.padded_units,
        inputs=weights.shape[1],
        value=inputs.raised,
        groups=packing.groups,
        steps="".join(f"{' ' * 12}{step}\n" for step in steps),
    )
    note = (
        f"\n// Layer {depth} has {len(layer)} units, with {packing.bits} bits for a weight, and n = {packing.groups}.\n"
    )
    tables = table("uint8_t", f"weights{depth}", packing.pack(weights)) + table(bias_type, f"biases{depth}", biases)
    return note + tables, loop, sum_type
