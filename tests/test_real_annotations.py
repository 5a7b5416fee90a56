import json

import pytest
import torch

from vlnlab.agent.evaluate import baseline
from vlnlab.data.registry import benchmark
from vlnlab.data.split import load_split
from vlnlab.data.submission import check_submission, score_file, write_predictions
from vlnlab.data.tokenize import TextCodec
from vlnlab.settings.model import TextSettings

# File: rows, episodes, labelled.
FILES = {
    "R2R/R2R_train.json": (4675, 14039, True),
    "R2R/R2R_val_seen.json": (340, 1021, True),
    "R2R/R2R_val_unseen.json": (783, 2349, True),
    "R2R/R2R_test.json": (1391, 4173, False),
    "R2R/enc/R2R_val_unseen_enc.json": (783, 2349, True),
    "R4R/R4R_val_seen.json": (115, 1035, True),
    "RxR/rxr_sample_guide.jsonl": (3, 3, True),
    "CVDN/val_seen.json": (382, 382, True),
    "CVDN/val_unseen.json": (907, 907, True),
    "CVDN/test_cleaned.json": (1384, 1384, False),
    "CVDN/enc/val_unseen_enc.json": (907, 907, True),
    "CVDN/enc/val_train_seen_enc.json": (100, 100, True),
    "REVERIE/REVERIE_train.json": (4150, 10466, True),
    "REVERIE/REVERIE_val_seen.json": (515, 1423, True),
    "REVERIE/REVERIE_val_unseen.json": (1328, 3521, True),
    "REVERIE/REVERIE_test.json": (2304, 6292, False),
    "REVERIE/v2/REVERIE_val_unseen.json": (1292, 3433, True),
    "SOON/val_unseen_house.json": (333, 3390, True),
    "SOON/val_unseen_instrs.json": (100, 1130, True),
    "SOON/test_v2.json": (1411, 14110, False),
    "SOON/duet/val_train_enc_pseudo_obj_label.jsonl": (1000, 1034, True),
    "SOON/ade30k/val_unseen_instrs_enc_pseudo_obj_ade30k_label.jsonl": (1000, 1130, True),
}


def load(data, file):
    return load_split(
        benchmark(file.split("/")[0].lower()), data / file, data / "connectivity", data / "REVERIE/BBoxes.json"
    )


def test_no_annotation_file_is_left_out(data):
    folders = {file.split("/")[0] for file in FILES}
    found = {str(file.relative_to(data)) for folder in folders for file in (data / folder).rglob("*.json*")}
    assert found == {*FILES, "REVERIE/BBoxes.json"}


@pytest.mark.parametrize("file", FILES)
def test_file_loads_and_the_expert_solves_it(data, tmp_path, file):
    rows, episodes, labelled = FILES[file]
    text, split = (data / file).read_text(), load(data, file)
    assert len(text.splitlines() if file.endswith("l") else json.loads(text)) == rows
    assert (len(split.records), split.labelled) == (episodes, labelled)

    write_predictions(tmp_path / "pred.json", split, baseline(split, "expert" if labelled else "random"))
    assert check_submission(tmp_path / "pred.json", split) == episodes
    assert not labelled or score_file(tmp_path / "pred.json", split)["sr"] == 100


def test_reverie_versions(data):
    files = ("REVERIE/REVERIE_val_unseen.json", "REVERIE/v2/REVERIE_val_unseen.json")
    assert [benchmark("reverie").version(len(load(data, file).records)) for file in files] == ["1", "2"]


def test_soon_flavours_name_the_same_episodes(data):
    raw, encoded = load(data, "SOON/val_unseen_instrs.json"), load(data, list(FILES)[-1])
    assert [(r.id, r.path, r.goals) for r in raw.records] == [(r.id, r.path, r.goals) for r in encoded.records]


@pytest.mark.parametrize(
    ("raw", "encoded"),
    [
        ("R2R/R2R_val_unseen.json", "R2R/enc/R2R_val_unseen_enc.json"),
        ("CVDN/val_unseen.json", "CVDN/enc/val_unseen_enc.json"),
    ],
)
def test_text_gives_the_authors_token_ids(data, raw, encoded):
    codec = TextCodec(TextSettings(max_tokens=2000))
    ours, theirs = (codec.encode(load(data, file).records, data / file) for file in (raw, encoded))
    assert torch.equal(ours, theirs)


def test_derived_r4r_equals_the_published_one(data, cli, tmp_path):
    cli(
        "data",
        "derive-r4r",
        data / "R2R/R2R_val_seen.json",
        "--connectivity",
        data / "connectivity",
        "--out",
        tmp_path / "r4r.json",
    )
    ours, theirs = (
        {(row["first_path_id"], row["second_path_id"]): row | {"path_id": 0} for row in json.loads(file.read_text())}
        for file in (tmp_path / "r4r.json", data / "R4R/R4R_val_seen.json")
    )
    assert ours.keys() == theirs.keys() and len(ours) == 115
    for pair, row in theirs.items():
        lengths = {name: pytest.approx(row[name]) for name in ("distance", "shortest_path_distance")}
        assert ours[pair] == row | lengths
