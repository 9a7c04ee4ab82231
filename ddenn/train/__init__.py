"""Joins a network, its rows and a search into training. No files and no MPI."""
