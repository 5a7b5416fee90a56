"""Recipes: dataclass defaults, then YAML files, then `key=value`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from textwrap import shorten
from typing import Any, TypeVar, cast, get_args, get_type_hints

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vlnlab.core.errors import InputError, suggestion
from vlnlab.core.files import read_mapping, read_yaml, write_json
from vlnlab.settings.model import ModelSettings
from vlnlab.settings.recipe import Recipe

T = TypeVar("T")
_PACKAGED = Path(str(files("vlnlab") / "recipes"))


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _PACKAGED.glob("*.yaml"))


def load_recipe(
    name: str, overrides: Sequence[str] = (), beside: Path = Path(), last: tuple[str, dict[str, Any]] = ("", {})
) -> Recipe:
    """`name` is a packaged recipe, or a YAML file under `beside`. `last` is an origin, and values by dotted key."""
    documents = list(_documents(name, beside, ()))
    changes = [(f"'{override}'", _parse_override(override)) for override in overrides]
    changes += [(last[0], _nested(key, value)) for key, value in last[1].items()]
    documents += [(origin, _stale_encoders(change)) for origin, change in changes] + changes
    backbone = next((d["backbone"] for _, d in reversed(documents) if "backbone" in d), Recipe.backbone)
    layers = []
    for origin, document in documents:
        special = document.pop("per_backbone", None) or {}
        layers += [(origin, document), (origin, special.get(backbone) or {})]
    recipe = build(Recipe, layers)
    stage_model(recipe, "pretrain")  # checks pretrain.model
    recipe.out = recipe.out or str(Path("runs") / Path(name).stem)
    return recipe


def load_settings(schema: type[T], file: Path | None = None, overrides: Sequence[str] = ()) -> T:
    """The settings of a command other than `run`: the defaults, a YAML file, then `key=value`."""
    layers = [(str(file), read_yaml(file))] if file else []
    return build(schema, layers + [(f"'{override}'", _parse_override(override)) for override in overrides])


def differences(before: dict[str, Any], now: dict[str, Any]) -> dict[str, str]:
    """A clause for each dotted key whose value has changed."""
    old, new = flatten(before), flatten(now)
    changed = [key for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
    return {
        key: f"{key} was {shorten(str(old.get(key)), 80)} and is now {shorten(str(new.get(key)), 80)}"
        for key in changed
    }


def keep_settings(file: Path, settings: dict[str, Any], started: bool, instead: str = "choose another --out") -> None:
    """Records a resumable job's settings. Once it has `started` to write results, they may not change."""
    if not started:
        write_json(file, settings, indent=2)
    elif not file.exists():
        raise InputError(f"{file.parent}: holds other results. To keep them, {instead}.")
    elif changes := differences(read_mapping(file), settings):
        raise InputError(
            f"{file}: this work was begun with other settings: {'; '.join(changes.values())}. "
            f"Restore them to go on, or {instead}."
        )


def build(schema: type[T], layers: Sequence[tuple[str, dict[str, Any]]]) -> T:
    """Merges (origin, settings) layers over the schema's defaults."""
    merged = OmegaConf.structured(schema)
    try:
        for origin, layer in layers:
            _check_keys(schema, layer, origin, "", schema)
            merged.merge_with(_literal(layer))
        settings = cast(T, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        raise InputError(f"{origin}: bad value for '{error.full_key}': {str(error).splitlines()[0]}") from None
    _check_values(settings, "")
    return settings


def _literal(value: Any) -> Any:
    """Keeps OmegaConf from reading `${...}` in a path or a name as a reference."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def stage_model(recipe: Recipe, stage: str) -> ModelSettings:
    """The model's settings in `pretrain` or `finetune`."""
    if stage != "pretrain":
        return recipe.model
    return build(ModelSettings, [("model", asdict(recipe.model)), ("pretrain.model", recipe.pretrain.model)])


def to_yaml(recipe: Recipe) -> str:
    return yaml.safe_dump(asdict(recipe), sort_keys=False)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _documents(name: str, beside: Path, chain: tuple[Path, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A file's settings, after those of the files that it extends."""
    is_path = name.lower().endswith((".yaml", ".yml"))
    path = (beside / Path(name).expanduser()).resolve() if is_path else _PACKAGED / f"{name}.yaml"
    if not path.is_file():
        raise InputError(
            f"No recipe '{name}'. " + (f"{path} does not exist." if is_path else suggestion(name, recipe_names()))
        )
    if path in chain:
        raise InputError(f"{path}: extends itself. Remove the loop.")
    document = read_yaml(path)
    parents = document.pop("extends", None) or []
    for parent in parents if isinstance(parents, list) else [parents]:
        yield from _documents(str(parent), path.parent, (*chain, path))
    yield str(path), _stale_encoders(document)
    yield str(path), document


def _stale_encoders(document: dict[str, Any]) -> dict[str, Any]:
    """Settings that clear the encoder of each feature file that `document` replaces: it was the old file's."""
    data = document["data"] if isinstance(document.get("data"), dict) else {}
    replaced = [
        kind for kind in ("views", "tokens", "objects") if isinstance(data.get(kind), dict) and "path" in data[kind]
    ]
    return {"data": {kind: {"encoder": None} for kind in replaced}}


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"'{override}' is not a setting. Write key=value, such as seed=1.")
    # The schema converts scalars, so that a folder called 010 or `no` keeps its name.
    value: Any = None if text in ("null", "None") else text
    if text.startswith(("[", "{")) or key.startswith(("pretrain.model.", "model.extra.")):
        try:
            value = yaml.safe_load(text) if value else None
        except yaml.YAMLError:
            raise InputError(f"'{override}': the value is not valid YAML. Write a list as [a,b].") from None
    return _nested(key, value)


def _nested(key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.split(".")):
        value = {part: value}
    return cast(dict[str, Any], value)


def _check_keys(schema: Any, layer: Any, origin: str, prefix: str, root: Any) -> None:
    for item in layer if isinstance(layer, list) else ():
        _check_keys((get_args(schema) or [None])[-1], item, origin, prefix, root)
    if not isinstance(layer, dict):
        return
    if not is_dataclass(schema):  # a dictionary, perhaps of dataclasses
        for key, value in layer.items():
            _check_keys((get_args(schema) or [None])[-1], value, origin, f"{prefix}{key}.", root)
        return
    known = get_type_hints(schema)
    for key, value in layer.items():
        if key not in known:
            # The same key in another section is a likelier meaning than a look-alike in this one.
            elsewhere = [name for name in flatten(asdict(root())) if name.endswith(f".{key}")]
            hint = f"Did you mean '{elsewhere[0]}'?" if elsewhere else suggestion(str(key), known)
            hint = hint if elsewhere else hint.replace("mean '", f"mean '{prefix}")
            raise InputError(f"{origin}: unknown setting '{prefix}{key}'. {hint}")
        _check_keys(known[key], value, origin, f"{prefix}{key}.", root)


def _check_values(settings: Any, prefix: str) -> None:
    for described in fields(settings):
        value, name, rules = getattr(settings, described.name), prefix + described.name, described.metadata
        items = {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        for key, item in items.items():
            if is_dataclass(item):
                _check_values(item, f"{key}.")
            elif "choices" in rules and item not in rules["choices"]:
                raise InputError(f"'{item}' is not a value of {key}. {suggestion(str(item), rules['choices'])}")
            elif "range" in rules and item is not None and not rules["range"][0] <= item <= rules["range"][1]:
                raise InputError(f"{key} is {item}, but must lie from {rules['range'][0]} to {rules['range'][1]}.")
