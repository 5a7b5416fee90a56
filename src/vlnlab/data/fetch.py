"""Downloads what the benchmarks' own GitHub repositories host."""

import hashlib
import http.client
import json
import re
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from vlnlab.core.errors import InputError, look_up
from vlnlab.core.files import replacing
from vlnlab.data.registry import BENCHMARKS

TERMS = (
    "These files derive from Matterport3D and fall under its Terms of Use:\n"
    "http://dovahkiin.stanford.edu/matterport/public/MP_TOS.pdf"
)
CAPTIONS = "NavGPT's observations_list, linked from https://github.com/GengzeZhou/NavGPT, as captions/"


@dataclass(frozen=True)
class Hosted:
    repository: str
    commit: str
    members: str  # a pattern for paths in the repository; its group is the path under `folder`
    folder: str
    checksum: str  # of the members, as GitHub does not promise that an archive's own bytes stay the same


_REVERIE = ("YuankaiQi/REVERIE", "0fe0955705c4c998729c33f59b1a4e965ab86e27")
HOSTED = {
    "graphs": Hosted(
        "peteanderson80/Matterport3DSimulator",
        "589d091b111333f9e9f9d6cfd021b2eb68435925",
        r"connectivity/(\w+_connectivity\.json|scans\.txt)",
        "connectivity",
        "a288b81c7bed8a16fa705ad17cfbb66acf29df02881f0aae5c237c758f372986",
    ),
    "reverie": Hosted(
        *_REVERIE,
        r"tasks/REVERIE/data/(REVERIE_\w+\.json|BBox/\w+\.json)",
        "REVERIE",
        "a8fc0ee0a2b25822b7efe4398673a0ed9a3002da11b846dd71b9bf148c868b0d",
    ),
    "reverie-v2": Hosted(
        *_REVERIE,
        r"tasks/REVERIE/data_v2/(REVERIE_\w+\.json)",
        "REVERIE/v2",
        "0451daef9b25f55bfcfa3fca73f45978e59745c93d8046239cf517df43ee769e",
    ),
}


def instructions(name: str) -> str:
    """For data that is hosted elsewhere."""
    sources = {key: f"{kind.source}. Save each split as {kind.patterns[0]}" for key, kind in BENCHMARKS.items()}
    return f"{name} is not downloaded for you. Get it: " + look_up(
        sources | {"captions": CAPTIONS} | dict.fromkeys(HOSTED, ""), name, "data"
    )


def checksum(members: dict[str, bytes]) -> str:
    parts = (name.encode() + hashlib.sha256(members[name]).digest() for name in sorted(members))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def fetch(name: str, root: Path, mirror: str | None = None) -> int:
    """Returns the number of new files. Nothing is written unless all is as pinned, and nothing is replaced."""
    hosted = HOSTED[name]
    url = f"{(mirror or 'https://github.com').rstrip('/')}/{hosted.repository}/archive/{hosted.commit}.tar.gz"
    members = _download(url, hosted.members)
    if checksum(members) != hosted.checksum:
        raise InputError(f"{url}: its files do not have the pinned checksum, so none was kept. Try again.")
    files = _merge_boxes({re.sub(hosted.members, r"\1", path): content for path, content in members.items()})
    targets = {root / hosted.folder / path: content for path, content in files.items()}
    for path, content in targets.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path}: exists and differs from the official file. Move it, or choose another --root.")
    new = [path for path in targets if not path.exists()]
    for path in new:
        with replacing(path) as scratch:
            scratch.write_bytes(targets[path])
    return len(new)


def _download(url: str, pattern: str) -> dict[str, bytes]:
    members = {}
    try:
        with urlopen(url, timeout=60) as response, tarfile.open(fileobj=response, mode="r|gz") as archive:
            for member in tqdm(archive, desc="downloading", unit="file", delay=1):
                path = member.name.partition("/")[2]
                if member.isfile() and re.fullmatch(pattern, path) and (file := archive.extractfile(member)):
                    members[path] = file.read()
    except (OSError, ValueError, EOFError, zlib.error, tarfile.TarError, http.client.HTTPException) as error:
        raise InputError(f"{url}: could not be downloaded ({error}). Check the connection and try again.") from None
    return members


def _merge_boxes(files: dict[str, bytes]) -> dict[str, bytes]:
    """REVERIE's file for each viewpoint becomes the one BBoxes.json that other projects use."""
    raw = sorted(path for path in files if path.startswith("BBox/"))
    merged = {Path(path).stem: objects for path in raw for objects in json.loads(files.pop(path)).values()}
    return files | ({"BBoxes.json": json.dumps(merged).encode()} if merged else {})
