"""From labelled rows to a front of circuits: the most accurate one that the search finds at each size."""
