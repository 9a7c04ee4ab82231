"""Cooperative PSO of a perceptron with one hidden layer on rows."""
