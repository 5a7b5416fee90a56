"""Lightning modules, data modules, callbacks and the run itself."""
