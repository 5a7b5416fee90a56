"""Verbs that generate training data from meshes, and the speaker's."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from vlnlab.cli import common
from vlnlab.cli.common import positive, verb

log = logging.getLogger(__name__)

_STAGES = {
    "render": "render each node's 36 views",
    "label": "segment the views",
    "objects": "fuse the segments into 3D objects, and draw each building",
    "features": "encode the views and the objects",
    "generate": "every stage, from a folder of meshes to a dataset; run it again to resume",
}


def add(verbs: Any) -> None:
    autovln = common.group(verbs, "autovln", "training data from unlabeled building meshes")
    parser = verb(autovln, "graph", graph, "write the navigation graph of a mesh, or of each in a folder")
    parser.add_argument("--json", action="store_true")
    parsers = [parser]
    for stage, summary in _STAGES.items():
        parsers.append(parser := verb(autovln, stage, generate, summary))
        parser.set_defaults(stage=stage)
        common.add_shard(parser, "building")
        common.add_device(parser)
        parser.add_argument(
            "--workers",
            type=positive,
            metavar="N",
            help="buildings at once; default: one a core up to 8, or 2 on a GPU",
        )
    for parser in parsers:
        parser.add_argument("meshes", type=Path, help="a mesh, or a folder that holds meshes at any depth")
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        parser.add_argument("--up", choices=["y", "z"], help="default: y, as glTF says; HM3D is z")
        common.add_settings(parser)

    parser = verb(
        autovln, "augment", augment, "write instructions for a recipe's own buildings, from their true objects"
    )
    common.add_recipe(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    common.add_device(parser)

    parser = verb(autovln, "houses", houses, "write generated houses as textured meshes with true labels")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--count", type=positive, default=4, metavar="N", help="default: 4; every third has two floors")
    parser.add_argument("--seed", type=int, default=0)

    speaker = common.group(verbs, "speaker", "the model that writes instructions")
    parser = verb(speaker, "train", train_speaker, "train on a recipe's REVERIE data; run it again to resume")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    scoring = verb(speaker, "score", score_speaker, "BLEU-4, how often the object and the room are named, and samples")
    scoring.add_argument("speaker", help="a trained speaker's folder, or `template`")
    scoring.add_argument("--split", default="val_unseen")
    for each in (parser, scoring):
        each.add_argument("recipe", help="supplies the data; data.key=value changes it")
        each.add_argument("--json", action="store_true")
        common.add_device(each)
    common.add_settings(parser)
    common.add_overrides(scoring)


def _generation(args: Namespace) -> Any:
    from vlnlab.core.hub import require_extra
    from vlnlab.settings.autovln import GenerationSettings
    from vlnlab.settings.load import load_settings

    require_extra("autovln", "trimesh", "embreex")
    return load_settings(GenerationSettings, args.settings, args.overrides + [f"mesh.up={args.up}"] * bool(args.up))


def _recipe_and_rest(args: Namespace) -> tuple[Any, list[str]]:
    from vlnlab.settings.load import load_recipe

    for_data = [override for override in args.overrides if override.startswith("data.")]
    return load_recipe(args.recipe, for_data), [override for override in args.overrides if override not in for_data]


def graph(args: Namespace) -> None:
    settings = _generation(args)
    from vlnlab.autovln.buildings import write_graphs

    common.show(write_graphs(args.meshes, args.out, settings), args.json)


def generate(args: Namespace) -> None:
    settings = _generation(args)
    from vlnlab.autovln.pipeline import generate

    if statistics := generate(args.meshes, args.out, settings, args.stage, args.shard, args.device, args.workers):
        common.show(statistics, False)
        log.info("train on it with: vlnlab run %s", args.out / f"{settings.triplets.name}.yaml")


def augment(args: Namespace) -> None:
    from vlnlab.autovln.triplets import augment
    from vlnlab.settings.autovln import TripletSettings
    from vlnlab.settings.load import load_settings

    recipe, rest = _recipe_and_rest(args)
    common.show(augment(recipe, args.out, load_settings(TripletSettings, None, rest), args.device), False)


def houses(args: Namespace) -> None:
    from vlnlab.core.hub import require_extra

    require_extra("autovln", "trimesh")
    from vlnlab.houses.mesh import write_meshes

    write_meshes(args.out, args.count, args.seed)
    log.info("wrote %d houses to %s", args.count, args.out)


def train_speaker(args: Namespace) -> None:
    from vlnlab.settings.autovln import SpeakerSettings
    from vlnlab.settings.load import load_settings

    recipe, rest = _recipe_and_rest(args)
    settings = load_settings(SpeakerSettings, args.settings, rest)
    from vlnlab.speaker.training import train_speaker

    common.show(train_speaker(recipe, settings, args.out, args.device), args.json)


def score_speaker(args: Namespace) -> None:
    from vlnlab.settings.load import load_recipe
    from vlnlab.speaker.judge import judge
    from vlnlab.speaker.scenes import Corpus
    from vlnlab.speaker.speakers import load_speaker

    corpus = Corpus(load_recipe(args.recipe, args.overrides))
    common.show(judge(load_speaker(args.speaker, args.device), corpus, args.split), args.json)
