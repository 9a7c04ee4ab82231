"""Takes a circuit from the fronts in a result file."""

import json
from typing import TYPE_CHECKING

from ddenn.circuits.network import Circuit
from ddenn.circuits.ports import ports_from
from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.store.results import Results


def stored_circuits(
    results: "Results", run: int | None = None, max_luts: int | None = None
) -> list[tuple[Circuit, int]]:
    """The circuits within `max_luts`, each with its run. The best on validation rows is first; ties go by size."""
    runs = results.runs
    try:
        ports = ports_from(results.model["ports"])
        found = [
            (-runs["front_merit"][row, place], Circuit.from_description(description, ports), int(number))
            for row, number in enumerate(runs["run"])
            if run in (None, number)
            for place, description in enumerate(json.loads(runs["circuits"][row]))
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"the result file is damaged: its circuits are incomplete ({error})") from None
    found.sort(key=lambda entry: (entry[0], entry[1].luts))
    sizes = [circuit.luts or 0 for _, circuit, _ in found]
    if max_luts is not None and min(sizes) > max_luts:
        raise InputError(
            f"no circuit fits --max-luts {max_luts}: the smallest in the file has {min(sizes)} LUTs. "
            "Raise the budget, or train with it"
        )
    return [
        (circuit, number)
        for (_, circuit, number), size in zip(found, sizes, strict=True)
        if max_luts is None or size <= max_luts
    ]
