"""Sets of runs: the rows of a table, and the trials of a sweep."""
