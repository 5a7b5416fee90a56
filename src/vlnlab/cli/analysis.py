from typing import Any


def add(verbs: Any) -> None: ...
