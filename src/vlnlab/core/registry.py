from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import TypeVar

from vlnlab.core.errors import look_up

T = TypeVar("T")


def registered(registry: Mapping[str, T], name: str, what: str) -> T:
    """One of ours, or one that an installed package offers under the entry point `vlnlab.{what}s`.

    A name is never imported as a module: names come from checkpoints too, and those must not run code.
    """
    if name in registry:
        return registry[name]
    offered = {point.name: point for point in entry_points(group=f"vlnlab.{what}s")}
    look_up({**registry, **offered}, name, what)
    loaded: T = offered[name].load()
    return loaded
