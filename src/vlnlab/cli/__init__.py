"""The command line. Each verb imports what it needs late, so that --help is instant and `score` loads no Lightning."""
