"""The command line. Verbs import what they need late, so that --help is instant."""
