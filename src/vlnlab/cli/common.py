"""Arguments and output that several verbs share."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlnlab.core.errors import InputError

if TYPE_CHECKING:
    from vlnlab.data.split import Split

_DATASETS = "r2r, r4r, rxr, cvdn, reverie or soon"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def numbers(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise ArgumentTypeError(f"'{text}' is not a list of whole numbers, such as 0,1,2")
    return [int(word) for word in words]


def _shard(text: str) -> tuple[int, int]:
    index, _, total = text.partition("/")
    if not (index.isdecimal() and total.isdecimal() and int(index) < int(total)):
        raise ArgumentTypeError(f"'{text}' is not I/N with I from 0 to N - 1, such as 0/4")
    return int(index), int(total)


def verb(group: Any, name: str, function: Callable[[Namespace], None], summary: str) -> ArgumentParser:
    parser: ArgumentParser = group.add_parser(name, help=summary, description=summary)
    parser.set_defaults(verb=function)
    return parser


def group(verbs: Any, name: str, summary: str) -> Any:
    return verbs.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value")


def add_recipe(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", help="a name from `vlnlab recipes`, or a YAML file")
    add_overrides(parser)


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help="YAML; key=value overrides it")
    add_overrides(parser)


def add_shard(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--shard", type=_shard, default=(0, 1), metavar="I/N", help=f"every Nth {what}, from the Ith")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="default: a GPU if there is one")


def add_split(parser: ArgumentParser, dataset_required: bool = True, required: bool = True) -> None:
    parser.add_argument("--dataset", required=dataset_required and required, metavar="NAME", help=_DATASETS)
    parser.add_argument("--annotations", type=Path, required=required, metavar="FILE")
    parser.add_argument("--connectivity", type=Path, required=required, metavar="DIR")
    parser.add_argument("--boxes", type=Path, metavar="FILE", help="REVERIE's; default: beside the annotations")


def split_of(args: Namespace, labels: bool = True) -> "Split":
    from vlnlab.data.registry import benchmark
    from vlnlab.data.split import load_split

    return load_split(benchmark(args.dataset), args.annotations, args.connectivity, args.boxes, labels)


def keep_inputs(out: Path, *inputs: Path | None) -> None:
    if any(given and out.exists() and given.exists() and out.samefile(given) for given in inputs):
        raise InputError(f"{out}: is one of this command's inputs. Choose another --out.")


def score_table(rows: dict[str, dict[str, float]]) -> str:
    names = list(next(iter(rows.values())))
    cells = [["", *names]]
    cells += [[label, *(f"{row[n]:.{0 if n == 'episodes' else 2}f}" for n in names)] for label, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.rjust(width) for cell, width in zip(line, widths)) for line in cells)


def show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    import yaml

    rounded = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(yaml.safe_dump(rounded, sort_keys=False, default_flow_style=None, width=120, allow_unicode=True), end="")
