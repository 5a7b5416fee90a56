"""Verbs that run sets of experiments, and make tables and figures of them."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlnlab.cli import common
from vlnlab.cli.common import numbers, positive, verb
from vlnlab.core.errors import InputError

if TYPE_CHECKING:
    from vlnlab.analysis.report import Report
    from vlnlab.analysis.runs import Outcome
    from vlnlab.settings.table import Arm

log = logging.getLogger(__name__)

_FORMATS = ("md", "tex", "csv", "json")
_AGENT = "a run folder, or a prediction file with --dataset, --annotations and --connectivity"


def add(verbs: Any) -> None:
    ablating = verb(verbs, "ablate", ablate, "carry out the runs of ablation tables, and report them; resumes")
    ablating.add_argument("inputs", nargs="+", metavar="TABLE", help="YAML files from experiments/, and key=value")
    ablating.add_argument("--dry-run", action="store_true", help="only list the runs")
    common.add_shard(ablating, "run")
    reporting = verb(verbs, "report", report, "tabulate ablation tables or run folders, and say which gaps are noise")
    reporting.add_argument("inputs", nargs="+", metavar="TABLE|RUN", help="and key=value, as given to `ablate`")
    reporting.add_argument("--split", help="of run folders; default: val_unseen")
    for parser in (ablating, reporting):
        parser.add_argument("--scale", default="demo", help="smoke, demo (the default), lite or paper")
        parser.add_argument("--seeds", type=numbers, default=[0, 1, 2], help="default: 0,1,2")
        parser.add_argument("--rows", type=numbers, default=[], help="such as 1,5; default: all")
        parser.add_argument("--runs", type=Path, default=Path("runs/ablations"), metavar="DIR", help="their folder")
        common.add_overrides(parser)

    comparing = verb(verbs, "compare", compare, "the difference between two agents, with its interval")
    comparing.add_argument("agents", type=Path, nargs=2, metavar="AGENT", help=f"{_AGENT}; the baseline first")
    _add_agents(comparing)
    sweeping = verb(verbs, "sweep", sweep, "run a wandb sweep file, here or through wandb")
    sweeping.add_argument("file", type=Path)
    common.add_overrides(sweeping)
    sweeping.add_argument("--count", type=positive, metavar="N", help="the most trials")
    sweeping.add_argument("--wandb", action="store_true", help="create the sweep on wandb and start an agent")
    for parser in (ablating, reporting, comparing, sweeping):
        parser.add_argument("--format", choices=_FORMATS, default="md", help="of the printed table")
        parser.add_argument("--json", dest="format", action="store_const", const="json")
    for parser in (ablating, reporting, comparing):
        parser.add_argument("--by", choices=["length", "scan", "language"], help="break the scores down")
    common.add_overrides(verb(verbs, "trial", trial, "one trial of a sweep: recipe=NAME and other settings"))

    parser = verb(verbs, "plot", plot, "draw agents' paths against the reference path, floor by floor")
    parser.add_argument("agents", type=Path, nargs="+", metavar="AGENT", help=_AGENT)
    parser.add_argument("--episode", metavar="ID", help="default: the first")
    parser.add_argument("--labels", nargs="+", metavar="NAME", help="one for each agent")
    parser.add_argument("--whole", action="store_true", help="show the whole building")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".png, .svg or .pdf")
    _add_agents(parser)

    parser = verb(verbs, "view", view, "write one HTML page to browse an agent's episodes")
    parser.add_argument("agents", type=Path, nargs=1, metavar="AGENT", help=_AGENT)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    _add_agents(parser)

    parser = verb(verbs, "imagine", imagine, "draw the next views that an agent predicts, and measure them")
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".png, .svg or .pdf")
    parser.add_argument("--split", help="default: val_unseen")
    parser.add_argument("--decoder", type=Path, metavar="FILE", help="DALL-E's decoder.pkl, for dVAE tokens")
    parser.add_argument("--episodes", type=positive, default=200, metavar="N", help="to measure on; default: 200")
    parser.add_argument("--examples", type=positive, default=4, metavar="N", help="to draw; default: 4")
    parser.add_argument("--json", action="store_true")
    common.add_device(parser)
    common.add_overrides(parser)


def _add_agents(parser: ArgumentParser) -> None:
    parser.add_argument("--split", help="of a run; default: val_unseen")
    common.add_split(parser, required=False)
    common.add_overrides(parser)


def _paths(args: Namespace, words: list[Any]) -> list[Path]:
    """Paths and `key=value` may come in any order, so both lists are sorted out again."""
    words = [*map(str, words), *args.overrides]
    args.overrides = [word for word in words if "=" in word and not os.path.exists(word)]
    if len(args.overrides) == len(words):
        raise InputError(f"{words[0]}: no such file or folder. Check the path.")
    return [Path(word) for word in words if word not in args.overrides]


def _outcomes(args: Namespace, partial: bool) -> list["Outcome"]:
    from vlnlab.analysis.runs import Outcome, Run

    paths = _paths(args, args.agents)
    runs = {path: Run(path, args.overrides) for path in paths if path.is_dir()}
    if args.dataset and args.annotations and args.connectivity:
        split = common.split_of(args)
    elif runs:
        split = next(iter(runs.values())).split(args.split)
    else:
        raise InputError(f"{paths[0]}: not a run folder. For a file, give --dataset, --annotations and --connectivity.")
    outcomes = [runs[p].outcome(args.split, split) if p in runs else Outcome.of_file(p, split, partial) for p in paths]
    if "out" in args:
        common.keep_inputs(args.out, args.annotations, *(outcome.file for outcome in outcomes))
    names = getattr(args, "labels", None) or [outcome.name for outcome in outcomes]
    if len(names) != len(paths):
        raise InputError(f"There are {len(paths)} agents, but {len(names)} --labels.")
    names = names if len(set(names)) == len(names) else [f"{n + 1}: {path}" for n, path in enumerate(paths)]
    return [replace(outcome, name=name) for outcome, name in zip(outcomes, names)]


def _print(args: Namespace, reports: list["Report"]) -> None:
    from vlnlab.analysis.formats import FORMATS

    if args.format in ("csv", "json") and len(reports) > 1:
        lines = [replace(line, label=f"{each.title}: {line.label}") for each in reports for line in each.lines]
        reports = [replace(reports[0], lines=lines)]
    print("\n".join(map(FORMATS[args.format], reports)), end="")


def _tables(args: Namespace, files: list[Path]) -> dict[Path, list["Arm"]]:
    from vlnlab.settings.table import arms_of, load_table

    usable = [file for file in files if args.scale in load_table(file).offered_scales()] or files
    for file in (file for file in files if file not in usable):
        log.info("%s: left out, as it has no row at scale %s", file, args.scale)
    if not args.seeds:
        raise InputError("--seeds is empty. Give a list such as 0,1,2.")
    return {file: arms_of(file, args.scale, args.seeds, args.rows, args.overrides) for file in usable}


def _reports(args: Namespace, tables: dict[Path, list["Arm"]]) -> dict[Path, "Report"]:
    from vlnlab.analysis.report import report_table
    from vlnlab.settings.table import load_table

    return {file: report_table(load_table(file), arms, args.runs, args.scale, args.by) for file, arms in tables.items()}


def ablate(args: Namespace) -> None:
    from vlnlab.analysis.formats import FORMATS
    from vlnlab.core.files import write_text
    from vlnlab.studies.ablate import ablate, describe, jobs_of

    tables = _tables(args, _paths(args, args.inputs))
    arms = [arm for arms in tables.values() for arm in arms]
    if args.dry_run:
        print("\n".join(describe(jobs_of(arms, args.runs, args.shard))))
        return
    with redirect_stdout(sys.stderr):
        ablate(arms, args.runs, args.shard)
    if left := sum(job.status != "finished" for _, job in jobs_of(arms, args.runs)):
        log.info("%d runs are left to other shards; the last to finish writes the tables", left)
        return
    reports = _reports(args, tables)
    for file, made in reports.items():
        for ending in ("md", "tex", "csv"):
            name = f"{file.resolve().parent.name}-{file.stem}-{args.scale}.{ending}"
            write_text(args.runs / "tables" / name, FORMATS[ending](made))
    log.info("the tables are also in %s", args.runs / "tables")
    _print(args, list(reports.values()))


def report(args: Namespace) -> None:
    from vlnlab.analysis.report import report_runs
    from vlnlab.analysis.runs import Run

    paths = _paths(args, args.inputs)
    if any(path.is_dir() for path in paths):
        _print(args, [report_runs([Run(path, args.overrides) for path in paths], args.split, by=args.by or "none")])
    else:
        _print(args, list(_reports(args, _tables(args, paths)).values()))


def compare(args: Namespace) -> None:
    from vlnlab.analysis.report import Entry, report

    entries = [Entry(outcome.name, [outcome]) for outcome in _outcomes(args, partial=False)]
    _print(args, [report(entries, entries[0].outcomes[0].split.file.name, by=args.by or "none")])


def sweep(args: Namespace) -> None:
    from vlnlab.studies.sweep import sweep_locally, sweep_with_wandb

    with redirect_stdout(sys.stderr):
        made = (sweep_with_wandb if args.wandb else sweep_locally)(args.file, args.overrides, args.count)
    if made is not None:
        _print(args, [made])


def trial(args: Namespace) -> None:
    from vlnlab.studies.sweep import run_trial

    if metrics := run_trial(args.overrides):
        print(common.score_table(metrics))


def plot(args: Namespace) -> None:
    from vlnlab.analysis.figures import save_figure
    from vlnlab.analysis.trajectories import draw_episode

    save_figure(draw_episode(_outcomes(args, partial=True), args.episode, args.whole), args.out)
    log.info("wrote %s", args.out)


def view(args: Namespace) -> None:
    from vlnlab.analysis.page import page
    from vlnlab.core.files import write_text

    write_text(args.out, page(_outcomes(args, partial=True)[0]))
    log.info("wrote %s", args.out)


def imagine(args: Namespace) -> None:
    from vlnlab.analysis.figures import save_figure
    from vlnlab.analysis.future import imagine
    from vlnlab.analysis.runs import Run

    imagined = imagine(Run(args.run, args.overrides), args.split, args.episodes, args.decoder, args.device)
    save_figure(imagined.figure(args.examples), args.out)
    common.show(imagined.distances(), args.json)
