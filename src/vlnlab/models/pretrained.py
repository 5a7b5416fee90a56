"""Text layers from a hub model."""

from typing import Any

from vlnlab.core.errors import InputError
from vlnlab.core.hub import pretrained
from vlnlab.models.foreign import Weights, translate
from vlnlab.settings.model import TextSettings

_FAMILIES = ("bert", "roberta", "xlm-roberta")


def _first_position(config: Any) -> int:
    """RoBERTa's position table keeps its first rows for padding."""
    return 0 if config.model_type == "bert" else config.pad_token_id + 1


def adopt_sizes(text: TextSettings) -> None:
    """Sets the text encoder's sizes to those of `text.init`."""
    assert text.init is not None
    config = pretrained("AutoConfig", text.init, "model.text.init")
    if config.model_type not in _FAMILIES or config.hidden_act != "gelu" or text.layers > config.num_hidden_layers:
        raise InputError(
            f"Text model '{text.init}' is a {config.model_type} model, but model.text needs one of "
            f"{', '.join(_FAMILIES)} with GELU and at least {text.layers} layers."
        )
    text.vocabulary, text.width, text.eps = config.vocab_size, config.hidden_size, config.layer_norm_eps
    text.heads, text.feedforward = config.num_attention_heads, config.intermediate_size
    text.positions = config.max_position_embeddings - _first_position(config)


def hub_weights(name: str, backbone: str) -> Weights:
    model = pretrained("AutoModel", name, "model.text.init")
    weights = dict(model.state_dict())
    positions = "embeddings.position_embeddings.weight"
    weights[positions] = weights[positions][_first_position(model.config) :]
    return translate(weights, backbone)[0]
