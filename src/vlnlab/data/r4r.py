"""R4R: pairs of R2R paths joined end to start (Jain et al., 2019)."""

from collections import defaultdict
from pathlib import Path

import torch

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id, read_records
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Row
from vlnlab.data.split import load_split
from vlnlab.world.dtw import SUCCESS_METRES


class R4R(Benchmark):
    name = "r4r"
    patterns = ("R4R/R4R_{split}.json", "R4R/annotations/R4R_{split}_enc.json", "R4R/annotations/R4R_{split}.json")
    source = "derive it: vlnlab data derive-r4r R2R_FILE --connectivity DIR --out R4R_FILE"


def derive_r4r(r2r_file: Path, connectivity: Path) -> list[Row]:
    """Every ordered pair of a scan's paths in which the first ends within 3 m of the second's start."""
    split = load_split(Benchmark(), r2r_file, connectivity)
    if not split.labelled:
        raise InputError(f"{r2r_file}: its paths hold only their start, so none can be joined. Use another split.")
    atlas, by_scan = split.atlas, defaultdict(list)
    for row in read_records(r2r_file):
        by_scan[as_id(row["scan"])].append(row)

    joined: list[Row] = []
    for scan, rows in by_scan.items():
        starts, ends = (torch.tensor([atlas.nodes[scan][as_id(r["path"][i])] for r in rows]) for i in (0, -1))
        gaps = atlas.distance(ends[:, None], starts)
        firsts, seconds = (gaps <= SUCCESS_METRES).nonzero(as_tuple=True)
        bridges = atlas.shortest_paths(ends[firsts], starts[seconds]).tolist()
        directs = atlas.shortest_paths(starts[firsts], ends[seconds]).tolist()
        lengths = atlas.distance(starts[firsts], ends[seconds]).tolist()
        for i, j, bridge, direct, length in zip(firsts.tolist(), seconds.tolist(), bridges, directs, lengths):
            first, second = rows[i], rows[j]
            between = [atlas.viewpoints[node] for node in bridge if node >= 0]
            joined.append(
                {
                    "scan": scan,
                    "path_id": len(joined),
                    "first_path_id": first["path_id"],
                    "second_path_id": second["path_id"],
                    "heading": first["heading"],
                    "path": first["path"][:-1] + between + second["path"][1:],
                    "distance": first["distance"] + float(gaps[i, j]) + second["distance"],
                    "shortest_path": [atlas.viewpoints[node] for node in direct if node >= 0],
                    "shortest_path_distance": length,
                    "instructions": [a + b for a in first["instructions"] for b in second["instructions"]],
                }
            )
    return joined
