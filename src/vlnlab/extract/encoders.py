"""Image encoders. `prepare` has no weights, so loader workers can run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor
from torch.nn import functional

from vlnlab.core.errors import InputError
from vlnlab.core.hub import pretrained
from vlnlab.core.rows import Rows

PIXELS = "pixels"
Prepare = Callable[[Sequence[Image.Image]], Tensor]  # to [n, 3, H, W]


@dataclass(frozen=True)
class Encoded(Rows):
    features: Tensor  # [n, F]
    patches: Tensor  # [n, J, D], row by row
    logits: Tensor | None = None  # [n, C]

    def arrays(self) -> dict[str, np.ndarray]:
        named = {"features": self.features, "logits": self.logits}
        return {name: values.half().cpu().numpy() for name, values in named.items() if values is not None}


def resized(images: Sequence[Image.Image], side: int) -> Tensor:
    """Whole images as squares [n, 3, side, side], from 0 to 1."""
    squares = np.stack([np.asarray(image.resize((side, side), Image.Resampling.LANCZOS)) for image in images])
    return torch.from_numpy(squares).permute(0, 3, 1, 2) / 255


def _processed(processor: Any, images: Sequence[Image.Image]) -> Tensor:
    # A crop that is 1 or 3 pixels high would be taken for channels, unless the format is stated.
    return processor([np.asarray(i) for i in images], return_tensors="pt", input_data_format="channels_last")[
        "pixel_values"
    ]


class Encoder:
    """This base has no weights: it describes an image by its colours, to try things out with no download."""

    prepare: Prepare = staticmethod(partial(resized, side=112))

    def __call__(self, pixels: Tensor) -> Encoded:
        centred = 4 * pixels - 2
        patches = rearrange(functional.avg_pool2d(centred, 2), "n c (h a) (w b) -> n (h w) (a b c)", a=4, b=4)
        return Encoded(functional.adaptive_avg_pool2d(centred, 6).flatten(1), patches)

    def picture(self, pixels: Tensor) -> Tensor:
        """Prepared pixels, back in the range from 0 to 1."""
        return pixels


class HubEncoder(Encoder):
    """CLIP's projected embedding, a classifier's input and logits, or any other encoder's pooled output."""

    def __init__(self, name: str, device: torch.device, setting: str) -> None:
        config = pretrained("AutoConfig", name, setting)
        kind = (config.architectures or [""])[0]
        self.classifies = kind.endswith("ForImageClassification")
        kind = kind if self.classifies or kind.endswith("WithProjection") else "AutoModel"
        self.name, self.model = name, pretrained(kind, name, setting).to(device, torch.float32).eval()
        self.processor = pretrained("AutoImageProcessor", name, setting)
        self.prepare = partial(_processed, self.processor)
        self.tower = getattr(self.model, "vision_model", self.model.base_model)

    def __call__(self, pixels: Tensor) -> Encoded:
        outputs: list[Any] = []
        with self.tower.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
            logits = (self.model if self.classifies else self.tower)(pixel_values=pixels).get("logits")
        states, pooled, config = (
            outputs[0].last_hidden_state,
            getattr(outputs[0], "pooler_output", None),
            self.tower.config,
        )
        # ViT's pooler is an extra layer that its classifier does not use.
        features = states[:, 0] if pooled is None or config.model_type in ("vit", "deit") else pooled.flatten(1)
        if hasattr(self.model, "visual_projection"):
            features = self.model.visual_projection(features)
        if states.dim() == 4:
            return Encoded(features, states.flatten(2).mT, logits)
        patches = (pixels.shape[2] // config.patch_size) * (pixels.shape[3] // config.patch_size)
        return Encoded(features, states[:, -patches:], logits)  # class and register tokens come first

    def picture(self, pixels: Tensor) -> Tensor:
        mean, spread = (
            pixels.new_tensor(v).view(-1, 1, 1) for v in (self.processor.image_mean, self.processor.image_std)
        )
        return pixels * spread + mean


def load_encoder(name: str, device: torch.device) -> Encoder:
    return Encoder() if name == PIXELS else HubEncoder(name, device, "encoder")


def load_classifier(name: str, device: torch.device) -> Encoder:
    classifier = HubEncoder(name, device, "logits")
    if not classifier.classifies:
        raise InputError(f"Model '{name}' has no classifier. Set logits to one such as google/vit-base-patch16-224.")
    return classifier
