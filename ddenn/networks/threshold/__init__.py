"""The integer networks of the 2006 paper, and their training by distributed differential evolution."""
