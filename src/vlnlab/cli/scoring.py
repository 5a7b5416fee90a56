"""Verbs on prediction files."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from vlnlab.cli import common
from vlnlab.cli.common import split_of, verb


def add(verbs: Any) -> None:
    parser = verb(verbs, "score", score, "score any agent's predictions")
    parser.add_argument("predictions", type=Path)
    common.add_split(parser)
    parser.add_argument("--partial", action="store_true", help="score the episodes present, though some are missing")
    parser.add_argument("--json", action="store_true")

    parser = verb(verbs, "baseline", baseline, "write the predictions of an agent that has no model")
    parser.add_argument("kind", choices=["random", "expert", "stop"])
    common.add_split(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="PRED")
    parser.add_argument("--seed", type=int, default=0)

    submission = common.group(verbs, "submission", "leaderboard files")
    parser = verb(submission, "check", check_submission, "check that a leaderboard would accept a file")
    parser.add_argument("predictions", type=Path)
    common.add_split(parser)


def score(args: Namespace) -> None:
    from vlnlab.data.submission import score_file

    scores = score_file(args.predictions, split_of(args), args.partial)
    print(json.dumps(scores) if args.json else common.score_table({"": scores}))


def baseline(args: Namespace) -> None:
    from vlnlab.agent.evaluate import baseline
    from vlnlab.data.submission import write_predictions

    common.keep_inputs(args.out, args.annotations, args.boxes)
    split = split_of(args, labels=args.kind == "expert")
    write_predictions(args.out, split, baseline(split, args.kind, args.seed))


def check_submission(args: Namespace) -> None:
    from vlnlab.data.submission import check_submission

    episodes = check_submission(args.predictions, split_of(args, labels=False))
    print(f"{args.predictions}: a valid {args.dataset} submission of {episodes} episodes.")
