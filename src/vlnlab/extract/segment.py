"""2D labels. A segmenter turns views into a map of segments, each with class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from scipy.ndimage import find_objects
from torch import Tensor
from torch.nn import functional

from vlnlab.core.errors import InputError
from vlnlab.core.hub import pretrained
from vlnlab.core.linear import speed_up
from vlnlab.data.boxes import Sighting
from vlnlab.extract.detr import without_timm
from vlnlab.settings.extract import SegmenterSettings

INDOOR_CLASSES = tuple(
    line for line in files("vlnlab").joinpath("recipes/indoor.txt").read_text().splitlines() if line[:1] not in "#"
)
_VIEWS_AT_ONCE = 6
_KEPT_OF_A_MASK = 0.8  # Mask2Former's panoptic rule drops a mask that loses more to others


@dataclass(frozen=True)
class Segments:
    maps: np.ndarray  # [views, H, W] int16: a row of `probabilities`, or -1
    probabilities: np.ndarray  # [n, classes]; what they lack of 1 is "no object"

    def boxes(self) -> list[tuple[int, list[float]] | None]:
        """Each segment's view and tight (x, y, width, height); None if others cover all of it."""
        spans = find_objects(self.maps + 1, len(self.probabilities)) if len(self.probabilities) else []
        return [
            s and (s[0].start, [s[2].start, s[1].start, s[2].stop - s[2].start, s[1].stop - s[1].start]) for s in spans
        ]

    def sightings(self, classes: Sequence[str]) -> list[Sighting]:
        """Each segment as an object of its own."""
        found = [(place, classes[row.argmax()]) for place, row in zip(self.boxes(), self.probabilities) if place]
        return [Sighting(str(n), name, [view], [box]) for n, ((view, box), name) in enumerate(found)]


class Segmenter:
    """Subclasses say which pixels each of the model's queries covers."""

    loads: str  # the transformers class

    def __init__(self, settings: SegmenterSettings, config: Any, device: torch.device) -> None:
        name, self.threshold = settings.model or "", settings.threshold
        options = without_timm(config)
        model, loading = pretrained(self.loads, name, "segmenter.model", output_loading_info=True, **options)
        if missing := sorted(loading["missing_keys"]):  # they would be random
            raise InputError(
                f"Model '{name}' lacks the weights {missing[0]}. Give one that is trained to find objects."
            )
        speed_up(model)
        self.model = model.to(device, torch.float32).eval()
        self.processor = pretrained("AutoImageProcessor", name, "segmenter.model")
        self.sizing = (
            {"size": {"shortest_edge": settings.side, "longest_edge": 4 * settings.side}} if settings.side else {}
        )
        # ADE20K's labels are lists of synonyms.
        labels = {int(n): label.split(",")[0].strip().lower() for n, label in self.model.config.id2label.items()}
        wanted = settings.classes or INDOOR_CLASSES
        self.columns = [number for number, label in sorted(labels.items()) if label in wanted]
        self.classes = [labels[number] for number in self.columns]
        if not self.classes:
            raise InputError(
                f"Model '{name}' has no indoor class. List those of its labels to keep in segmenter.classes."
            )

    def cover(self, outputs: Any, view: int, queries: Tensor, scores: Tensor, size: tuple[int, int]) -> Tensor:
        """[H, W]: which of `queries` each pixel belongs to, or -1."""
        raise NotImplementedError

    @torch.inference_mode()
    def __call__(self, views: np.ndarray) -> Segments:
        """RGB views [n, H, W, 3]."""
        maps, rows, total = np.full(views.shape[:3], -1, np.int16), [], 0
        for first in range(0, len(views), _VIEWS_AT_ONCE):
            inputs = self.processor(list(views[first : first + _VIEWS_AT_ONCE]), return_tensors="pt", **self.sizing)
            outputs = self.model(**inputs.to(self.model.device))
            logits = outputs.get("class_queries_logits", outputs.get("logits"))
            # Detectors trained with a focal loss have no column for "no object".
            chances = (
                logits.softmax(2)[..., :-1] if logits.shape[2] > self.model.config.num_labels else logits.sigmoid()
            )
            for view, probabilities in enumerate(chances):
                scores, labels = probabilities.max(1)
                queries = (scores > self.threshold).nonzero()[:, 0]
                if not len(queries):
                    continue
                # Walls and other classes that do not count still hide what is behind them.
                owner = self.cover(outputs, view, queries, scores[queries], (views.shape[1], views.shape[2]))
                counts = torch.isin(labels[queries], labels.new_tensor(self.columns))
                numbers = functional.pad(torch.where(counts, total + counts.cumsum(0) - 1, -1), (0, 1), value=-1)
                maps[first + view] = numbers[owner].cpu().numpy()
                rows.append(probabilities[queries[counts]][:, self.columns].cpu().numpy())
                total += len(rows[-1])
        return Segments(maps, np.concatenate([np.zeros((0, len(self.classes)), np.float32), *rows]))


class MaskSegmenter(Segmenter):
    """Mask2Former's panoptic rule. transformers' own version of it would keep only one class for a segment."""

    loads = "AutoModelForUniversalSegmentation"

    def cover(self, outputs: Any, view: int, queries: Tensor, scores: Tensor, size: tuple[int, int]) -> Tensor:
        logits = outputs.masks_queries_logits[view, queries]
        masks = functional.interpolate(logits[None], size, mode="bilinear")[0].sigmoid()
        owner = (masks * scores[:, None, None]).max(0).indices
        owner = owner.masked_fill(masks.gather(0, owner[None])[0] < 0.5, -1)
        won = torch.bincount(owner.flatten() + 1, minlength=len(queries) + 1)[1:]
        return owner.masked_fill((won < _KEPT_OF_A_MASK * (masks >= 0.5).sum((1, 2)))[owner], -1)


class BoxSegmenter(Segmenter):
    """A box stands for a mask, and a smaller box covers a larger."""

    loads = "AutoModelForObjectDetection"

    def cover(self, outputs: Any, view: int, queries: Tensor, scores: Tensor, size: tuple[int, int]) -> Tensor:
        centre, extent = (outputs.pred_boxes[view, queries].view(-1, 2, 2) * scores.new_tensor(size[::-1])).unbind(1)
        corners = torch.cat([centre - extent / 2, centre + extent / 2], 1).round().long().clamp(min=0).tolist()
        owner = queries.new_full(size, -1)
        for index in extent.prod(1).argsort(descending=True).tolist():
            left, top, right, bottom = corners[index]
            owner[top:bottom, left:right] = index
        return owner


def load_segmenter(settings: SegmenterSettings, device: torch.device) -> Segmenter:
    config = pretrained("AutoConfig", settings.model or "", "segmenter.model")
    kind = MaskSegmenter if config.model_type in ("mask2former", "maskformer") else BoxSegmenter
    return kind(settings, config, device)
