"""The annealing of one circuit: kernels that improve one product at a time, with the others as its context."""
