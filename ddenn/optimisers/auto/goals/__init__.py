"""The parts of the tuned search for constraints, sums of squares and several objectives."""
