"""What a recipe needs on disk, without opening any of it."""

from dataclasses import dataclass
from pathlib import Path

from vlnlab.data.fetch import CAPTIONS
from vlnlab.data.reverie import Reverie
from vlnlab.experiment.inputs import needed_stores
from vlnlab.experiment.locate import Locator
from vlnlab.experiment.splits import training_sources
from vlnlab.experiment.stores import FROM_TEXT
from vlnlab.settings.recipe import Recipe

_LXMERT = "https://nlp.cs.unc.edu/data/model_LXRT.pth; or set lxmert=null model.text.init=google-bert/bert-base-uncased"
_GENERATED = "`vlnlab autovln generate`, or the data link in the README of https://github.com/cshizhe/HM3DAutoVLN"
_EXTRA = "the data link in the README of the recipe's paper; or leave it out with {0}.weight=0 {0}.pretrain=false"


@dataclass(frozen=True)
class Need:
    what: str
    place: Path
    obtain: str
    status: str

    @property
    def missing(self) -> bool:
        return self.status == "missing"


def list_needs(recipe: Recipe) -> list[Need]:
    where = Locator(recipe.data)
    if recipe.data.houses.train:
        return [Need("generated houses", where.root, "", "present" if where.root.exists() else "to make")]
    wanted = {"graphs": (where.connectivity, "`vlnlab data fetch graphs`")}
    sources = {f"data.train.{name}": source for name, source in training_sources(recipe).items()}
    uses_boxes = False
    for name, source in (sources | where.evaluated()).items():
        kind, file = where.annotations(source)
        obtain = _GENERATED if source.root else _EXTRA.format(name) if source.file else kind.source
        wanted[f"{kind.name} annotations ({name})"] = (file, obtain)
        uses_boxes |= isinstance(kind, Reverie)
    for store in needed_stores(recipe):
        features = getattr(recipe.data, store)
        if features.path != FROM_TEXT:
            obtain = features.obtain or f"set data.{store}.path"
            wanted[store] = (where.under_root(features.path or f"<data.{store}.path>"), obtain)
        if features.path == FROM_TEXT and store != "objects":
            wanted["captions"] = (where.under_root(recipe.data.captions), CAPTIONS)
        uses_boxes |= features.path == FROM_TEXT and store != "views"
    if uses_boxes:
        wanted["object boxes"] = (where.reverie_boxes(), Reverie.source)
    if recipe.init:
        wanted["checkpoint to start from"] = (Path(recipe.init).expanduser(), "`vlnlab checkpoint import`, or a run")
    elif recipe.lxmert:
        wanted["LXMERT"] = (where.under_root(recipe.lxmert), _LXMERT)
    if recipe.data.frequencies:
        wanted["token frequencies"] = (where.under_root(recipe.data.frequencies), "unset data.frequencies")
    return [Need(what, place, how, "present" if place.exists() else "missing") for what, (place, how) in wanted.items()]
