"""The `vlnlab` command: its arguments. `verbs` does the work."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlnlab import __version__
from vlnlab.core.errors import InputError

_DATASETS = "r2r, r4r, rxr, cvdn, reverie or soon"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _verb(group: Any, name: str, summary: str, function: str | None = None) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = group.add_parser(name, help=summary, description=summary)
    parser.set_defaults(verb=function or name)
    return parser


def _group(verbs: Any, name: str, summary: str) -> Any:
    return verbs.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def _recipe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", help="a name from `vlnlab recipes`, or a YAML file")
    parser.add_argument("overrides", nargs="*", metavar="key=value")


def _split_arguments(parser: argparse.ArgumentParser, dataset_required: bool = True) -> None:
    parser.add_argument("--dataset", required=dataset_required, metavar="NAME", help=_DATASETS)
    parser.add_argument("--annotations", type=Path, required=True, metavar="FILE")
    parser.add_argument("--connectivity", type=Path, required=True, metavar="DIR")
    parser.add_argument("--boxes", type=Path, metavar="FILE", help="REVERIE's; default: beside the annotations")


def _add_running(verbs: Any) -> None:
    run = _verb(verbs, "run", "build missing stores, pretrain, fine-tune and evaluate; run it again to resume")
    _recipe_arguments(run)
    run.add_argument("--json", action="store_true")

    recipes = _verb(verbs, "recipes", "list the packaged recipes, or print one with every setting")
    recipes.add_argument("recipe", nargs="?")
    recipes.add_argument("overrides", nargs="*", metavar="key=value")

    predict = _verb(verbs, "predict", "write a checkpoint's greedy predictions in the leaderboard's format")
    predict.add_argument("checkpoint", type=Path)
    _split_arguments(predict, dataset_required=False)
    predict.add_argument("--views", type=Path, required=True, metavar="STORE")
    predict.add_argument("--objects", type=Path, metavar="STORE")
    predict.add_argument("--out", type=Path, required=True, metavar="PRED")
    predict.add_argument(
        "--control", choices=["zero_features", "shuffle_views", "shuffle_text"], help="spoil one input"
    )
    predict.add_argument("--device", help="default: a GPU if there is one")
    predict.add_argument("--batch-size", type=_positive, metavar="N")

    bench = _verb(verbs, "bench", "time a workload on random weights and features")
    bench.add_argument("workload", help="eval-{hamt,duet}, finetune-{hamt,sig,duet}, pretrain-{sig,duet} or startup")
    bench.add_argument("--data", type=Path, required=True, metavar="DIR", help="a data root with R2R")
    bench.add_argument("--size", choices=["paper", "small"], default="paper")
    bench.add_argument("--threads", type=_positive, metavar="N")
    bench.add_argument("--json", action="store_true")


def _add_scoring(verbs: Any) -> None:
    score = _verb(verbs, "score", "score any agent's predictions")
    score.add_argument("predictions", type=Path)
    _split_arguments(score)
    score.add_argument("--partial", action="store_true", help="score the episodes present, though some are missing")
    score.add_argument("--json", action="store_true")

    baseline = _verb(verbs, "baseline", "write the predictions of an agent that has no model")
    baseline.add_argument("kind", choices=["random", "expert", "stop"])
    _split_arguments(baseline)
    baseline.add_argument("--out", type=Path, required=True, metavar="PRED")
    baseline.add_argument("--seed", type=int, default=0)

    submission = _group(verbs, "submission", "leaderboard files")
    check = _verb(submission, "check", "check that a leaderboard would accept a file", "check_submission")
    check.add_argument("predictions", type=Path)
    _split_arguments(check)


def _add_importing(verbs: Any) -> None:
    checkpoint = _verb(
        _group(verbs, "checkpoint", "checkpoints"),
        "import",
        "convert one of the authors' checkpoints",
        "import_checkpoint",
    )
    checkpoint.add_argument("file", type=Path)
    checkpoint.add_argument("--recipe", required=True, metavar="NAME", help="supplies what tensors do not show")
    checkpoint.add_argument("--out", type=Path, required=True, metavar="CKPT")
    checkpoint.add_argument("--heads", type=_positive, metavar="N", help="attention heads; default: the recipe's")
    checkpoint.add_argument("--max-tokens", type=_positive, metavar="N")

    features = _verb(
        _group(verbs, "features", "feature stores"),
        "import",
        "convert one of the authors' HDF5 files",
        "import_features",
    )
    features.add_argument("file", type=Path)
    features.add_argument("--out", type=Path, required=True, metavar="STORE")
    features.add_argument("--width", type=_positive, metavar="N", help="columns beyond it are class logits")
    kinds = features.add_mutually_exclusive_group()
    kinds.add_argument("--objects", dest="kind", action="store_const", const="objects", help="the file holds objects")
    kinds.add_argument("--tokens", dest="kind", action="store_const", const="tokens", help="it is dvae_probs.hdf5")
    features.add_argument("--half", action="store_true", help="round to half precision, for half the size")
    for parser in (checkpoint, features):
        parser.add_argument("--encoder", default="unknown", metavar="NAME", help="the model that made the features")


def _add_data(verbs: Any) -> None:
    data = _group(verbs, "data", "annotations and graphs")
    _recipe_arguments(
        _verb(data, "check", "list what a recipe needs, what is missing and where to get it", "check_data")
    )

    fetch = _verb(data, "fetch", "download what the official repositories host; explain the rest", "fetch_data")
    fetch.add_argument(
        "names", nargs="*", metavar="NAME", help="graphs, reverie, reverie-v2, or a dataset; default: graphs reverie"
    )
    fetch.add_argument("--root", type=Path, default=Path("data"), metavar="DIR", help="default: data")
    fetch.add_argument("--accept-terms", action="store_true", help="accept the Matterport3D Terms of Use")
    fetch.add_argument("--mirror", metavar="URL", help="in place of https://github.com")

    derive = _verb(data, "derive-r4r", "make an R4R split from an R2R one", "derive_r4r")
    derive.add_argument("file", type=Path)
    derive.add_argument("--connectivity", type=Path, required=True, metavar="DIR")
    derive.add_argument("--out", type=Path, required=True, metavar="FILE")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vlnlab", description="Vision-and-language navigation experiments.")
    parser.add_argument("--version", action="version", version=f"vlnlab {__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_add_running, _add_scoring, _add_importing, _add_data):
        add(verbs)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    log = logging.getLogger("vlnlab")
    log.handlers, log.level = [logging.StreamHandler()], logging.INFO
    from vlnlab.cli import verbs

    try:
        getattr(verbs, arguments.verb)(arguments)
    except (InputError, OSError) as error:
        print(f"vlnlab: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
