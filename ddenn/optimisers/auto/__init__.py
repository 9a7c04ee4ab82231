"""The default search, `auto`: a portfolio of searches that share a budget by how well each is doing.

`search.py` has the entry point and the table of the parts, and `part.py` says what a part must do.
"""
