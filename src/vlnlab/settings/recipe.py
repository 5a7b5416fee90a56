"""Everything that a recipe can set. docs/running.md explains how recipes are merged."""

from dataclasses import dataclass, field
from typing import Any

from vlnlab.settings.model import ModelSettings, one_of, within

MODES = ("block", "weighted", "sample", "mean")
SELECTIONS = ("dynamic", "static", "none")


@dataclass
class Source:
    """One set of training episodes."""

    dataset: str | None = None  # default: data.dataset
    split: str = "train"
    root: str | None = None  # of generated data, with graphs and stores of its own; relative to data.root
    file: str | None = None  # in place of the split's usual file; relative to that root, or else to data.root
    weight: float = within(1.0, 0)  # its share of fine-tuning iterations; 0 leaves it out of them
    pretrain: bool = True  # pretraining pools the episodes of every source that has this
    scans: int | None = within(None, 1)  # keep only this many of its scans; a smaller set is part of a larger
    episodes: int | None = within(None, 1)  # and this many of their episodes


@dataclass
class Features:
    """Where a store comes from. Paths are relative to data.root."""

    # A store; one of the authors' files, imported once; or `text`, to build a stand-in from captions and boxes.
    path: str | None = None
    encoder: str | None = None  # recorded when importing; the sentence model for `text`
    width: int | None = None  # feature columns of a file; the rest are class logits
    obtain: str | None = None  # where users get the file, for `vlnlab data check`


@dataclass
class HouseSettings:
    """Generated houses. They are the data when `train` is above 0."""

    train: int = within(0, 0)
    unseen: int = within(4, 1)  # in each of val_unseen and test
    routes: int = within(40, 4)  # per house
    seed: int = 0


@dataclass
class DataSettings:
    root: str | None = None  # default: ./data, or a folder in the cache for generated houses
    cache: str | None = None  # default: $VLNLAB_CACHE, or ~/.cache/vlnlab
    dataset: str = "r2r"
    connectivity: str | None = None  # default: connectivity/ or R2R/connectivity/ under the root
    boxes: str | None = None  # REVERIE's; default: beside its annotations
    captions: str = "captions"
    train: dict[str, Source] = field(default_factory=lambda: {"main": Source()})
    evaluate: list[str] = field(default_factory=lambda: ["val_seen", "val_unseen"])
    files: dict[str, str] = field(default_factory=dict)  # split -> file, in place of its usual one
    select: str = "val_unseen"  # the split that picks checkpoints
    monitor: list[str] = field(default_factory=lambda: ["sr"])  # the scores whose sum picks them
    holdout_scans: int = within(0, 0)  # training scans set aside as the split `holdout`
    languages: list[str] = field(default_factory=list)  # RxR's, such as [en] or [hi-IN]; empty keeps all
    control: str = one_of("none", "zero_features", "shuffle_views", "shuffle_text")
    views: Features = field(default_factory=Features)
    tokens: Features = field(default_factory=Features)
    objects: Features = field(default_factory=Features)
    frequencies: str | None = None  # visual_token_count.npy; default: counted over the training scans
    houses: HouseSettings = field(default_factory=HouseSettings)


@dataclass
class SemanticSettings:
    mode: str = one_of(*MODES)
    modes: dict[str, str] = field(default_factory=dict, metadata={"choices": MODES})  # exceptions, by task
    selection: dict[str, str] = field(
        default_factory=lambda: {"mtm": "dynamic", "mpm": "static", "apig": "dynamic"}, metadata={"choices": SELECTIONS}
    )
    size: int = within(1000, 1)  # |S|
    momentum: float = within(0.5, 0, 1)  # lambda of equation 6
    difficulty: float = within(1.0, 0)  # gamma
    renormalise: bool = False  # the target over S; the paper and its code do not


