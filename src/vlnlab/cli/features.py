"""Verbs that make and check stores."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlnlab.cli import common
from vlnlab.cli.common import positive, verb

if TYPE_CHECKING:
    from vlnlab.store.lmdb import Store

log = logging.getLogger(__name__)


def add(verbs: Any) -> None:
    features = common.group(verbs, "features", "feature stores, from images or from the authors' files")
    cut = verb(features, "views", views, "cut each viewpoint's 36 views from its skybox")
    encode = verb(features, "extract", extract, "compute view features, patch tokens and object features; resumes")
    for parser in (cut, encode):
        parser.add_argument("root", type=Path, help="a folder for each scan, with its skyboxes or ready-cut views")
        parser.add_argument("--connectivity", type=Path, required=True, metavar="DIR")
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        common.add_shard(parser, "scan")
        common.add_device(parser)
    encode.add_argument("--workers", type=positive, metavar="N", help="processes that decode and cut images")
    common.add_settings(encode)

    parser = verb(features, "import", import_features, "convert one of the authors' HDF5, TSV or LMDB files")
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="STORE")
    parser.add_argument("--width", type=positive, metavar="N", help="columns beyond it are class logits")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--objects", dest="kind", action="store_const", const="objects", help="the file holds objects")
    kinds.add_argument("--tokens", dest="kind", action="store_const", const="tokens", help="it is dvae_probs.hdf5")
    parser.add_argument("--frequencies", type=Path, metavar="FILE", help="visual_token_count.npy, with --tokens")
    parser.add_argument("--half", action="store_true", help="round to half precision, for half the size")
    parser.add_argument("--encoder", default="unknown", metavar="NAME", help="the model that made the features")

    parser = verb(features, "inspect", inspect, "describe a store, and read all of it to verify it")
    parser.add_argument("store", type=Path)
    parser.add_argument("--json", action="store_true")


def _announce(store: "Store") -> None:
    shapes = ", ".join(f"{name} {field['shape']}" for name, field in store.description.fields.items())
    log.info("wrote %s: %d viewpoints, each with %s", store.path, store.description.viewpoints, shapes)


def views(args: Namespace) -> None:
    from vlnlab.extract.pipeline import write_views

    written = write_views(args.root, args.connectivity, args.out, args.shard, args.device)
    log.info("wrote the views of %d viewpoints to %s", written, args.out)


def extract(args: Namespace) -> None:
    from vlnlab.extract.pipeline import extract
    from vlnlab.settings.extract import ExtractSettings
    from vlnlab.settings.load import load_settings

    settings = load_settings(ExtractSettings, args.settings, args.overrides)
    for store in extract(
        args.root, args.connectivity, args.out, settings, args.shard, args.device, args.workers
    ).values():
        _announce(store)


def import_features(args: Namespace) -> None:
    from vlnlab.store.convert import import_features

    kind = args.kind or "views"
    _announce(import_features(args.file, args.out, kind, args.width, args.encoder, args.half, args.frequencies))


def inspect(args: Namespace) -> None:
    from vlnlab.store.inspect import inspect_store

    found = inspect_store(args.store)
    if not args.json:
        made = found["preprocessing"]
        made |= {name: f"{len(value)} values" for name, value in made.items() if isinstance(value, list)}
    common.show(found, args.json)
