"""The logic that finds the winner among some scores, and its margin: how far it leads the next best."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ddenn.exporters.wires import Wire


class _Entrant(NamedTuple):
    """The best of some classes so far, as Verilog expressions."""

    score: str
    label: str
    second: str | None = None  # the next best score among those classes


def widened(expression: str, bits: int, wanted: int) -> str:
    """Puts zeros before an expression, since linters want both sides of an operator equally wide."""
    return expression if bits == wanted else f"{{{wanted - bits}'d0, {expression}}}"


def lut_depth(inputs: int) -> int:
    """Counts the layers of four-input LUTs that it takes to join so many signals."""
    return ((max(inputs, 2) - 1).bit_length() + 1) // 2


def first_largest(scores: Sequence[Wire], with_margin: bool) -> list[Wire]:
    """Holds a tournament among unsigned scores, in which the earlier one wins a tie. `label` is the winner's place."""
    bits = max(score.bits for score in scores)
    label_bits = (len(scores) - 1).bit_length()
    entrants = [_Entrant(widened(s.name, s.bits, bits), f"{label_bits}'d{label}") for label, s in enumerate(scores)]
    wires: list[Wire] = []
    match = 0

    while len(entrants) > 1:
        winners = []
        for first, rival in zip(entrants[::2], entrants[1::2], strict=False):
            match += 1
            wires.append(Wire(f"beaten{match}", 1, _greater(rival.score, first.score), lut_depth(2 * bits)))
            wires.append(Wire(f"leader{match}", label_bits, f"beaten{match} ? {rival.label} : {first.label}"))
            if len(entrants) > 2 or with_margin:
                wires.append(Wire(f"most{match}", bits, f"beaten{match} ? {rival.score} : {first.score}"))
            if with_margin:
                wires += _runner_up(match, first, rival, bits)
            winners.append(_Entrant(f"most{match}", f"leader{match}", wires[-1].name if with_margin else None))
        entrants = winners + entrants[2 * len(winners) :]

    (winner,) = entrants
    if with_margin:
        wires.append(Wire("margin", bits, f"{winner.score} - {winner.second}", lut_depth(2 * bits)))
    return [*wires, Wire("label", label_bits, winner.label, delay=0)]


def _greater(a: str, b: str) -> str:
    """Compares with signs, since linters object to an unsigned comparison with a score that is constant."""
    return f"$signed({{1'b0, {a}}}) > $signed({{1'b0, {b}}})"


def _runner_up(match: int, first: _Entrant, rival: _Entrant, bits: int) -> Iterator[Wire]:
    """Yields wires, of which the last is the larger of the loser's score and the winner's earlier runner-up."""
    loser, earlier = f"loser{match}", f"earlier{match}"
    yield Wire(loser, bits, f"beaten{match} ? {first.score} : {rival.score}")
    if first.second or rival.second:
        none = f"{bits}'d0"
        yield Wire(earlier, bits, f"beaten{match} ? {rival.second or none} : {first.second or none}")
        yield Wire(f"second{match}", bits, f"{_greater(loser, earlier)} ? {loser} : {earlier}", lut_depth(2 * bits) + 1)