@dataclass
class StageSettings:
    steps: int = within(0, 0)
    batch_size: int = within(8, 1)  # on each device
    accumulate: int = within(1, 1)  # batches whose mean gradient makes one step
    learning_rate: float = within(1e-5, 0)
    warmup: int = within(0, 0)
    decay: bool = False  # linearly, to 0 at the last step
    betas: list[float] = field(default_factory=lambda: [0.9, 0.999])
    eps: float = 1e-8
    weight_decay: float = within(0.01, 0)
    clip: float = within(40.0, 0)
    validate_every: int = within(1000, 1)
    save_every: int = within(1000, 1)


@dataclass
class PretrainSettings(StageSettings):
    batch_size: int = within(32, 1)
    learning_rate: float = within(5e-5, 0)
    warmup: int = within(10000, 0)
    decay: bool = True
    betas: list[float] = field(default_factory=lambda: [0.9, 0.98])
    eps: float = 1e-6
    clip: float = within(5.0, 0)
    # Steps of each task in one cycle; 0 turns it off.
    tasks: dict[str, int] = field(default_factory=dict, metadata={"range": (0, 1000)})
    model: dict[str, Any] = field(default_factory=dict)  # how `model` differs in this stage
    max_nodes: int = within(29, 1)
    mask: dict[str, float] = field(
        default_factory=lambda: {"mlm": 0.15, "mrm": 0.15, "mrc": 0.15, "mtm": 0.5, "mpm": 0.3},
        metadata={"range": (0, 1)},
    )
    blank: bool = True  # SAP, SAR and SPREL hide the current features or angles at random
    goal_share: float | None = within(None, 0, 1)  # prefixes that reach the end; default: any step alike
    off_path_share: float = within(0.0, 0, 1)  # SAP samples that walk to a random node
    apig_hides_target: bool = False  # the released code leaves the view to be predicted in the input
    validation_batches: int = within(4, 0)  # for each task's loss


@dataclass
class FinetuneSettings(StageSettings):
    algorithm: str = one_of("a2c", "dagger")
    imitation_weight: float = within(0.2, 0)
    rollout_weight: float = within(1.0, 0)  # of the sampled rollout's loss; 0 skips it
    rollout_every: int = within(1, 1)  # only every nth step has one; the teacher pass costs far less
    apig_weight: float = within(0.0, 0)  # relative to the imitation loss
    object_weight: float = within(1.0, 0)
    discount: float = within(0.9, 0, 1)
    entropy_weight: float = 0.01
    expert: str = one_of("shortest", "ndtw")
    goal: str = one_of("drawn", "any")  # where DAgger's expert stops: the path's end, or any goal
    stop_at_goal: bool = True  # a DAgger rollout ends on arriving, whatever the policy wants


@dataclass
class TrainerSettings:
    """How a run is carried out. But for the devices' number and precision, these leave its result alone."""

    accelerator: str = "auto"
    devices: int = within(1, 1)
    nodes: int = within(1, 1)
    precision: str | None = None  # default: bf16-mixed on a GPU that has it, else 32-true
    recompute: bool = False  # activation checkpointing: far less memory, for a third more time
    threads: int | None = within(None, 1)
    workers: int = within(0, 0)
    eval_batch_size: int = within(64, 1)
    log_every: int = within(50, 1)


@dataclass
class WandbSettings:
    mode: str = one_of("disabled", "offline", "online")
    project: str = "vlnlab"
    entity: str | None = None
    name: str | None = None


@dataclass
class Recipe:
    out: str | None = None  # default: runs/{recipe name}
    seed: int = within(0, 0)
    until: str = one_of("finetune", "pretrain", "stores")
    backbone: str = "hamt"
    init: str | None = None  # a checkpoint to start from
    lxmert: str | None = None  # or LXMERT's model_LXRT.pth, relative to data.root
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    semantics: SemanticSettings = field(default_factory=SemanticSettings)
    pretrain: PretrainSettings = field(default_factory=PretrainSettings)
    finetune: FinetuneSettings = field(default_factory=FinetuneSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
