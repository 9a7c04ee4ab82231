"""What the exports of a network say of it in both languages, and which options suit it."""

import numpy as np

from ddenn.data.encoder import FARTHEST, Column, Encoder, NumberColumn, level_step, top_level
from ddenn.exporters.comments import category_lines, closing_lines, heading, layers_in_words, shown, wrapped
from ddenn.exporters.request import Request
from ddenn.model import Model
from ddenn.networks.description import Network
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma


def counts_votes(network: Network) -> bool:
    """Says whether the outputs vote for classes. Otherwise the largest output sum names the class."""
    return isinstance(network, PiSigma) or (isinstance(network, Feedforward) and network.decision == "votes")


def check_request(model: Model, request: Request) -> None:
    if isinstance(model.network, MLP):
        request.refuse_levels()
    request.refuse_budget()
    request.require_rivals(len(model.encoder.classes))

    if counts_votes(model.network) and model.network.classes == 2:
        request.warn_of_fixed_margin(
            "it counts votes, and an integer network for two classes has only one output to vote"
        )


def heading_of(model: Model) -> str:
    network = model.network
    if isinstance(network, PiSigma):
        kind = f"a Pi-Sigma network with {sum(network.orders)} sums"
    else:
        kind = layers_in_words(np.atleast_1d(network.hidden), network.activation)
    return heading(kind, model.run, model.encoder.target_name)


def first_layer(model: Model) -> np.ndarray:
    """Gives the weights of the units that read the inputs, with a row for each unit."""
    layers = model.network.layers(model.weights)
    return np.concatenate(layers) if isinstance(model.network, PiSigma) else layers[0]


def names_read(model: Model) -> list[str]:
    """Names the columns or pixels on which the answer depends."""
    encoder = model.encoder
    is_read = first_layer(model)[:, :-1].any(axis=0)

    if encoder.columns:
        starts = np.cumsum([0, *(column.width for column in encoder.columns[:-1])])
        varies = [not isinstance(column, NumberColumn) or column.low < column.high for column in encoder.columns]
        is_read = np.logical_or.reduceat(is_read, starts) & varies

    names = encoder.names
    return [names[place] for place in np.flatnonzero(is_read)]


def closing_lines_of(model: Model, with_margin: bool) -> list[str]:
    measure = "votes" if counts_votes(model.network) else "output sums"
    return closing_lines(model.encoder, names_read(model), measure if with_margin else None)


def number_rule(encoder: Encoder) -> list[str]:
    """Says how a number becomes an input."""
    if encoder.levels is None:
        lines = [
            "A number v with the range low to high becomes the input",
            f"    (v - low) * 2 / (high - low) - 1, held within {-FARTHEST:g} and {FARTHEST:g}; 0 if low is high.",
        ]
        uneven = "Where a column lists knots, they become even steps from -1 to 1, with straight lines between."
    else:
        last, top = encoder.levels - 1, top_level(encoder.levels)
        level = "k" if level_step(encoder.levels) == 1 else "2 * k"
        lines = [
            f"A number v with the range low to high becomes the input {level} - {top}, from {-top} to {top}, where",
            f"    k = floor((v - low) * {last} / (high - low) + 0.5), held within 0 and {last}; 0 if low is high.",
        ]
        uneven = "Where a column lists cuts, k is instead the count of those that v reaches."

    if any(isinstance(column, NumberColumn) and column.knots for column in encoder.columns):
        lines.append(uneven)
    return lines


def column_lines(place: str, name: str, column: Column, levels: int | None) -> list[str]:
    """Describes a column, whose value goes to `place` in the exported code."""
    start = f"  {place}  {shown(name)}:"
    if not isinstance(column, NumberColumn):
        return [f"{start} a category", *category_lines(column, range(column.width))]

    lines = [f"{start} a number, range {column.low!r} to {column.high!r}; {column.fill!r} if missing"]
    if column.knots:
        what, values = ("cuts", column.cuts(levels).tolist()) if levels else ("knots", column.knots)
        lines += wrapped(f"{what} {', '.join(map(repr, values))}", 6).splitlines()
    return lines
