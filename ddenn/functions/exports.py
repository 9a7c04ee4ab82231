"""A network that was trained on a score, as C or Verilog. It takes numbers, and gives numbers or an action."""

import numpy as np

from ddenn.errors import InputError
from ddenn.exporters.bus import Field
from ddenn.exporters.c import Parts, c_texts
from ddenn.exporters.c_layers import layer_function
from ddenn.exporters.c_syntax import Winner, integer_type, table, unless_integer_only
from ddenn.exporters.comments import heading, layers_in_words, margin_lines
from ddenn.exporters.design import Design, Trials, trial_rows_of_layer
from ddenn.exporters.request import Exported, Request
from ddenn.exporters.sources import is_path, rows_of_numbers
from ddenn.exporters.threshold_logic import largest_sum_wires
from ddenn.exporters.verilog import verilog_texts
from ddenn.functions.dense import BIAS_INPUT, TOP_LEVEL, Dense, DenseModel

_LEVEL_BITS = 8

_REAL = """\
// The network's outputs, and the number of the first of the largest.
void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS]);
"""
_WHOLE = """\
// The outputs and the action from the inputs' levels, with no floating point.
void ${name}_outputs_int(const int8_t levels[${NAME}_INPUTS], ${name}_sum outputs[${NAME}_OUTPUTS]);
"""
_THROUGH_LEVELS = """
static void find_levels(const double *inputs, int8_t *levels)
{
    for (int i = 0; i < ${NAME}_INPUTS; i++) {
        double raised = inputs[i] * READ(double, factors, [i]) + 0.5;
        double held = raised > TOP_LEVEL ? TOP_LEVEL : raised > -TOP_LEVEL ? raised : -TOP_LEVEL;
        levels[i] = (int8_t)((int)held - ((int)held > held));
    }
}

void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS])
{
    int8_t levels[${NAME}_INPUTS];
    ${name}_sum sums[${NAME}_OUTPUTS];
    find_levels(inputs, levels);
    ${name}_outputs_int(levels, sums);
    for (int j = 0; j < ${NAME}_OUTPUTS; j++)
        outputs[j] = (double)sums[j];
}
"""
_FIND_LEVELS = "    int8_t levels[${NAME}_INPUTS];\n    find_levels(x, levels);\n"


def c_files(models: list[DenseModel], request: Request) -> Exported:
    model = models[0]
    _check_request(model.network, request)

    parts = _integer_parts(model, request.scores) if model.network.integer else _real_parts(model, request.scores)
    return Exported(c_texts(_heading(model), parts, request.name))


def verilog_files(models: list[DenseModel], request: Request) -> Exported:
    """Gives the module of an integer network of threshold units. Its `label` is the action."""
    model, network = models[0], models[0].network
    _check_request(network, request)
    if not network.integer:
        raise InputError("Verilog needs a circuit or an integer network, so export these real weights as C (--to c)")
    if network.outputs < 2 or (network.hidden and network.activation != "threshold"):
        raise InputError(
            "Verilog needs threshold units and two or more actions to choose from, so export this network as C (--to c)"
        )
    if is_path(request.bench):
        raise InputError("a network that was trained on a score reads no table; give ddenn.export an array as bench")

    levels = range(-TOP_LEVEL, TOP_LEVEL + 1)
    fields = [Field(f"in{place}", place, _LEVEL_BITS, levels, levels) for place in range(network.inputs)]
    layers = _whole_layers(model)

    if request.bench is None:
        x = trial_rows_of_layer(fields, layers[0])
    else:
        x = network.encode(rows_of_numbers(request.bench, network.inputs))
    trials = Trials.from_scores(x, model(x / network.input_factors))

    about = [
        *_level_lines(network),
        f"The level of input i is x[{_LEVEL_BITS} * i +: {_LEVEL_BITS}], in two's complement.",
        "The class number is the action: the place of the first of the largest outputs.",
        *_margin_lines(request.scores),
    ]
    wires = largest_sum_wires(layers, fields, request.scores)
    design = Design(_heading(model), about, wires, [field.bits for field in fields])
    return Exported(verilog_texts(design, trials, request.name, request.pipeline))


