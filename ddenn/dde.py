"""`python -m ddenn.dde` is `ddenn dde`."""

import sys

from ddenn.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["dde", *sys.argv[1:]]))
