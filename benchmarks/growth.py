"""Time and memory at the usual size of a job and at 10 times that, one quantity at a time, on one rank."""

from commands import train

DDE = "dde monk3 --strategy dde2 --stop-error 0 --iterations 200"
CPSO = "cpso mnist --iterations 20"
CASES = {
    "DDE runs": (DDE, "--runs", 100),
    "DDE islands": (f"{DDE} --runs 100", "--islands", 16),
    "DDE weights": (f"{DDE} --runs 30", "--order", 3),
    "DDE rows": ("dde mnist --runs 1 --iterations 20", "--train-rows", 1000),
    "CPSO runs": (f"{CPSO} --train-rows 1500", "--runs", 3),
    "CPSO rows": (CPSO, "--train-rows", 6000),
    "CPSO weights": (f"{CPSO} --train-rows 6000", "--hidden", 100),
    "CPSO iterations": ("cpso mnist", "--iterations", 10),
}


def main() -> None:
    for warming in (f"{DDE} --runs 1", "dde mnist --runs 1 --iterations 1 --train-rows 100", "cpso monk1"):
        train(warming)
    print("| Quantity | Sizes | Seconds of search | Ratio | Peak MB |\n|---|---|---:|---:|---:|")
    for name, (command, flag, usual) in CASES.items():
        small, large = (train(f"{command} {flag} {size}") for size in (usual, 10 * usual))
        print(
            f"| {name} | `{flag}` {usual}, {10 * usual} | {small.search:.2f}, {large.search:.2f} "
            f"| {large.search / small.search:.1f} | {small.megabytes:.0f}, {large.megabytes:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