def _check_request(network: Dense, request: Request) -> None:
    request.refuse_levels()
    request.refuse_budget()
    request.require_rivals(network.outputs)


def _heading(model: DenseModel) -> str:
    return heading(layers_in_words(model.network.hidden, model.network.activation), model.run)


def _level_lines(network: Dense) -> list[str]:
    ranges = [f"  input {place}: range {float(limit)!r}" for place, limit in enumerate(network.input_range)]
    return [f"An input v has the level floor(v * {TOP_LEVEL} / range + 0.5), at most {TOP_LEVEL} either way.", *ranges]


def _margin_lines(with_margin: bool) -> list[str]:
    return margin_lines("output sums" if with_margin else None)


def _sizes(network: Dense) -> str:
    return f"#define ${{NAME}}_INPUTS {network.inputs}\n#define ${{NAME}}_OUTPUTS {network.outputs}\n"


def _action(with_margin: bool) -> Winner:
    return Winner("action", "double x[${NAME}_INPUTS]", with_margin, "double", "${NAME}_OUTPUTS")


def _real_parts(model: DenseModel, with_margin: bool) -> Parts:
    network = model.network
    action = _action(with_margin)

    source = "\n#include <math.h>\n\n" + table("double", "factors", network.input_factors)
    source += layer_function(
        "void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS])",
        network.layers(model.weights),
        ("double", "double"),
        network.activation,
        "(inputs[i] * READ(double, factors, [i]))",
        "outputs[j] = sum;",
    )
    source += action.source("${name}_outputs")

    definitions = _sizes(network) + action.margin_type("double")
    return Parts(_margin_lines(with_margin), definitions, _REAL + action.declarations, source)


def _integer_parts(model: DenseModel, with_margin: bool) -> Parts:
    network = model.network
    layers = _whole_layers(model)
    action = _action(with_margin)
    action_int = Winner("action_int", "int8_t x[${NAME}_INPUTS]", with_margin, "${name}_sum", "${NAME}_OUTPUTS")

    source = layer_function(
        "void ${name}_outputs_int(const int8_t levels[${NAME}_INPUTS], ${name}_sum outputs[${NAME}_OUTPUTS])",
        layers,
        (integer_type(np.concatenate(layers, axis=None)), "${name}_sum"),
        network.activation,
        "levels[i]",
        "outputs[j] = sum;",
    )
    source += action_int.source("${name}_outputs_int")
    source += unless_integer_only(
        f"enum {{ TOP_LEVEL = {TOP_LEVEL} }};\n"
        + table("double", "factors", network.input_factors)
        + _THROUGH_LEVELS
        + action.by_way_of(action_int, _FIND_LEVELS, "levels")
    )

    sum_type = integer_type(_reach(layers, network.activation))
    definitions = _sizes(network) + f"\ntypedef {sum_type} ${{name}}_sum;\n" + action_int.margin_type(f"u{sum_type}")
    declarations = _WHOLE + action_int.declarations + unless_integer_only(_REAL + action.declarations)
    return Parts(_level_lines(network) + _margin_lines(with_margin), definitions, declarations, source)


def _whole_layers(model: DenseModel) -> list[np.ndarray]:
    """Gives an integer network's layers, with each bias as it is added."""
    layers = model.network.layers(model.weights.copy())
    layers[0][:, -1] *= BIAS_INPUT
    return layers


def _reach(layers: list[np.ndarray], activation: str) -> int:
    """Finds the largest magnitude that any sum can have, in Python's integers, which cannot overflow."""
    limits = [TOP_LEVEL] * (layers[0].shape[1] - 1)
    reach = 0
    for layer in layers:
        sums = (np.abs(layer).astype(object) @ np.array([*limits, 1], object)).tolist()
        reach = max(reach, *sums)
        limits = [1] * len(sums) if activation == "threshold" else sums

    if reach >= 2**63:
        raise InputError("this network's sums can pass 64 bits; train it with fewer layers or fewer bits")
    return reach
