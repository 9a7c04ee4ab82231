"""What the exports of a circuit say of it in both languages, and which circuits suit a request."""

from ddenn.circuits.ports import Port
from ddenn.errors import InputError
from ddenn.exporters.comments import closing_lines, heading, scaled_value
from ddenn.exporters.request import Request
from ddenn.model import Model

NUMBER_RULE = "A number reaches the circuit as a whole number. Any fraction is rounded down, unless said otherwise."


def within_budget(models: list[Model], request: Request) -> list[Model]:
    """Checks the request, and gives those of the circuits whose size in training was within its budget."""
    request.refuse_levels("; a circuit's formats are set in training, with --input-format")
    if request.max_luts is None:
        return models

    sizes = [model.network.luts or 0 for model in models]
    if min(sizes) > request.max_luts:
        raise InputError(f"no circuit fits --max-luts {request.max_luts}: the smallest has {min(sizes)} LUTs")
    return [model for model, size in zip(models, sizes, strict=True) if size <= request.max_luts]


def warn_of_list(model: Model, request: Request) -> None:
    if not model.network.voting:
        request.warn_of_fixed_margin(
            "this circuit is a list, in which the first rule that holds decides; train with --form votes"
        )


def heading_of(model: Model) -> str:
    rules = len(model.network.rules)
    return heading(f"a circuit of {rules} {'rule' if rules == 1 else 'rules'}", model.run, model.encoder.target_name)


def names_read(model: Model) -> list[str]:
    """Names the columns or pixels on which the answer depends."""
    names = model.encoder.names
    return [names[place] for place in model.network.columns_read]


def closing_lines_of(model: Model, with_margin: bool) -> list[str]:
    return closing_lines(model.encoder, names_read(model), "votes" if with_margin else None)


def code_in_words(port: Port) -> str:
    """Says how a number's code follows from its value, before it is held within the field."""
    if port.floating:
        return "the bits of the value as a 32-bit float, or for a negative value minus the bits of its magnitude"

    offset = f"+ {port.offset[1:]}" if port.offset.startswith("-") else f"- {port.offset}"
    value = f"(the value {offset})" if port.origin else "the value"
    if not port.scale:
        return scaled_value(port.decimals, value)

    if port.step != 1:
        value += f" / ({port.scale})" if "/" in port.scale else f" / {port.scale}"
    return f"{value}, rounded to the nearest"
