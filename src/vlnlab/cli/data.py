"""Verbs on annotations and graphs."""

import logging
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from vlnlab.cli import common
from vlnlab.cli.common import verb
from vlnlab.core.errors import InputError

log = logging.getLogger(__name__)


def add(verbs: Any) -> None:
    data = common.group(verbs, "data", "annotations and graphs")
    common.add_recipe(verb(data, "check", check, "list what a recipe needs, what is missing and where to get it"))

    parser = verb(data, "fetch", fetch, "download what the official repositories host; explain the rest")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="graphs, reverie, reverie-v2, or a dataset; default: graphs reverie"
    )
    parser.add_argument("--root", type=Path, default=Path("data"), metavar="DIR", help="default: data")
    parser.add_argument("--accept-terms", action="store_true", help="accept the Matterport3D Terms of Use")
    parser.add_argument("--mirror", metavar="URL", help="in place of https://github.com")

    parser = verb(data, "derive-r4r", derive_r4r, "make an R4R split from an R2R one")
    parser.add_argument("file", type=Path)
    parser.add_argument("--connectivity", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")

    parser = verb(data, "label-soon", label_soon, "name the detected object that each SOON episode is after")
    parser.add_argument("file", type=Path)
    parser.add_argument("--objects", type=Path, required=True, metavar="STORE", help="from `features extract`")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")


def check(args: Namespace) -> None:
    from vlnlab.experiment.needs import list_needs
    from vlnlab.settings.load import load_recipe

    needs = list_needs(load_recipe(args.recipe, args.overrides))
    for need in needs:
        print(f"{need.status:8}{need.what}: {need.place}" + (f"\n{'':8}get it: {need.obtain}" if need.missing else ""))
    if missing := sum(need.missing for need in needs):
        raise InputError(f"{missing} of the {len(needs)} things that {args.recipe} needs are missing.")


def fetch(args: Namespace) -> None:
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

    common.keep_inputs(args.out, args.file)
    rows = derive_r4r(args.file, args.connectivity)
    write_json(args.out, rows)
    log.info("wrote %d paths and %d instructions to %s", len(rows), sum(len(r["instructions"]) for r in rows), args.out)


def label_soon(args: Namespace) -> None:
    from vlnlab.core.files import write_records
    from vlnlab.data.soon_labels import label_soon
    from vlnlab.store.lmdb import Store

    common.keep_inputs(args.out, args.file)
    write_records(args.out, label_soon(args.file, Store(args.objects, "objects")))
