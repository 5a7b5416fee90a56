"""What an agent is: its sizes, its inputs and its rules of movement. Defaults are the papers' sizes."""

from dataclasses import dataclass, field
from typing import Any


def one_of(default: str, *others: str) -> Any:
    """A text setting whose values are checked when a recipe is loaded."""
    return field(default=default, metadata={"choices": (default, *others)})


def within(default: float | None, low: float, high: float = float("inf")) -> Any:
    """A number that must lie in [low, high]."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class TextSettings:
    tokenizer: str = "google-bert/bert-base-uncased"  # a hub name, a folder, or `words`
    max_tokens: int = within(60, 3)
    keep: str = one_of("first", "last")  # which end of a long text survives
    keep_special_tokens: bool = True  # the authors' plain slice drops [SEP] or [CLS]
    init: str | None = None  # a BERT or XLM-R model to start from; it sets the six sizes below
    layers: int = within(9, 0)
    vocabulary: int | None = None  # default: the tokenizer's
    positions: int = 512
    width: int | None = None  # these three default to the model's
    heads: int | None = None
    feedforward: int | None = None
    eps: float | None = None
    # Never trained and free of dropout, so each instruction is encoded once for the whole run.
    cached: bool = False
    extra_layers: int = within(0, 0)  # trained layers at the model's width, on top of those above


@dataclass
class NavigationSettings:
    max_steps: int = within(15, 1)
    # None takes the backbone's own rule.
    revisit: bool | None = None  # may the agent choose a node that it has visited?
    walk_back: bool | None = None  # end at the visited node with the highest stop probability
    true_distances: bool = False  # map distances over the whole graph, which reveals unseen shortcuts
    # Views beside the neighbours' that get tokens: these rows (0 is down), and every nth column.
    context_rows: list[int] = field(default_factory=lambda: [0, 1, 2])
    context_stride: int = within(1, 1, 12)
    train_objects: int | None = within(20, 1)  # most objects of a node in training
    max_objects: int | None = within(None, 1)  # and in evaluation


@dataclass
class HamtSettings:
    # cross: text attends to vision at each step. static: it passes its own layers once (`no_lang_ca`).
    # none: every layer reads the text encoder's output, as on REVERIE.
    text_update: str = one_of("cross", "static", "none")
    action: str = one_of("text", "plain", "history")  # the [CLS] that multiplies each candidate
    # token: a STOP token. object_index: the released REVERIE agent's stop logit, its best object's index.
    stop: str = one_of("token", "object_index")
    mark_visited: bool = False  # tell it which neighbours it has visited
    adapter: bool = False  # VLN-SIG's residual block on raw features
    adapter_dropout: list[float] = field(default_factory=lambda: [0.3, 0.5])
    panorama_dropout: bool = True  # on the input of the history's panorama encoder
    freeze_history: bool = False


@dataclass
class DuetSettings:
    fusion: str = one_of("dynamic", "average")
    distance_bias: bool = True
    relative_angles: bool = True  # the authors pretrain on world-frame angles
    own_object_projection: bool | None = None  # default: only if the feature widths differ
    words: bool = True  # hold the text layers that MLM needs; the authors' fine-tuned files lack them


@dataclass
class ModelSettings:
    width: int = within(768, 1)
    heads: int = within(12, 1)
    feedforward: int = within(3072, 1)
    fusion_layers: int = within(4, 1)
    panorama_layers: int = within(2, 0)
    step_table: int = 100
    eps: float = 1e-12
    dropout: float = within(0.1, 0, 0.99)
    attention_dropout: float = within(0.1, 0, 0.99)
    feature_dropout: float = within(0.4, 0, 0.99)
    freeze_text: bool = False
    table_init: float = 0.02  # spread of the type and step embeddings at the start
    # For features from the text's own encoder: start with each view attending to the words that resemble it.
    aligned_init: bool = False
    # Filled in from the stores.
    view_width: int | None = None
    object_width: int | None = None
    view_classes: int | None = None
    object_classes: int | None = None
    visual_tokens: int | None = None
    patches: int | None = None
    text: TextSettings = field(default_factory=TextSettings)
    navigation: NavigationSettings = field(default_factory=NavigationSettings)
    hamt: HamtSettings = field(default_factory=HamtSettings)
    duet: DuetSettings = field(default_factory=DuetSettings)
    extra: dict[str, Any] = field(default_factory=dict)  # for a backbone or a task of your own
