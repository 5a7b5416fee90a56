"""Generated houses: a small world that needs no download."""
