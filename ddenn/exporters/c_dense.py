"""A network that was trained on a score, as C. Its inputs are numbers, and its outputs are numbers or an action."""

import numpy as np

from ddenn.errors import InputError
from ddenn.exporters.c_networks import layer_function
from ddenn.exporters.c_syntax import Parts, integer_type, table, unless_integer_only
from ddenn.exporters.comments import level_lines
from ddenn.networks.dense import BIAS_INPUT, TOP_LEVEL, DenseModel

_REAL = """\
// The network's outputs, and the number of the first of the largest.
void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS]);
int ${name}_action(const double inputs[${NAME}_INPUTS]);
"""
_WHOLE = """\
// The outputs and the action from the inputs' levels, with no floating point.
void ${name}_outputs_int(const int8_t levels[${NAME}_INPUTS], ${name}_sum outputs[${NAME}_OUTPUTS]);
int ${name}_action_int(const int8_t levels[${NAME}_INPUTS]);
"""
_ACTION = """
int ${{name}}_action{suffix}(const {input} inputs[${{NAME}}_INPUTS])
{{
    {output} outputs[${{NAME}}_OUTPUTS];
    int best = 0;
    ${{name}}_outputs{suffix}(inputs, outputs);
    for (int j = 1; j < ${{NAME}}_OUTPUTS; j++)
        if (outputs[j] > outputs[best])
            best = j;
    return best;
}}
"""
_THROUGH_LEVELS = """
static void find_levels(const double *inputs, int8_t *levels)
{
    for (int i = 0; i < ${NAME}_INPUTS; i++) {
        double raised = inputs[i] * READ(double, factors[i]) + 0.5;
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

int ${name}_action(const double inputs[${NAME}_INPUTS])
{
    int8_t levels[${NAME}_INPUTS];
    find_levels(inputs, levels);
    return ${name}_action_int(levels);
}
"""


def dense_parts(model: DenseModel) -> Parts:
    network = model.network
    layers, factors = network.layers(model.weights), table("double", "factors", network.input_factors)
    sizes = f"#define ${{NAME}}_INPUTS {network.inputs}\n#define ${{NAME}}_OUTPUTS {network.outputs}\n"
    if not network.integer:
        signature = "void ${name}_outputs(const double inputs[${NAME}_INPUTS], double outputs[${NAME}_OUTPUTS])"
        scaled = "(inputs[i] * READ(double, factors[i]))"
        code = layer_function(signature, layers, ("double", "double"), network.activation, scaled, "outputs[j] = sum;")
        code += _ACTION.format(suffix="", input="double", output="double")
        return Parts([], sizes, _REAL, f"\n#include <math.h>\n\n{factors}{code}")
    layers = whole_layers(model)
    signature = "void ${name}_outputs_int(const int8_t levels[${NAME}_INPUTS], ${name}_sum outputs[${NAME}_OUTPUTS])"
    types = integer_type(np.concatenate(layers, axis=None)), "${name}_sum"
    code = layer_function(signature, layers, types, network.activation, "levels[i]", "outputs[j] = sum;")
    code += _ACTION.format(suffix="_int", input="int8_t", output="${name}_sum")
    code += unless_integer_only(f"enum {{ TOP_LEVEL = {TOP_LEVEL} }};\n{factors}{_THROUGH_LEVELS}")
    sizes += f"\ntypedef {integer_type(_reach(layers, network.activation))} ${{name}}_sum;\n"
    return Parts(level_lines(network), sizes, _WHOLE + unless_integer_only(_REAL), code)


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
