"""Settings of data generation from meshes, and of the speaker. Defaults are the paper's. docs/autovln.md has more."""

from dataclasses import dataclass, field

from vlnlab.settings.extract import VIT, SegmenterSettings
from vlnlab.settings.model import one_of, within

TRUTH = "truth"
TEMPLATE = "template"
HOUSE_FEATURES = "houses"


@dataclass
class MeshSettings:
    up: str = one_of("y", "z")
    scale: float = within(1.0, 1e-9)  # metres in one of the file's units


@dataclass
class GraphSettings:
    samples: int = within(20_000, 10)
    spacing: float = within(2.0, 0.3)  # metres between nodes, at least
    reach: float = within(3.0, 0.5, 10)  # an edge's geodesic length is below this
    depth: float = within(2.0, 0)  # the mean depth seen along an edge is above this, or above the edge's length
    min_nodes: int = within(5, 1)  # of a part that is cut off from the largest
    seed: int = within(0, 0)


@dataclass
class RenderSettings:
    side: int = within(224, 16, 2048)
    depth: bool = False  # also save depth, as 16-bit millimetres; later stages cast it again, which costs less


@dataclass
class LabelSettings(SegmenterSettings):
    model: str | None = "facebook/mask2former-swin-large-ade-panoptic"  # or `truth`, from a mesh's .labels.json
    noise: float = within(0.0, 0, 1)  # the share of true segments that are given a random other class


@dataclass
class FusionSettings:
    voxel: float = within(0.1, 0.01)
    far: float = within(6.0, 0)  # pixels beyond this depth are not lifted
    near: float = within(4.0, 0)  # nor segments beyond this mean depth
    votes: int = within(2, 1)  # segments that must touch a voxel
    confidence: float = within(0.25, 0, 1)  # a segment's fused probability, at least


@dataclass
class FeatureSettings:
    encoder: str = VIT  # as in `features extract`; or `houses`, the demo's features, for generated houses
    logits: str | None = None


@dataclass
class TripletSettings:
    name: str = "train"  # of the annotation file, so that one dataset can hold several
    speaker: str = TEMPLATE  # or a trained speaker's folder
    reach: float | None = within(2.0, 0)  # the paper's d_o; null is unlimited
    min_steps: int = within(4, 1)
    max_steps: int = within(9, 1)
    starts: int = within(1, 1)  # training paths to each goal
    unseen: int = within(0, 0)  # buildings set aside as val_unseen
    seed: int = within(0, 0)


@dataclass
class GenerationSettings:
    mesh: MeshSettings = field(default_factory=MeshSettings)
    graph: GraphSettings = field(default_factory=GraphSettings)
    render: RenderSettings = field(default_factory=RenderSettings)
    labels: LabelSettings = field(default_factory=LabelSettings)
    fusion: FusionSettings = field(default_factory=FusionSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    triplets: TripletSettings = field(default_factory=TripletSettings)


@dataclass
class SpeakerSettings:
    decoder: str = one_of("gpt2", "lstm")
    # Its weights start GPT-2, and its tokenizer serves either decoder. null: random weights and the data's own words.
    language_model: str | None = "openai-community/gpt2"
    names: str | None = "sentence-transformers/all-MiniLM-L6-v2"  # embeds object names; null: a random vector for each
    width: int = within(768, 8)  # of the prompt encoder, and of a decoder with random weights
    heads: int = within(8, 1)
    feedforward: int = within(2048, 1)
    layers: int = within(2, 1)
    dropout: float = within(0.1, 0, 0.99)
    max_objects: int = within(100, 1)
    max_tokens: int = within(100, 2)
    steps: int = within(16_400, 1)  # 100 epochs
    batch_size: int = within(64, 1)
    learning_rate: float = within(2e-5, 0)
    fresh_learning_rate: float | None = within(None, 0)  # of weights that start at random; default: the same
    warmup: int = within(1000, 0)
    save_every: int = within(500, 1)
    seed: int = within(0, 0)
