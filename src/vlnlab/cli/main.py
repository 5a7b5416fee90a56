"""The `vlnlab` command. Each of the other modules adds its own verbs."""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence

from vlnlab import __version__
from vlnlab.cli import analysis, autovln, data, features, running, scoring
from vlnlab.core.errors import InputError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vlnlab", description="Vision-and-language navigation experiments.")
    parser.add_argument("--version", action="version", version=f"vlnlab {__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (running, scoring, analysis, features, autovln, data):
        module.add(verbs)
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """`key=value` may stand anywhere, which argparse alone would not allow."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and ("overrides" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = [*getattr(arguments, "overrides", ()), *rest]
    return arguments


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse(argv)
    log = logging.getLogger("vlnlab")
    log.handlers, log.level = [logging.StreamHandler()], logging.INFO
    gc.set_threshold(50_000)  # at Python's 700, the search for cycles is a third of reading a large split
    try:
        arguments.verb(arguments)
    except (InputError, OSError) as error:
        print(f"vlnlab: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
