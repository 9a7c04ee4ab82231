"""Feedforward networks with integer weights, trained by `ddenn cpso --bits`."""
