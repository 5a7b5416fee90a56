"""Several stores read as one, for runs on buildings from more than one source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.store.lmdb import UNKNOWN_ENCODER, Store


class JoinedStore(Store):
    """It has the fields that all its parts have, and the first one's path."""

    def __init__(self, parts: Sequence[Store]) -> None:
        first, self.parts, self.path = parts[0], parts, parts[0].path
        main = "mean" if first.description.kind == "tokens" else "features"
        for part in parts:
            encoders = {store.description.encoder for store in (first, part)} - {UNKNOWN_ENCODER}
            if len(encoders) > 1 or part.shape(main) != first.shape(main):
                raise InputError(
                    f"{part.path}: comes from '{part.description.encoder}' and is {part.shape(main)[-1]} wide, but "
                    f"{first.path} from '{first.description.encoder}' and {first.shape(main)[-1]} wide. "
                    "Use one encoder for both."
                )
        fields = {
            name: field | {"dtype": np.result_type(*(part.description.fields[name]["dtype"] for part in parts)).str}
            for name, field in first.description.fields.items()
            if all(part.has(name) and part.shape(name) == first.shape(name) for part in parts)
        }
        self.description = replace(first.description, fields=fields)
        self._owners = {key: part for part in reversed(parts) for key in part.keys()}

    def keys(self) -> list[str]:
        return sorted(self._owners)

    def holds(self, keys: Iterable[str]) -> list[bool]:
        return [key in self._owners for key in keys]

    def _mapped(self, name: str, keys: Iterable[str]) -> Iterator[np.ndarray]:
        for part, run in groupby(keys, lambda key: self._owners.get(key, self.parts[0])):
            yield from part._mapped(name, run)
