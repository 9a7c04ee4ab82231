"""Layers of units in C, with a whole number or a float for each weight."""

from collections.abc import Sequence

import numpy as np

from ddenn.exporters.c_syntax import table

ACTIVATIONS = {
    "sigmoid": "0.5 + 0.5 * tanh(sum / 2)",
    "tanh": "tanh(sum)",
    "elliott": "sum / (1 + fabs(sum))",
    "relu": "sum > 0 ? sum : 0",
    "linear": "sum",
    "threshold": "sum > 0 ? 1 : -1",
}
_LAYER = """\
    for (int j = 0; j < {units}; j++) {{
        {total} sum = READ({weight}, {table}, [j][{inputs}]);
        for (int i = 0; i < {inputs}; i++)
            sum = ({total})(sum + ({total})READ({weight}, {table}, [j][i]) * {source});
        {use}
    }}
"""


def layer_function(
    signature: str, layers: Sequence[np.ndarray], types: tuple[str, str], activation: str, first_input: str, last: str
) -> str:
    """Writes tables of weights, and a function that takes the inputs through the layers.

    `types` are those of a weight and of a sum. `first_input` is the expression of input i, and `last` is the statement
    that uses the `sum` of output j.
    """
    weight, total = types
    hidden_type = "int8_t" if activation == "threshold" else total
    tables = body = ""

    for depth, layer in enumerate(layers):
        name = f"layer{depth}"
        tables += table(weight, name, layer)

        use = last
        if depth < len(layers) - 1:
            body += f"    {hidden_type} hidden{depth}[{len(layer)}];\n"
            use = f"hidden{depth}[j] = {ACTIVATIONS[activation]};"

        source = f"hidden{depth - 1}[i]" if depth else first_input
        sizes = {"units": len(layer), "inputs": layer.shape[1] - 1}
        body += _LAYER.format(**sizes, total=total, weight=weight, table=name, source=source, use=use)

    return f"\n// A row of weights is a unit: its inputs, then its bias.\n{tables}\n{signature}\n{{\n{body}}}\n"
