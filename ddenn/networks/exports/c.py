"""A network as C. Only real weights need floating point. ${name} and ${NAME} stand for the prefix of public names."""

import numpy as np

from ddenn.data.encoder import Encoder, NumberColumn, top_level
from ddenn.errors import InputError
from ddenn.exporters.c import Parts, c_texts
from ddenn.exporters.c_interface import RawIntegers, integer_parts, predictor, real_parts
from ddenn.exporters.c_layers import ACTIVATIONS, layer_function
from ddenn.exporters.c_syntax import Winner, integer_type, table
from ddenn.exporters.comments import image_rule, missing_lines, reading_summary, scaled_value
from ddenn.exporters.request import Exported, Request
from ddenn.model import Model
from ddenn.networks.exports.about import (
    check_request,
    closing_lines_of,
    column_lines,
    counts_votes,
    first_layer,
    heading_of,
    names_read,
    number_rule,
)
from ddenn.networks.exports.c_inputs import encoding
from ddenn.networks.exports.c_packed import packed_layers
from ddenn.networks.exports.cuts import decimals_of
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import PiSigma, ThresholdNetwork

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
_VOTES_OF_SUMS = """
static void cast_votes(const int8_t *x, int *votes)
{{
    {sum_type} sums[{outputs}];
    output_sums(x, sums);
    for (int j = 0; j < {outputs}; j++)
        votes[READ(int16_t, ballots, [j][sums[j] > 0])]++;
}}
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


def c_files(models: list[Model], request: Request) -> Exported:
    model = models[0]
    check_request(model, request)

    parts = _perceptron_parts(model, request) if isinstance(model.network, MLP) else _integer_parts(model, request)
    texts = c_texts(heading_of(model), parts, request.name)
    return Exported(texts, reading=reading_summary(model.encoder, names_read(model)))


def _integer_parts(model: Model, request: Request) -> Parts:
    network, encoder = model.network, model.encoder
    predict = predictor(request.scores)

    if isinstance(network, PiSigma):
        source = _pi_sigma(model) + _COUNT_VOTES + predict.source("count_votes")
    else:
        source, sum_type = packed_layers(network, model.weights, top_level(encoder.levels or 2))
        if counts_votes(network):
            source += "\n" + _ballots(network) + _VOTES_OF_SUMS.format(sum_type=sum_type, outputs=len(network.votes))
            source += _COUNT_VOTES + predict.source("count_votes")
        else:
            predict = predictor(request.scores, sum_type)
            source += predict.source("output_sums")

    raw = _raw_integers(encoder, request.decimals)
    about = _about(encoder, raw) + closing_lines_of(model, request.scores)
    return integer_parts(encoder, about, encoding(encoder, raw.decimals) + source, predict, "int8_t", raw)


def _raw_integers(encoder: Encoder, wanted_decimals: int | None) -> RawIntegers:
    decimals = [0] * len(encoder.columns)
    largest = 0
    for place, column in enumerate(encoder.columns):
        if isinstance(column, NumberColumn):
            decimals[place] = decimals_of(column, wanted_decimals)
            largest = max(largest, int(max(-column.low, column.high) * 10.0 ** decimals[place]) + 1)
    return RawIntegers(decimals, largest)


def _ballots(network: ThresholdNetwork) -> str:
    rows = [[row.index(vote) if vote in row else network.classes for vote in (-1, 1)] for row in network.votes.tolist()]
    note = "The class that each output votes for when it is off, and when it fires. ${NAME}_CLASSES stands for none."
    return f"// {note}\n" + table("int16_t", "ballots", rows)


def _pi_sigma(model: Model) -> str:
    """Writes the function `cast_votes` of a Pi-Sigma network."""
    network = model.network
    weights = first_layer(model).astype(np.int64)
    reach = (np.abs(weights) @ np.append(model.encoder.input_limits(), 1)).max()

    return (
        f"\ntypedef {integer_type(weights)} weight_type;\n"
        f"typedef {integer_type(reach)} sum_type; // no sum passes {reach} either way\n\n"
        + _ballots(network)
        + f"enum {{ OUTPUTS = {len(network.votes)} }};\n"
        + table("int", "orders", network.orders)
        + "// A row of weights is a sum: its inputs, then its bias.\n"
        + table("weight_type", "weights", weights)
        + _PRODUCTS
    )


def _perceptron_parts(model: Model, request: Request) -> Parts:
    network, encoder = model.network, model.encoder
    if network.activation_values:
        raise InputError(f"the network has your own activation {network.activation}, which cannot be written as C")
    predict = predictor(request.scores, "double")

    source = encoding(encoder, ()) + "\n"
    source += table("double", "scales", np.array(network.scale, float))
    source += table("double", "offsets", np.array(network.offset, float))
    source += layer_function(
        "static void output_sums(const float *x, double *sums)",
        network.layers(model.weights.astype(np.float32)),
        ("float", "double"),
        network.activation,
        "(x[i] * READ(double, scales, [i]) + READ(double, offsets, [i]))",
        "sums[j] = sum;",
    )
    source += _answer_of_perceptron(model, predict)

    return real_parts(encoder, _about(encoder, None) + closing_lines_of(model, request.scores), source, predict)


def _answer_of_perceptron(model: Model, predict: Winner) -> str:
    network = model.network
    if network.regression:
        ends = map(float, (*network.target_range, *model.encoder.target_range))
        return _VALUE.format(*ends, activation=ACTIVATIONS[network.output_activation])

    why = "\n// No activation changes the order of the sums, so the largest sum names the class."
    return why + predict.source("output_sums")


def _about(encoder: Encoder, raw: RawIntegers | None) -> list[str]:
    """Says how the user's values become the inputs `x`."""
    about = number_rule(encoder)
    if encoder.image:
        return about + image_rule(encoder)

    about += [
        "A category becomes one input for each of the column's categories: +1 for its own, -1 for the others.",
        "A missing or unknown category is -1 in all of them.",
        *missing_lines(encoder),
        "",
        "Columns:",
    ]

    first = 0
    for place, (name, column) in enumerate(zip(encoder.names, encoder.columns, strict=True)):
        inputs = f"{first}" if column.width == 1 else f"{first}..{first + column.width - 1}"
        about += column_lines(f"raw[{place}] -> x[{inputs}]", name, column, encoder.levels)
        if raw and isinstance(column, NumberColumn):
            about.append(f"      its raw integer is {scaled_value(raw.decimals[place])}")
        first += column.width
    return about
