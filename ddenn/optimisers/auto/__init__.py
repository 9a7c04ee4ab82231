"""The default search, `auto`: a portfolio of searches that share a budget by how well each is doing.

`search.py` has the entry point and the table of the parts, `part.py` says what a part must do, `portfolio.py` shares
the evaluations among them, and `tuning.py` has their constants. Each other file is one part, or a piece of one.
"""
