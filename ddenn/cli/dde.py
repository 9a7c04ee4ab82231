"""`ddenn dde`."""

from functools import partial

from ddenn.cli.training import add_training_flags, train

add_arguments = partial(add_training_flags, method="dde")
run = partial(train, "dde")
