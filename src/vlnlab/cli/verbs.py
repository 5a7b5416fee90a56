"""One function for each command. Each imports only what it uses: `score` must not wait for Lightning."""

import json
import logging
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from vlnlab.core.errors import InputError

if TYPE_CHECKING:
    from vlnlab.data.split import Split

log = logging.getLogger(__name__)


def _table(rows: dict[str, dict[str, float]]) -> str:
    names = list(next(iter(rows.values())))
    cells = [["", *names]]
    cells += [[label, *(f"{row[n]:.{0 if n == 'episodes' else 2}f}" for n in names)] for label, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.rjust(width) for cell, width in zip(line, widths)) for line in cells)


def _split(args: Namespace, labels: bool = True) -> "Split":
    from vlnlab.data.registry import benchmark
    from vlnlab.data.split import load_split

    return load_split(benchmark(args.dataset), args.annotations, args.connectivity, args.boxes, labels)


def _keep_inputs(out: Path, *inputs: Path | None) -> None:
    if any(given and out.exists() and given.exists() and out.samefile(given) for given in inputs):
        raise InputError(f"{out}: is one of this command's inputs. Choose another --out.")


def run(args: Namespace) -> None:
    from vlnlab.settings.load import load_recipe

    recipe = load_recipe(args.recipe, args.overrides)
    from vlnlab.training.run import run

    with redirect_stdout(sys.stderr):
        metrics = run(recipe)
    if args.json and (metrics or recipe.until == "stores"):
        print(json.dumps(metrics))
    elif metrics:
        print(f"\n{_table(metrics)}\n\nScores, predictions and checkpoints are in {Path(recipe.out or '').resolve()}")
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

    _keep_inputs(args.out, args.checkpoint, args.annotations, args.boxes)
    checkpoint = Checkpoint.load(args.checkpoint)
    args.dataset = args.dataset or checkpoint.recipe.data.dataset
    split, control = _split(args, labels=False), args.control or checkpoint.recipe.data.control
    ready = set_up(checkpoint, split, args.views, args.objects, control, args.device)
    answers = predict_split(*ready, args.batch_size or checkpoint.recipe.trainer.eval_batch_size)
    write_predictions(args.out, split, answers)
    log.info("wrote %d predictions to %s", len(answers), args.out)


def score(args: Namespace) -> None:
    from vlnlab.data.submission import score_file

    scores = score_file(args.predictions, _split(args), args.partial)
    print(json.dumps(scores) if args.json else _table({"": scores}))


def baseline(args: Namespace) -> None:
    from vlnlab.agent.evaluate import baseline
    from vlnlab.data.submission import write_predictions

    _keep_inputs(args.out, args.annotations, args.boxes)
    split = _split(args, labels=args.kind == "expert")
    write_predictions(args.out, split, baseline(split, args.kind, args.seed))


def check_submission(args: Namespace) -> None:
    from vlnlab.data.submission import check_submission

    episodes = check_submission(args.predictions, _split(args, labels=False))
    print(f"{args.predictions}: a valid {args.dataset} submission of {episodes} episodes.")


def import_checkpoint(args: Namespace) -> None:
    from vlnlab.experiment.released import import_checkpoint
    from vlnlab.settings.load import load_recipe

    _keep_inputs(args.out, args.file)
    import_checkpoint(args.file, load_recipe(args.recipe), args.heads, args.max_tokens, args.encoder).save(args.out)
    log.info("wrote %s", args.out)


def import_features(args: Namespace) -> None:
    from vlnlab.store.convert import import_features

    described = import_features(
        args.file, args.out, args.kind or "views", args.width, args.encoder, args.half
    ).description
    shapes = ", ".join(f"{name} {field['shape']}" for name, field in described.fields.items())
    log.info("wrote %s: %d viewpoints, each with %s", args.out, described.viewpoints, shapes)


def check_data(args: Namespace) -> None:
    from vlnlab.experiment.needs import list_needs
    from vlnlab.settings.load import load_recipe

    needs = list_needs(load_recipe(args.recipe, args.overrides))
    for need in needs:
        print(f"{need.status:8}{need.what}: {need.place}" + (f"\n{'':8}get it: {need.obtain}" if need.missing else ""))
    if missing := sum(need.missing for need in needs):
        raise InputError(f"{missing} of the {len(needs)} things that {args.recipe} needs are missing.")


def fetch_data(args: Namespace) -> None:
    from vlnlab.data.fetch import HOSTED, TERMS, fetch, instructions

    names = args.names or ["graphs", "reverie"]
    for name in [name for name in names if name not in HOSTED]:
        print(instructions(name))
    if hosted := [name for name in names if name in HOSTED]:
        print(TERMS, file=sys.stderr)
        if not (args.accept_terms or (sys.stdin.isatty() and input("Accept them? [y/N] ").lower() in ("y", "yes"))):
            raise InputError("Nothing was downloaded. Give --accept-terms once you have accepted the terms.")
    for name in hosted:
        print(f"{name}: {fetch(name, args.root, args.mirror)} files downloaded into {args.root}")


def derive_r4r(args: Namespace) -> None:
    from vlnlab.core.files import write_json
    from vlnlab.data.r4r import derive_r4r

    _keep_inputs(args.out, args.file)
    rows = derive_r4r(args.file, args.connectivity)
    write_json(args.out, rows)
    log.info("wrote %d paths and %d instructions to %s", len(rows), sum(len(r["instructions"]) for r in rows), args.out)


def bench(args: Namespace) -> None:
    from vlnlab.bench.workloads import bench

    with redirect_stdout(sys.stderr):
        result = bench(args.workload, args.data, args.size, args.threads)
    print(json.dumps(result) if args.json else "\n".join(f"{name}: {value}" for name, value in result.items()))
