"""`python -m ddenn.cpso` is `ddenn cpso`."""

import sys

from ddenn.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["cpso", *sys.argv[1:]]))
