"""A classifier made of rules, and the logic that computes it."""
