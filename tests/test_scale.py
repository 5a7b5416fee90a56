"""Large annotation files, which are read in chunks and cached, and tables that stay on disk."""

import json

import pytest
import tiny
import torch
from formats import read
from test_devices import assert_same, tensors_of
from torch.utils.data import DataLoader

from vlnlab.bench import copies
from vlnlab.core.files import write_records
from vlnlab.data.benchmark import Benchmark
from vlnlab.experiment import source
from vlnlab.store import table
from vlnlab.training.data import _unchanged


@pytest.fixture
def enlarge(monkeypatch, tmp_path):
    """From its call on, every file counts as large."""

    def enlarge():
        monkeypatch.setenv("VLNLAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(source, "LARGE_BYTES", 0)
        monkeypatch.setattr(source, "CHUNK", 7)
        monkeypatch.setattr(table, "RESIDENT_BYTES", 0)
        monkeypatch.setattr(table, "RESIDENT_OBJECT_BYTES", 0)

    return enlarge


def batches(root, recipe, stage, *overrides):
    made = tiny.stage(root, recipe, stage, *overrides).data.batches()
    return [tensor for step in range(6) for tensor in tensors_of(made[step])]


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
@pytest.mark.parametrize("recipe", ["hamt-r2r", "duet-reverie", "duet-soon"])
def test_chunks_the_cache_and_streaming_change_no_batch(houses, enlarge, recipe, stage):
    expected = batches(houses, recipe, stage)
    enlarge()
    for _ in ("built", "cached"):
        assert_same(batches(houses, recipe, stage), expected)


def test_a_second_start_does_not_parse_the_training_file(houses, enlarge, monkeypatch):
    enlarge()
    batches(houses, "hamt-r2r", "finetune")
    parsed, parse = [], Benchmark.read
    monkeypatch.setattr(Benchmark, "read", lambda self, path: parsed.append(path.name) or parse(self, path))
    batches(houses, "hamt-r2r", "finetune")
    assert parsed and "R2R_train.json" not in parsed


@pytest.mark.parametrize(
    "change",
    ["model.text.max_tokens=5", "data.train.main.episodes=9", "data.holdout_scans=1", "data.train.main.scans=1", None],
)
def test_the_cache_is_never_stale(own_houses, enlarge, monkeypatch, change):
    enlarge()
    before = batches(own_houses, "hamt-r2r", "finetune")
    if change is None:
        write_records(file := own_houses / "R2R/R2R_train.json", read(file)[::-1])
    changed = ["hamt-r2r", "finetune", *filter(None, [change])]
    after = batches(own_houses, *changed)
    assert not all(map(torch.equal, before, after))
    monkeypatch.undo()
    assert_same(after, batches(own_houses, *changed))


def test_an_id_repeated_in_another_chunk_is_refused(own_houses, enlarge):
    enlarge()
    rows = read(file := own_houses / "R2R/R2R_train.json")
    write_records(file, rows + rows[:1])
    with pytest.raises(source.InputError, match="occurs 2 times"):
        batches(own_houses, "hamt-r2r", "finetune")


def test_a_spawned_worker_reads_mapped_episodes(houses, enlarge):
    enlarge()
    made = tiny.stage(houses, "hamt-r2r", "finetune").data.batches()
    [batch] = DataLoader(made, None, sampler=[3], num_workers=1, collate_fn=_unchanged, multiprocessing_context="spawn")
    assert_same(tensors_of(batch), tensors_of(made[3]))


def test_bench_trains_on_copies(cli, houses, enlarge, monkeypatch, tmp_path):
    enlarge()
    monkeypatch.setattr(copies, "EPISODES_A_BUILDING", 10)
    options = ["--data", houses, "--size", "small", "--buildings", 9, "--width", 8, "--steps", 1, "--json"]
    result = json.loads(cli("bench", "finetune-duet", *options, "model.text.tokenizer=words").out)
    assert result["first_step_seconds"] > 0 and len(list(tmp_path.glob("cache/copies-*/connectivity/*"))) == 9
