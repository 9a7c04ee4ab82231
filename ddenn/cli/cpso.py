"""`ddenn cpso`."""

from functools import partial

from ddenn.cli.training import add_training_flags, train

add_arguments = partial(add_training_flags, method="cpso")
run = partial(train, "cpso")
