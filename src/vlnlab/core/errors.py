from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class InputError(Exception):
    """A fault the user can fix. The message names the file, the cause and the remedy."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def look_up(registry: Mapping[str, T], name: str, what: str) -> T:
    if name not in registry:
        raise InputError(f"Unknown {what} '{name}'. {suggestion(name, registry)}")
    return registry[name]
