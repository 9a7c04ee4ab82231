"""A user's own problem: its variables, outputs and programs, and the record of its evaluations."""
