"""A network that was trained on a score, as C. Its inputs are numbers, and its outputs are numbers or an action."""

import numpy as np

from ddenn.errors import InputError
from ddenn.exporters.c_networks import layer_function
from ddenn.exporters.c_syntax import Parts, Winner, integer_type, table, unless_integer_only
from ddenn.exporters.comments import level_lines, margin_lines
from ddenn.networks.dense import BIAS_INPUT, TOP_LEVEL, DenseModel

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


def dense_parts(model: DenseModel, with_margin: bool) -> Parts:
    network = model.network
    layers, factors = network.layers(model.weights), table("double", "factors", network.input_factors)
    sizes = f"#define ${{NAME}}_INPUTS {network.inputs}\n#define ${{NAME}}_OUTPUTS {network.outputs}\n"
    real = Winner("action", "double x[${NAME}_INPUTS]", with_margin, "double", "${NAME}_OUTPUTS")
    about = margin_lines(model) * with_margin
    if not network.integer:
        signature = "void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS])"
        scaled = "(inputs[i] * READ(double, factors, [i]))"
        code = layer_function(signature, layers, ("double", "double"), network.activation, scaled, "outputs[j] = sum;")
        source = f"\n#include <math.h>\n\n{factors}{code}{real.source('${name}_outputs')}"
        return Parts(about, sizes + real.margin_type("double"), _REAL + real.declarations, source)
    layers = whole_layers(model)
    whole = Winner("action_int", "int8_t x[${NAME}_INPUTS]", with_margin, "${name}_sum", "${NAME}_OUTPUTS")
    signature = "void ${name}_outputs_int(const int8_t levels[${NAME}_INPUTS], ${name}_sum outputs[${NAME}_OUTPUTS])"
    types = integer_type(np.concatenate(layers, axis=None)), "${name}_sum"
    code = layer_function(signature, layers, types, network.activation, "levels[i]", "outputs[j] = sum;")
    code += whole.source("${name}_outputs_int")
    through_levels = factors + _THROUGH_LEVELS + real.by_way_of(whole, _FIND_LEVELS, "levels")
    code += unless_integer_only(f"enum {{ TOP_LEVEL = {TOP_LEVEL} }};\n{through_levels}")
    sum_type = integer_type(_reach(layers, network.activation))
    sizes += f"\ntypedef {sum_type} ${{name}}_sum;\n" + whole.margin_type(f"u{sum_type}")
    declarations = _WHOLE + whole.declarations + unless_integer_only(_REAL + real.declarations)
    return Parts(level_lines(network) + about, sizes, declarations, code)


def whole_layers(model: DenseModel) -> list[np.ndarray]:
    """An integer network's layers, with each bias as it is added."""
    layers = model.network.layers(model.weights.copy())
    layers[0][:, -1] *= BIAS_INPUT
    return layers


def _reach(layers: list[np.ndarray], activation: str) -> int:
    """The largest magnitude that any sum can have, in Python's integers, which cannot overflow."""
    limits, reach = [TOP_LEVEL] * (layers[0].shape[1] - 1), 0
    for layer in layers:
        sums = (np.abs(layer).astype(object) @ np.array([*limits, 1], object)).tolist()
        limits, reach = [1] * len(sums) if activation == "threshold" else sums, max(reach, *sums)
    if reach >= 2**63:
        raise InputError("this network's sums can pass 64 bits; train it with fewer layers or fewer bits")
    return reach
