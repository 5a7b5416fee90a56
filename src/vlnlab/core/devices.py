import torch
from torch import Tensor

from vlnlab.core.errors import InputError

# Without the CPU in it, the GPU's code runs there, which is how the tests reach it.
HOST = {"cpu"}


def on_host(tensor: Tensor) -> bool:
    """Whether its values can be read for nothing. Reading a GPU's waits for all of its queued work."""
    return tensor.device.type in HOST


def choose_device(name: str | None = None) -> torch.device:
    """The named device; by default a GPU if there is one."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device '{name}' cannot be used ({str(error).splitlines()[0]}). Try cpu or cuda:0.") from None
