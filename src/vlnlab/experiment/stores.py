"""Opens a recipe's stores, and builds those that are missing into the cache."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from vlnlab.core.errors import InputError
from vlnlab.core.files import build_once, digest
from vlnlab.data.boxes import box_files
from vlnlab.experiment.locate import Locator
from vlnlab.extract import captions
from vlnlab.settings.recipe import Features, Source
from vlnlab.store.convert import import_features
from vlnlab.store.joined import JoinedStore
from vlnlab.store.lmdb import UNKNOWN_ENCODER, Store, is_store

log = logging.getLogger(__name__)

FROM_TEXT = "text"
Builder = Callable[[Path], Store]


def open_store(where: Locator, kind: str, sources: Iterable[Source] = ()) -> Store:
    """`kind` is views, tokens or objects. The stores of those `sources` that have their own are joined to it."""
    main: Features = getattr(where.data, kind)
    own = dict.fromkeys(where.own(source, kind).resolve() for source in sources if source.root)
    parts = [_open(where, kind, features) for features in [main, *(Features(str(p)) for p in own if p.exists())]]
    return JoinedStore(parts) if len(parts) > 1 else parts[0]


def _open(where: Locator, kind: str, features: Features) -> Store:
    if features.path is None:
        raise InputError(f"This recipe reads a store of {kind}. Name it with data.{kind}.path=STORE.")
    if features.path == FROM_TEXT:
        name, build = _from_text(where, kind, features.encoder or captions.SENTENCE_ENCODER)
    elif is_store(source := where.under_root(features.path)):
        return Store(source, kind)
    elif (file := source / "data.mdb" if source.is_dir() else source).is_file():
        # Feature files are too large to hash at each start.
        status, encoder = file.stat(), features.encoder or UNKNOWN_ENCODER
        name = digest(str(source.resolve()), status.st_size, status.st_mtime_ns, features.width, encoder)
        build = partial(import_features, source, kind=kind, width=features.width, encoder=encoder)
    else:
        raise InputError(
            f"{source}: no such file or store. Set data.{kind}.path to yours"
            + (f", or get this one: {features.obtain}." if features.obtain else ".")
        )
    path = where.cache / f"{kind}-{name}"
    if not path.exists():
        log.info("building %s, once", path)
        build_once(path, path, lambda: build(path))
    return Store(path, kind)


def _from_text(where: Locator, kind: str, encoder: str) -> tuple[str, Builder]:
    folder = where.under_root(where.data.captions)
    if kind == "views":
        build = partial(captions.build_caption_views, folder, encoder=encoder)
        return digest(encoder, *captions.caption_files(folder)), build
    boxes = where.reverie_boxes()
    if kind == "objects":
        return digest(encoder, *box_files(boxes)), partial(captions.build_name_objects, boxes, encoder=encoder)
    return digest(*captions.caption_files(folder), *box_files(boxes)), partial(
        captions.build_word_tokens, folder, boxes
    )
