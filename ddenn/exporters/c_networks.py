"""The C that takes a network's inputs to its answer. ${name} and ${NAME} stand for the prefix of public names."""

from collections.abc import Sequence

import numpy as np

from ddenn.exporters.c_syntax import Winner, integer_type, table
from ddenn.model import Model
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import PiSigma, ThresholdNetwork

ACTIVATIONS = {
    "sigmoid": "0.5 + 0.5 * tanh(sum / 2)",
    "tanh": "tanh(sum)",
    "elliott": "sum / (1 + fabs(sum))",
    "relu": "sum > 0 ? sum : 0",
    "linear": "sum",
    "threshold": "sum > 0 ? 1 : -1",
}
_PRODUCTS = """
// An output fires where the product of its sums is positive, which their signs alone decide.
static void cast_votes(const int8_t *x, int *votes)
{
    long unit = 0;
    for (int m = 0; m < OUTPUTS; m++) {
        int zero = 0, negative = 0;
        for (int k = READ(int, orders, [m]); k > 0; k--, unit++) {
            sum_type sum = READ(weight_type, weights, [unit][${NAME}_INPUTS]);
            for (int i = 0; i < ${NAME}_INPUTS; i++)
                sum = (sum_type)(sum + (sum_type)READ(weight_type, weights, [unit][i]) * x[i]);
            zero |= sum == 0;
            negative ^= sum < 0;
        }
        votes[READ(int16_t, ballots, [m][!zero && !negative])]++;
    }
}
"""
_COUNT_VOTES = """
// The first class with the most votes is named.
static void count_votes(const int8_t *x, int *scores)
{
    int votes[${NAME}_CLASSES + 1] = {0};
    cast_votes(x, votes);
    for (int c = 0; c < ${NAME}_CLASSES; c++)
        scores[c] = votes[c];
}
"""
_VALUE = """
double ${{name}}_predict(const ${{name}}_input x[${{NAME}}_INPUTS])
{{
    const double output_low = {}, output_high = {}, target_low = {}, target_high = {};
    double sum;
    output_sums(x, &sum);
    double output = {activation};
    return target_low + (output - output_low) / (output_high - output_low) * (target_high - target_low);
}}
"""


def layer_function(
    signature: str, layers: Sequence[np.ndarray], types: tuple[str, str], activation: str, first_input: str, last: str
) -> str:
    """Tables of weights, and a function that takes the inputs through the layers.

    `types` are those of a weight and of a sum. `first_input` is the expression of input i, and `last` is the statement
    that uses the `sum` of output j.
    """
    weight, total = types
    value = "int8_t" if activation == "threshold" else total
    tables, body, source = "", "", first_input
    for depth, layer in enumerate(layers):
        (units, size), hidden = layer.shape, depth < len(layers) - 1
        tables += table(weight, f"layer{depth}", layer)
        body += f"    {value} hidden{depth}[{units}];\n" * hidden
        body += f"""    for (int j = 0; j < {units}; j++) {{
        {total} sum = READ({weight}, layer{depth}, [j][{size - 1}]);
        for (int i = 0; i < {size - 1}; i++)
            sum = ({total})(sum + ({total})READ({weight}, layer{depth}, [j][i]) * {source});
        {f"hidden{depth}[j] = {ACTIVATIONS[activation]};" if hidden else last}
    }}
"""
        source = f"hidden{depth}[i]"
    return f"\n// A row of weights is a unit: its inputs, then its bias.\n{tables}\n{signature}\n{{\n{body}}}\n"


def threshold_network(model: Model, network: ThresholdNetwork, winner: Winner) -> str:
    weights = model.weights.astype(np.int64)
    layers = network.layers(weights)
    if isinstance(network, PiSigma):
        layers = [np.concatenate(layers)]
    first_reach = (np.abs(layers[0]) @ np.append(model.encoder.input_limits(), 1)).max()
    reach = max([first_reach, *(np.abs(layer).sum(axis=1).max() for layer in layers[1:])])
    classes = network.classes
    ballots = [[row.index(vote) if vote in row else classes for vote in (-1, 1)] for row in network.votes.tolist()]
    source = (
        f"\ntypedef {integer_type(weights)} weight_type;\n"
        f"typedef {integer_type(reach)} sum_type; // no sum passes {reach} either way\n\n"
        "// The class that each output votes for when it is off, and when it fires. ${NAME}_CLASSES stands for none.\n"
        + table("int16_t", "ballots", ballots)
    )
    election = _COUNT_VOTES + winner.source("count_votes")
    if isinstance(network, PiSigma):
        source += f"enum {{ OUTPUTS = {len(ballots)} }};\n" + table("int", "orders", network.orders)
        source += "// A row of weights is a sum: its inputs, then its bias.\n"
        return source + table("weight_type", "weights", layers[0]) + _PRODUCTS + election
    signature = "static void cast_votes(const int8_t *x, int *votes)"
    vote = "votes[READ(int16_t, ballots, [j][sum > 0])]++;"
    source += layer_function(signature, layers, ("weight_type", "sum_type"), "threshold", "x[i]", vote)
    return source + election


def perceptron(model: Model, network: MLP, winner: Winner) -> str:
    source = "\n" + table("double", "scales", np.array(network.scale, float))
    source += table("double", "offsets", np.array(network.offset, float))
    source += layer_function(
        "static void output_sums(const float *x, double *sums)",
        network.layers(model.weights.astype(np.float32)),
        ("float", "double"),
        network.activation,
        "(x[i] * READ(double, scales, [i]) + READ(double, offsets, [i]))",
        "sums[j] = sum;",
    )
    if not network.regression:
        why = "\n// No activation changes the order of the sums, so the largest sum names the class."
        return source + why + winner.source("output_sums")
    ends = map(float, (*network.target_range, *model.encoder.target_range))
    return source + _VALUE.format(*ends, activation=ACTIVATIONS[network.output_activation])
