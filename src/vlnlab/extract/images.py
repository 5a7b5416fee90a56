"""A viewpoint's 36 views, from skyboxes or ready-cut images, in folders or zip files."""

import logging
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from os import register_at_fork
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from einops import rearrange
from PIL import Image

from vlnlab.core.errors import InputError
from vlnlab.core.geometry import VIEWS
from vlnlab.extract.skybox import cut_views
from vlnlab.world.graph import graph_file, read_graph, scans_in

log = logging.getLogger(__name__)

_SKYBOXES = "matterport_skybox_images"
VIEW_ARCHIVE = "views.zip"


@dataclass(frozen=True)
class Viewpoint:
    folder: Path  # the scan's images
    name: str
    rotation: np.ndarray  # [3, 3]

    @property
    def scan(self) -> str:
        return self.folder.name

    @property
    def key(self) -> str:
        return f"{self.scan}_{self.name}"

    def views(self, device: torch.device | str = "cpu") -> np.ndarray:
        """[36, H, W, 3] uint8. A strip is preferred to the faces, as it is what MatterSim reads."""
        if f"{self.name}/0" in _files(self.folder):
            return self._stack([f"{self.name}/{view}" for view in range(VIEWS)])
        if (strip := f"{self.name}_skybox_small") in _files(self.folder):
            [image] = self._stack([strip])
            faces = rearrange(image, "h (face w) c -> face h w c", face=6) if image.shape[1] % 6 == 0 else image[None]
        else:
            faces = self._stack([f"{self.name}_skybox{face}_sami" for face in range(6)])
        if faces.shape[1] != faces.shape[2] or len(faces) != 6:
            raise self._error("does not have six square faces")
        if not np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=0.01):
            raise self._error("has no rotation in its pose, which cutting a skybox needs")
        return cut_views(torch.from_numpy(faces).to(device), torch.from_numpy(self.rotation)).cpu().numpy()

    def _stack(self, names: list[str]) -> np.ndarray:
        images = []
        for name in names:
            if (place := _files(self.folder).get(name)) is None:
                raise self._error(f"lacks the image {name}.jpg")
            try:
                raw = place.read_bytes() if isinstance(place, Path) else place[0].read(place[1])
                images.append(np.asarray(Image.open(BytesIO(raw)).convert("RGB")))
            except (OSError, SyntaxError, ValueError, BadZipFile, zlib.error, Image.DecompressionBombError) as error:
                raise self._error(f"has an unreadable image, {name} ({error})") from None
        if len({image.shape for image in images}) > 1:
            raise self._error("has images of different sizes")
        return np.stack(images)

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.folder}: viewpoint '{self.name}' {cause}. Restore it and run the command again.")


@lru_cache(maxsize=4)
def _files(folder: Path) -> dict[str, Path | tuple[ZipFile, str]]:
    """A scan's images, by `{viewpoint}/{view}` or by a skybox file's stem."""
    places: dict[str, Path | tuple[ZipFile, str]] = {}
    for path in filter(Path.exists, (folder / f"{_SKYBOXES}.zip", folder / VIEW_ARCHIVE)):
        try:
            archive = ZipFile(path)
        except BadZipFile as error:
            raise InputError(f"{path}: not readable as a zip file ({error}). Download it again.") from None
        places |= {name: (archive, name) for name in archive.namelist()}
    places |= {path.as_posix(): path for path in folder.glob("*/*")}
    named = re.compile(r"([^/]+/\d+|[^/]+_skybox[^/]+)\.(jpe?g|png)$", re.IGNORECASE)
    return {match[1]: place for name, place in places.items() if (match := named.search(name))}


register_at_fork(after_in_child=_files.cache_clear)  # a zip's read position would be shared


def find_viewpoints(root: Path, connectivity: Path, scans: Sequence[str] = ()) -> dict[str, list[Viewpoint]]:
    """The included viewpoints of the named scans, or of every scan that has a graph and a folder in `root`."""
    _files.cache_clear()
    known = list(scans) or scans_in(connectivity)
    found = [scan for scan in known if (root / scan).is_dir()]
    if len(found) < (len(known) if scans else 1):
        raise InputError(
            f"{root}: has no folder for scan '{min(set(known) - set(found))}'. Expected {{scan}}/{_SKYBOXES}, "
            "its zip file, or {scan}/{viewpoint}/0.jpg to 35.jpg."
        )
    if len(found) < len(known):
        log.info("%s: has images of %d of the %d scans in %s", root, len(found), len(known), connectivity)
    graphs = {scan: read_graph(graph_file(connectivity, scan)) for scan in found}
    for scan, name in ((scan, name) for scan, graph in graphs.items() for name in graph.viewpoints):
        if not re.fullmatch(r"\w[\w.-]*", name):  # it becomes a file's name
            raise InputError(f"{graph_file(connectivity, scan)}: '{name}' is not a viewpoint's name. Repair the file.")
    return {
        scan: [Viewpoint(root / scan, name, rotation) for name, rotation in zip(graph.viewpoints, graph.rotations())]
        for scan, graph in graphs.items()
    }


def as_jpeg(view: np.ndarray, quality: int = 95) -> bytes:
    buffer = BytesIO()
    Image.fromarray(view).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
