"""Models from the Hugging Face hub or a folder, and optional packages."""

from importlib import import_module
from typing import Any

from torch import nn

from vlnlab.core.errors import InputError
from vlnlab.core.linear import speed_up


def pretrained(kind: str, name: str, setting: str, **options: Any) -> Any:
    """`transformers.{kind}.from_pretrained(name)`. `setting` is where the user gave the name."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # Left open, transformers would offer to run a model's own code.
        loaded = getattr(transformers, kind).from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub, the file formats and each model all have errors of their own
        raise InputError(
            f"Model '{name}' could not be loaded ({error}). Set {setting} to a hub name or a folder."
        ) from None
    if isinstance(loaded, nn.Module):
        speed_up(loaded)
    return loaded


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            import_module(module)
        except ImportError:
            raise InputError(f'This needs {module}. In a clone of vlnlab, run: pip install ".[{extra}]"') from None
