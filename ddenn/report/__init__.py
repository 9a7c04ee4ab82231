"""Offline analysis: tables, statistics and figures from result files alone. The only user of matplotlib."""
