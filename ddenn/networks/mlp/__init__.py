"""The multilayer perceptron of the 2014 paper, and its training by cooperative PSO."""
