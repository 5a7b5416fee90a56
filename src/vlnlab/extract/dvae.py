"""DALL-E's discrete VAE (Ramesh et al., 2021): 112 pixels to 14 x 14 tokens, and back."""

import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from vlnlab.core.errors import InputError
from vlnlab.core.hub import pretrained
from vlnlab.extract.encoders import resized

SIDE = 112
_MARGIN = 0.1  # the network's pixels run from 0.1 to 0.9
_GROUPS = 4
_MODULES = re.compile(r"dall_e\.|torch\.nn\.modules\.")
_BUILDERS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "__builtin__.set": set,
    "torch.device": torch.device,
    "torch._utils._rebuild_parameter": lambda values, *_: values,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
}


class _Unpickler(pickle.Unpickler):
    """Builds tensors and containers, and an empty object for each module. So no code of the file's choosing runs.

    torch's own `weights_only` reader would refuse modules in the older of its two containers.
    """

    def find_class(self, module: str, name: str) -> Any:
        if _MODULES.match(module):
            return type("Module", (), {})
        build = _BUILDERS[f"{module}.{name}"]
        return lambda *arguments: build(*arguments)  # a pickle can set attributes on what it is given


_SAFE_PICKLE = SimpleNamespace(__name__="safe", Unpickler=_Unpickler, load=lambda file, **_: _Unpickler(file).load())


def read_pickle(path: Path, kind: str) -> dict[str, Tensor]:
    """The weights of OpenAI's encoder.pkl or decoder.pkl, named as `group_1.block_1.res_path.conv_1.w`."""

    def weights(module: Any, prefix: str) -> dict[str, Tensor]:
        found = {prefix + name: values.detach().float() for name, values in module._parameters.items()}
        for name, child in module._modules.items():
            found |= weights(child, f"{prefix}{name}.")
        return found

    try:
        with warnings.catch_warnings(action="ignore"):  # that the modules' source cannot be checked
            root = torch.load(path, map_location="cpu", pickle_module=_SAFE_PICKLE, weights_only=False)
        found = weights(root._modules["blocks"], "")
        is_encoder = found["input.w"].shape[1] == 3
    except Exception as error:  # a damaged file fails in any of the unpickler's ways
        raise InputError(
            f"{path}: not readable as DALL-E's {kind}.pkl ({type(error).__name__}). It is missing, cut short, or "
            "holds other objects, which are never loaded. Download it again."
        ) from None
    if is_encoder != (kind == "encoder"):
        raise InputError(f"{path}: is the other half of the dVAE. Give DALL-E's {kind}.pkl.")
    return found


def _blocks(weights: dict[str, Tensor]) -> int:
    """In each group."""
    return len(list(takewhile(lambda n: f"group_1.block_{n}.res_path.conv_1.w" in weights, count(1))))


def prepare(images: Sequence[Image.Image]) -> Tensor:
    return resized(images, SIDE) * (1 - 2 * _MARGIN) + _MARGIN


class DvaeEncoder:
    """FLAVA's image codebook is the same network, so OpenAI's weights are loaded into that."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.network = (
            _from_pickle(Path(name).expanduser())
            if name.endswith(".pkl")
            else pretrained("FlavaImageCodebook", name, "tokens.dvae")
        )
        self.network.to(device, torch.float32).eval()

    def __call__(self, pixels: Tensor) -> Tensor:
        """Each patch's distribution [n, 196, V]."""
        return self.network(pixels).flatten(2).mT.softmax(2)


def _from_pickle(path: Path) -> Any:
    from transformers import FlavaImageCodebook, FlavaImageCodebookConfig

    weights, renamed = read_pickle(path, "encoder"), {}
    for name, values in weights.items():
        layer = re.sub(r"^(group_\d)", r"\1.group", name[:-2]).replace("res_path", "res_path.path")
        renamed[f"blocks.{layer}.{'weight' if name.endswith('w') else 'bias'}"] = values
    sizes = {"hidden_size": len(weights["input.b"]), "vocab_size": len(weights["output.conv.b"])}
    network = FlavaImageCodebook(FlavaImageCodebookConfig(num_blocks_per_group=_blocks(weights), **sizes))
    network.load_state_dict(renamed)
    return network


class DvaeDecoder:
    def __init__(self, path: Path) -> None:
        self.weights = read_pickle(path, "decoder")
        # Its first layer convolves one-hot tokens, which is a table.
        self.embeddings = self.weights["input.w"].flatten(1).T + self.weights["input.b"]  # [V, 128]

    def _convolve(self, name: str, values: Tensor) -> Tensor:
        return functional.conv2d(values, self.weights[f"{name}.w"], self.weights[f"{name}.b"], padding="same")

    def draw(self, tokens: Tensor) -> Tensor:
        """Grids of tokens [n, h, w] to pictures [n, 3, 8h, 8w], from 0 to 1."""
        values, blocks = self.embeddings[tokens].permute(0, 3, 1, 2), _blocks(self.weights)
        for group in range(1, _GROUPS + 1):
            for block in (f"group_{group}.block_{n + 1}" for n in range(blocks)):
                branch = values
                for layer in range(1, 5):
                    branch = self._convolve(f"{block}.res_path.conv_{layer}", branch.relu())
                if f"{block}.id_path.w" in self.weights:
                    values = self._convolve(f"{block}.id_path", values)
                values = values + branch / (_GROUPS * blocks) ** 2
            if group < _GROUPS:
                values = functional.interpolate(values, scale_factor=2)
        centres = self._convolve("output.conv", values.relu())[:, :3]  # the other three are spreads
        return ((centres.sigmoid() - _MARGIN) / (1 - 2 * _MARGIN)).clamp(0, 1)
