"""Records, geometry, files and errors that every other package uses."""
