from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")
_SHOWN = 20


class InputError(Exception):
    """A fault the user can fix. The message names the file, the cause and the remedy."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return (
        f"Did you mean '{nearest[0]}'?"
        if nearest
        else f"Choose from: {', '.join(names[:_SHOWN] + ['...'] * (len(names) > _SHOWN))}."
    )


def look_up(registry: Mapping[str, T], name: str, what: str) -> T:
    if name not in registry:
        raise InputError(f"Unknown {what} '{name}'. {suggestion(name, registry)}")
    return registry[name]


def fail_together(failures: Sequence[object], what: str) -> None:
    """Reports the jobs that failed while the others went on."""
    if len(failures) == 1:
        raise InputError(str(failures[0]))
    if failures:
        more = [f"... and {len(failures) - _SHOWN} more."] * (len(failures) > _SHOWN)
        lines = [f"{len(failures)} of the {what} failed; finished work is kept.", *map(str, failures[:_SHOWN]), *more]
        raise InputError("\n".join(lines))
