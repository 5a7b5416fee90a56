"""Writes the generated houses' routes again in every other benchmark's format, awkward records included."""

import gzip
import json
import math

from vlnlab.core.files import write_json
from vlnlab.data.r4r import derive_r4r
from vlnlab.data.soon_labels import label_soon
from vlnlab.store.lmdb import Store

SPLITS = ("train", "val_seen", "val_unseen", "test")
SOON_SPLITS = dict(zip(SPLITS, ("train", "val_unseen_instrs", "val_unseen_house", "test")))


def read(path):
    return json.loads(path.read_text())


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def write_all_formats(root):
    objects = Store(root / "stores" / "objects")
    for split in SPLITS:
        routes, errands = read(root / f"R2R/R2R_{split}.json"), read(root / f"REVERIE/REVERIE_{split}.json")
        write_lines(root / f"RxR/rxr_{split}_guide.jsonl.gz", [rxr_row(i, row) for i, row in enumerate(routes)])
        write_json(root / f"CVDN/{split}.json", [cvdn_row(i, row, split) for i, row in enumerate(routes)])
        write_json(
            root / f"SOON/{SOON_SPLITS[split]}.json", [soon_row(i, row, objects) for i, row in enumerate(errands)]
        )
        if split != "test":
            there_and_back = routes + [r | {"path_id": -r["path_id"], "path": r["path"][::-1]} for r in routes[:3]]
            write_json(root / "scratch.json", there_and_back)
            write_json(root / f"R4R/R4R_{split}.json", derive_r4r(root / "scratch.json", root / "connectivity")[:6])

    labelled = label_soon(root / "SOON/train.json", objects)
    write_lines(root / "SOON/annotations/bert_enc/train_enc_pseudo_obj_ade30k_label.jsonl", labelled)
    write_json(root / "R2R/annotations/prevalent_aug_train_enc.json", read(root / "R2R/R2R_train.json")[:5])
    generated = [
        {
            "instr_id": f"{row['id']}_0",
            "scan": row["scan"],
            "path": row["path"],
            "pos_vps": row["path"][-1:],
            "instruction": row["instructions"][0],
        }
        for row in read(root / "REVERIE/REVERIE_train.json")
    ]
    write_lines(root / "REVERIE/annotations/pretrain/REVERIE_speaker_aug_enc.jsonl", generated)
    write_lines(root / "HM3D/annotations/ade20k_pseudo3d_depth2_epoch_94_beam0.jsonl", generated)


def rxr_row(index, row):
    ids = {"path_id": row["path_id"]} if len(row["path"]) > 1 else {}
    kept = {key: row[key] for key in ("scan", "path", "heading")}
    language = ("en-US", "en-IN", "hi-IN")[index % 3]
    return ids | kept | {"instruction_id": index, "language": language, "instruction": row["instructions"][0]}


def cvdn_row(index, row, split):
    """Every third dialogue is empty, and the first episode starts at its goal."""
    turns = [] if index % 3 == 0 else ["where to?", row["instructions"][0]]
    path = row["path"][:1] if index == 0 else row["path"]
    labels = {} if split == "test" else {"end_panos": path[-2:], "player_path": path, "planner_path": path}
    return labels | {
        "inst_idx": index,
        "scan": row["scan"],
        "target": "plant",
        "start_pano": {"pano": path[0], "heading": row["heading"], "elevation": 17.5},
        "dialog_history": [{"nav_idx": 0, "role": "oracle", "message": turn} for turn in turns],
    }


def outline(heading, elevation, reach=0.2):
    signs = {
        "center": (0, 0),
        "left_top": (-1, 1),
        "right_top": (1, 1),
        "right_bottom": (1, -1),
        "left_bottom": (-1, -1),
    }
    return {
        name: {"heading": (heading + x * reach) % math.tau, "elevation": elevation + y * reach}
        for name, (x, y) in signs.items()
    }


def soon_row(index, row, objects):
    parts = ["", "", "", "", row["instructions"][0]]
    if "objId" not in row:
        return {"instr_id": index, "scan": row["scan"], "bboxes": [], "instructions": parts, "path": [row["path"]]}
    key = [f"{row['scan']}_{row['path'][-1]}"]
    column = list(objects.read_ragged("ids", key)[0]).index(str(row["objId"]).encode())
    target = outline(*objects.read_ragged("directions", key)[0][column].tolist())
    box = {"scan": row["scan"], "image_id": row["path"][-1], "target": target}
    return {"bboxes": [box], "instructions": [parts], "path": [row["path"], row["path"][1:]]}
