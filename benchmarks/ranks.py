"""Time whole commands under mpirun on the cores at hand: what a second rank gains, and what too many ranks cost."""

from commands import train

CASES = {
    "cpso mnist --subswarms 4 --update parallel --iterations 100": (1, 2),
    "cpso mnist --preset tuned --iterations 3000": (1, 2),
    "dde monk3 --runs 1000": (1, 2, 16),
    "dde monk1": (1, 16),
}


def main() -> None:
    for warming in ("dde monk1 --runs 1", "cpso monk1 --update parallel", "cpso monk1 --preset tuned"):
        train(warming, 2)
    print("| Command | Ranks | Seconds in all | Of search | Its speed-up | MB of the largest rank |")
    print("|---|" + "---:|" * 5)
    for command, counts in CASES.items():
        costs = {ranks: train(command, ranks) for ranks in counts}
        for ranks, cost in costs.items():
            times = f"{cost.wall:.1f} | {cost.search:.1f} | {costs[1].search / cost.search:.2f}"
            print(f"| `{command}` | {ranks} | {times} | {cost.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
