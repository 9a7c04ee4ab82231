"""Runs one experiment on the ranks of a job, into one result file."""
