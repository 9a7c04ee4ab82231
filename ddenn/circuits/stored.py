"""Says which circuit of a front is best, and takes circuits from the fronts in a result file."""

import json
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ddenn.circuits.network import Circuit
from ddenn.circuits.ports import ports_from
from ddenn.columns import Columns, take
from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def best_first(merits: ArrayLike, luts: ArrayLike, max_luts: int | None = None) -> list[int]:
    """Orders the places of the circuits within `max_luts` by their merit. The smaller wins a tie."""
    sizes = np.ravel(luts)
    order = np.lexsort([sizes, -np.ravel(merits)])
    return [int(place) for place in order if max_luts is None or sizes[place] <= max_luts]


def circuits_of(results: "Results", runs: Columns) -> list[tuple[Circuit, int]]:
    """Lists every circuit of some finished runs with its run, in the order of the column `front_merit`."""
    try:
        ports = ports_from(results.model["ports"])
        found = [
            (Circuit.from_description(description, ports), int(number))
            for number, text in zip(runs["run"], runs["circuits"], strict=True)
            for description in json.loads(text)
        ]
        if len(found) != runs["front_merit"].size:
            raise ValueError("their number is wrong")
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"the result file is damaged: its circuits are incomplete ({error})") from None
    return found


def stored_circuits(
    results: "Results", run: int | None = None, max_luts: int | None = None
) -> list[tuple[Circuit, int]]:
    """Lists the circuits within `max_luts`, each with its run, in the order of `best_first`."""
    runs = results.runs if run is None else take(results.runs, results.runs["run"] == run)
    found = circuits_of(results, runs)
    sizes = [circuit.luts or 0 for circuit, _ in found]
    if max_luts is not None and min(sizes) > max_luts:
        raise InputError(
            f"no circuit fits --max-luts {max_luts}: the smallest in the file has {min(sizes)} LUTs. "
            "Raise the budget, or train with it"
        )
    return [found[place] for place in best_first(runs["front_merit"], sizes, max_luts)]
