"""A large dataset made of copies of a real one, so that a step on either is the same work."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from vlnlab.core.files import write_records
from vlnlab.data.records import Row
from vlnlab.data.split import Split
from vlnlab.store.lmdb import building
from vlnlab.world.graph import graph_file

EPISODES_A_BUILDING = 5_000
TRAIN_FILE = "train.jsonl"


def write_copies(folder: Path, split: Split, connectivity: Path, buildings: int) -> None:
    """Graphs and annotations. The first copy of each scan keeps its name, so `split` can be evaluated there too."""
    scans = list(split.atlas.nodes)
    originals = {scan: scan for scan in scans}
    originals |= {f"copy{n}": scans[n % len(scans)] for n in range(len(scans), buildings)}

    def rows() -> Iterator[Row]:
        for name, scan in originals.items():
            records = [record for record in split.records if record.scan == scan]
            # Each scan keeps its share of the episodes.
            for number in range(EPISODES_A_BUILDING * len(scans) * len(records) // len(split.records)):
                record = records[number % len(records)]
                walk = {"scan": name, "path": record.path, "heading": record.heading}
                yield {"instr_id": f"{name}_{number}", "instruction": " ".join(record.text), **walk}

    with building(folder) as scratch:
        (scratch / "connectivity").mkdir()
        for name, scan in originals.items():
            shutil.copy(graph_file(connectivity, scan), graph_file(scratch / "connectivity", name))
        write_records(scratch / TRAIN_FILE, rows())
