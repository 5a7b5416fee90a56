import torch

from vlnlab.core.errors import InputError


def choose_device(name: str | None = None) -> torch.device:
    """The named device; by default a GPU if there is one."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device '{name}' cannot be used ({str(error).splitlines()[0]}). Try cpu or cuda:0.") from None
