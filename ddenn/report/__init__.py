"""Tables, statistics and figures from result files alone. Each subject adds its own, as families.py describes."""
