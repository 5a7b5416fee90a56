"""Verbs that train or run agents."""

import json
import logging
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from vlnlab.cli import common
from vlnlab.cli.common import positive, verb

log = logging.getLogger(__name__)


def add(verbs: Any) -> None:
    parser = verb(verbs, "run", run, "build missing stores, pretrain, fine-tune and evaluate; run it again to resume")
    common.add_recipe(parser)
    parser.add_argument("--json", action="store_true")

    parser = verb(verbs, "recipes", recipes, "list the packaged recipes, or print one with every setting")
    parser.add_argument("recipe", nargs="?")
    common.add_overrides(parser)

    parser = verb(verbs, "predict", predict, "write a checkpoint's greedy predictions in the leaderboard's format")
    parser.add_argument("checkpoint", type=Path)
    common.add_split(parser, dataset_required=False)
    parser.add_argument("--views", type=Path, required=True, metavar="STORE")
    parser.add_argument("--objects", type=Path, metavar="STORE")
    parser.add_argument("--out", type=Path, required=True, metavar="PRED")
    parser.add_argument("--control", choices=["zero_features", "shuffle_views", "shuffle_text"], help="spoil one input")
    common.add_device(parser)
    parser.add_argument("--batch-size", type=positive, metavar="N")
    parser.add_argument("--bf16", action="store_true", help="mixed precision; close calls may then go the other way")

    checkpoint = common.group(verbs, "checkpoint", "the authors' weights")
    parser = verb(checkpoint, "import", import_checkpoint, "convert one of the authors' checkpoints")
    parser.add_argument("file", type=Path)
    parser.add_argument("--recipe", required=True, metavar="NAME", help="supplies what tensors do not show")
    parser.add_argument("--out", type=Path, required=True, metavar="CKPT")
    parser.add_argument("--heads", type=positive, metavar="N", help="attention heads; default: the recipe's")
    parser.add_argument("--max-tokens", type=positive, metavar="N")
    parser.add_argument("--encoder", default="unknown", metavar="NAME", help="the model that made its features")

    parser = verb(verbs, "bench", bench, "time a workload on random weights and features")
    parser.add_argument("workload", help="eval-{hamt,duet}, finetune-{hamt,sig,duet}, pretrain-{sig,duet} or startup")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a data root with R2R; default: generated houses")
    parser.add_argument("--size", choices=["paper", "small"], default="paper")
    parser.add_argument("--threads", type=positive, metavar="N")
    parser.add_argument("--steps", type=positive, metavar="N", help="training steps to time")
    parser.add_argument("--buildings", type=positive, metavar="N", help="train on N copies, of 5,000 episodes each")
    parser.add_argument("--width", type=positive, metavar="N", help="of the view features")
    common.add_overrides(parser)
    parser.add_argument("--json", action="store_true")


def run(args: Namespace) -> None:
    from vlnlab.settings.load import load_recipe

    recipe = load_recipe(args.recipe, args.overrides)
    from vlnlab.training.run import run

    with redirect_stdout(sys.stderr):
        metrics = run(recipe)
    if args.json and (metrics or recipe.until == "stores"):
        print(json.dumps(metrics))
    elif metrics:
        folder = Path(recipe.out or "").resolve()
        print(f"\n{common.score_table(metrics)}\n\nScores, predictions and checkpoints are in {folder}")
    elif recipe.until == "stores":
        print("The stores are ready.")


def recipes(args: Namespace) -> None:
    from vlnlab.settings.load import load_recipe, recipe_names, to_yaml

    print(to_yaml(load_recipe(args.recipe, args.overrides)) if args.recipe else "\n".join(recipe_names()))


def predict(args: Namespace) -> None:
    from vlnlab.agent.evaluate import predict_split
    from vlnlab.data.submission import write_predictions
    from vlnlab.experiment.checkpoint import Checkpoint
    from vlnlab.experiment.predict import set_up

    common.keep_inputs(args.out, args.checkpoint, args.annotations, args.boxes)
    checkpoint = Checkpoint.load(args.checkpoint)
    args.dataset = args.dataset or checkpoint.recipe.data.dataset
    split, control = common.split_of(args, labels=False), args.control or checkpoint.recipe.data.control
    ready = set_up(checkpoint, split, args.views, args.objects, control, args.device)
    answers = predict_split(*ready, args.batch_size or checkpoint.recipe.trainer.eval_batch_size, bf16=args.bf16)
    write_predictions(args.out, split, answers)
    log.info("wrote %d predictions to %s", len(answers), args.out)


def import_checkpoint(args: Namespace) -> None:
    from vlnlab.experiment.released import import_checkpoint
    from vlnlab.settings.load import load_recipe

    common.keep_inputs(args.out, args.file)
    import_checkpoint(args.file, load_recipe(args.recipe), args.heads, args.max_tokens, args.encoder).save(args.out)
    log.info("wrote %s", args.out)


def bench(args: Namespace) -> None:
    from vlnlab.bench.workloads import Trial, bench

    with redirect_stdout(sys.stderr):
        trial = Trial(args.data, args.size, args.buildings, args.width, args.steps, args.overrides)
        result = bench(args.workload, trial, args.threads)
    print(json.dumps(result) if args.json else "\n".join(f"{name}: {value}" for name, value in result.items()))
