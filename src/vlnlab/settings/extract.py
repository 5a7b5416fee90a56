"""What to compute from panoramas. features/README.md has the details."""

from dataclasses import dataclass, field

from vlnlab.settings.model import one_of, within

VIT = "google/vit-base-patch16-224"
DEFAULT_ENCODERS = {"hamt": "openai/clip-vit-base-patch16", "duet": VIT}


@dataclass
class TokenSettings:
    kind: str = one_of("none", "dvae", "kmeans")
    dvae: str = "facebook/flava-image-codebook"  # a hub name, a folder, or OpenAI's encoder.pkl
    kept: int = within(16, 1)  # codes stored for each patch
    codes: int = within(1024, 2, 32767)  # of the k-means codebook
    sample: int = within(32, 1)  # viewpoints that it is fitted on


@dataclass
class SegmenterSettings:
    model: str | None = None  # a Mask2Former or a box detector such as DETR, by hub name or folder
    threshold: float = within(0.8, 0, 1)
    side: int | None = within(None, 32)  # of its input's shorter edge; default: the model's own
    classes: list[str] = field(default_factory=list)  # those that count as objects; default: the indoor list


@dataclass
class ExtractSettings:
    backbone: str = one_of(*DEFAULT_ENCODERS)  # only chooses the default encoder
    encoder: str | None = None  # a hub name, a folder, or `pixels`, which has no weights
    logits: str | None = None  # a classifier, if the encoder is not one
    views: bool = True  # write the view store
    boxes: str | None = None  # in REVERIE's format; with these or a segmenter, an object store is written
    segmenter: SegmenterSettings = field(default_factory=SegmenterSettings)
    tokens: TokenSettings = field(default_factory=TokenSettings)
    scans: list[str] = field(default_factory=list)  # default: all that have both a graph and images

    @property
    def encoder_name(self) -> str:
        return self.encoder or DEFAULT_ENCODERS[self.backbone]
