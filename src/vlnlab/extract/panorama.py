"""Everything that is computed from one panorama. Its images are decoded once, for all the networks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.files import digest
from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS
from vlnlab.core.rows import Rows
from vlnlab.data.boxes import Sighting, read_boxes
from vlnlab.extract import dvae
from vlnlab.extract.boxes import describe_objects, largest_box
from vlnlab.extract.encoders import Encoded, Prepare, load_classifier, load_encoder
from vlnlab.extract.images import Viewpoint
from vlnlab.extract.kmeans import PatchCodebook
from vlnlab.extract.segment import load_segmenter
from vlnlab.semantics.weighting import draw_weights
from vlnlab.settings.extract import ExtractSettings
from vlnlab.store.lmdb import Arrays
from vlnlab.store.patches import PatchTokens

# On a CPU, a few images at a time stay in its cache. The dVAE's outputs take 6 MB a view.
_AT_ONCE = {"cpu": 6}


@dataclass(frozen=True)
class Prepared(Rows):
    pixels: dict[str, Tensor]  # [36, 3, H, W] by network
    views: np.ndarray | None  # if objects are to be cropped from them


@dataclass(frozen=True)
class Preparation:
    """The work that needs no weights. An error is returned, so that it leaves a loader worker whole."""

    steps: dict[str, Prepare]
    keep_views: bool

    def __call__(self, viewpoint: Viewpoint) -> Prepared | InputError:
        try:
            return self.of(viewpoint.views())
        except InputError as error:
            return error

    def of(self, views: np.ndarray) -> Prepared:
        images = [Image.fromarray(view) for view in views]
        return Prepared({name: step(images) for name, step in self.steps.items()}, views if self.keep_views else None)


class Networks:
    def __init__(self, settings: ExtractSettings, device: torch.device) -> None:
        self.settings, self.device, tokens = settings, device, settings.tokens
        self.boxes = read_boxes(Path(settings.boxes).expanduser()) if settings.boxes else {}
        self.segmenter = load_segmenter(settings.segmenter, device) if settings.segmenter.model else None
        self.finds_objects, self.encodes_views = (
            bool(settings.boxes or self.segmenter),
            settings.views or tokens.kind == "kmeans",
        )
        self.encoders = {}
        if self.finds_objects or self.encodes_views:
            self.encoders["encoder"] = load_encoder(settings.encoder_name, device)
            self.encoders |= {"logits": load_classifier(settings.logits, device)} if settings.logits else {}
        self.dvae = dvae.DvaeEncoder(tokens.dvae, device) if tokens.kind == "dvae" else None
        self.codebook: PatchCodebook | None = None
        steps = {name: encoder.prepare for name, encoder in self.encoders.items() if self.encodes_views}
        self.preparation = Preparation(steps | ({"dvae": dvae.prepare} if self.dvae else {}), self.finds_objects)

    def _batches(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return pixels.to(self.device).split(_AT_ONCE.get(self.device.type, VIEWS))

    def encode(self, pixels: dict[str, Tensor]) -> Encoded:
        own, *classified = (
            Encoded.cat([encoder(some) for some in self._batches(pixels[name])])
            for name, encoder in self.encoders.items()
        )
        return own.but(logits=classified[0].logits) if classified else own

    @torch.inference_mode()
    def __call__(self, key: str, panorama: Prepared) -> dict[str, Arrays]:
        """The viewpoint's entry in each kind of store, and under `measured` how well its tokens are kept."""
        entries: dict[str, Arrays] = {}
        if self.encodes_views:
            encoded = self.encode(panorama.pixels)
            entries |= {"views": encoded.arrays()} if self.settings.views else {}
            entries |= self._tokens(key, self.codebook(encoded.patches)) if self.codebook is not None else {}
        if self.dvae is not None:
            entries |= self._tokens(
                key, torch.cat([self.dvae(some) for some in self._batches(panorama.pixels["dvae"])])
            )
        if (views := panorama.views) is not None:
            objects, image = self.boxes.get(key), (IMAGE_WIDTH, IMAGE_HEIGHT)
            if self.segmenter is not None:
                objects, image = (
                    self.segmenter(views).sightings(self.segmenter.classes),
                    (views.shape[2], views.shape[1]),
                )
            entries |= {"objects": self.objects(views, objects, image)} if objects else {}
        return entries

    def objects(self, views: np.ndarray, objects: list[Sighting], image: tuple[int, int]) -> Arrays:
        """`image` is the width and height that the boxes refer to."""
        size, crops = np.array(views.shape[2:0:-1]), []
        for view, box in map(largest_box, objects):
            corner, extent = np.reshape(box, (2, 2)) * size / image
            left, top = corner.round().clip(0, size - 1).astype(int)
            right, bottom = (corner + extent).round().clip((left + 1, top + 1), size).astype(int)
            crops.append(Image.fromarray(views[view, top:bottom, left:right]))
        encoded = self.encode({name: encoder.prepare(crops) for name, encoder in self.encoders.items()})
        return describe_objects(objects, encoded.arrays(), image)

    def _tokens(self, key: str, dense: Tensor) -> dict[str, Arrays]:
        kept = self.settings.tokens.kept
        if kept > dense.shape[2]:
            raise InputError(f"tokens.kept is {kept}, but the codebook has only {dense.shape[2]} codes. Lower it.")
        arrays = PatchTokens.compress(dense, kept).arrays()
        # The error is that of what a reader gets, rounding included, on one view drawn from each viewpoint.
        generator = torch.Generator().manual_seed(int(digest(key), 16) >> 1)
        view = int(torch.randint(VIEWS, (), generator=generator))
        mean, codes, shares = (
            torch.from_numpy(arrays[name][view, None]) for name in ("mean", "codes", "probabilities")
        )
        stored, exact = PatchTokens(mean.float(), codes.long(), shares.float()), dense[view].cpu()
        measured = {"kept_mass": arrays["probabilities"].sum(2, dtype=np.float32).mean()}
        for mode in ("weighted", "block", "sample"):
            weights = draw_weights(mode, 1, len(exact), generator)
            measured[f"{mode}_error"] = ((stored.weighted(weights) - weights @ exact).abs().sum() / 2).numpy()
        return {"tokens": arrays, "measured": measured}
