"""The iterations that the trace records."""


def next_trace_point(iteration: int, last: int, per_tenfold: int = 10) -> int:
    """The first iteration after this one that the trace records.

    The step is the largest of 1, 2, 5, 10, 20 and so on that is at most `iteration / per_tenfold`.
    """
    most = max(1, iteration // per_tenfold)
    power = 10 ** (len(str(most)) - 1)
    step = max(lead * power for lead in (1, 2, 5) if lead * power <= most)
    return min(last, (iteration // step + 1) * step)


def trace_points(last: int) -> list[int]:
    """Lists the iterations that the trace records, if the run goes to its end."""
    points = [0]
    while points[-1] < last:
        points.append(next_trace_point(points[-1], last))
    return points


def is_trace_point(iteration: int) -> bool:
    """Says whether the trace records this iteration, even if it is not the last."""
    return iteration == 0 or next_trace_point(iteration - 1, iteration + 1) == iteration
