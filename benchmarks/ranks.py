"""Time whole commands under mpirun on the cores at hand: what a second rank gains, and what too many ranks cost."""

from commands import train

# How often to try, of which the quickest counts, and on how many ranks.
CASES = {
    "cpso mnist --subswarms 4 --update parallel --iterations 100": (2, (1, 2)),
    "cpso mnist --preset tuned --iterations 2000": (3, (1, 2)),
    "dde monk3 --runs 1000": (1, (1, 2, 16)),
    "dde monk1": (2, (1, 16)),
}


def main() -> None:
    for warming in ("dde monk1 --runs 1", "cpso monk1 --update parallel", "cpso monk1 --preset tuned"):
        train(warming, 2)
    print("| Command | Ranks | Seconds in all | Of search | Its speed-up | MB of the largest rank |")
    print("|---|" + "---:|" * 5)
    for command, (repeats, counts) in CASES.items():
        tries = [[train(command, ranks) for ranks in counts] for _ in range(repeats)]
        costs = dict(zip(counts, map(min, zip(*tries, strict=True)), strict=True))
        for ranks, cost in costs.items():
            times = f"{cost.wall:.1f} | {cost.search:.1f} | {costs[1].search / cost.search:.2f}"
            print(f"| `{command}` | {ranks} | {times} | {cost.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
