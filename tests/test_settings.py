from pathlib import Path

import pytest

from vlnlab.core.errors import InputError
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Record
from vlnlab.data.tokenize import TextCodec
from vlnlab.settings.load import load_recipe, stage_model
from vlnlab.settings.model import TextSettings


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("finetune.stepz=3", "Did you mean 'finetune.steps'"),
        ("root=x", "Did you mean 'data.root'"),
        ("pretrain.model.text.max_token=3", "max_tokens"),
        ("data.train.main.wieght=3", "Did you mean 'data.train.main.weight'"),
        ("semantics.mode=blocks", "Did you mean 'block'"),
        ("semantics.selection.mtm=statik", "Did you mean 'static'"),
        ("finetune.steps=many", "bad value for 'finetune.steps'"),
        ("finetune.batch_size=0", "must lie from 1"),
        ("data=3", "bad value"),
        ("seed", "key=value"),
    ],
)
def test_a_mistake_names_its_remedy(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("smoke", [override])


def test_text_values_stay_text():
    recipe = load_recipe(
        "smoke", ["out=010", "data.root=no", "wandb.name=a ${b} c", "init=None", "finetune.learning_rate=1e-4"]
    )
    assert (recipe.out, recipe.data.root, recipe.wandb.name, recipe.init) == ("010", "no", "a ${b} c", None)
    assert recipe.finetune.learning_rate == 1e-4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_extends_others(tmp_path, encoding):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/first.yaml").write_text("extends: smoke\nseed: 4\nper_backbone: {duet: {model: {width: 48}}}\n")
    (tmp_path / "mine.yaml").write_bytes(
        "extends: base/first.yaml\r\nfinetune: {learning_rate: 3e-4}\r\n".encode(encoding)
    )
    recipe = load_recipe(str(tmp_path / "mine.yaml"))
    assert (recipe.seed, recipe.finetune.learning_rate, recipe.model.width, Path(recipe.out)) == (
        4,
        3e-4,
        32,
        Path("runs/mine"),
    )
    assert load_recipe(str(tmp_path / "mine.yaml"), ["backbone=duet"]).model.width == 48


def test_another_feature_file_does_not_inherit_the_recipes_encoder():
    def encoder(*overrides):
        return load_recipe("sig-hamt-r2r", overrides).data.views.encoder

    assert (encoder(), encoder("data.views.path=mine.hdf5")) == ("openai/clip-vit-base-patch16", None)
    assert encoder("data.views.encoder=dino", "data.views.path=mine.hdf5") == "dino"


def test_a_loop_of_files_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: a.yaml")
    with pytest.raises(InputError, match="extends itself"):
        load_recipe(str(tmp_path / "a.yaml"))


def test_the_published_settings_of_vln_sig():
    recipe = load_recipe("sig-hamt-r2r")
    assert recipe.pretrain.tasks == {
        "mlm": 5,
        "mtm": 3,
        "mrm": 2,
        "itm": 2,
        "sap": 1,
        "sar": 1,
        "sprel": 1,
        "mpm": 1,
        "apig": 1,
    }
    assert (recipe.pretrain.steps, recipe.finetune.steps, recipe.finetune.batch_size) == (480000, 300000, 6)
    models = [stage_model(recipe, stage) for stage in ("pretrain", "finetune")]
    assert [(m.text.max_tokens, m.freeze_text, m.feature_dropout) for m in models] == [(100, False, 0), (60, True, 0.4)]


@pytest.mark.parametrize(
    ("keep", "special", "expected"),
    [
        ("first", True, [101, 1, 2, 102]),
        ("last", True, [101, 4, 5, 102]),
        ("first", False, [101, 1, 2, 3]),
        ("last", False, [3, 4, 5, 102]),
    ],
)
def test_cutting_a_long_instruction(keep, special, expected):
    codec = TextCodec(TextSettings(max_tokens=4, keep=keep, keep_special_tokens=special))
    assert codec.encode([Record("e", "s", ["v"], 0, [], [101, 1, 2, 3, 4, 5, 102])], Path()).tolist() == [expected]


def test_another_tokenizers_ids_are_not_used():
    record = Record("e", "s", ["v"], 0, ["Go left", "stop"], [101, 7, 102])
    codec = TextCodec.of_words(TextSettings(tokenizer="words"), record.text)
    [ids] = codec.encode([record], Path()).tolist()
    assert codec.tokenizer.decode(ids, skip_special_tokens=False) == "[CLS] go left [SEP] stop [SEP]"


def test_own_words_do_not_depend_on_how_an_accent_or_a_space_is_saved():
    codec = TextCodec.of_words(TextSettings(tokenizer="words"), ["the Cafe\u0301"])
    records = [Record("e", "s", ["v"], 0, [text]) for text in ("the caf\u00e9", " The\u00a0cafe\u0301 ")]
    assert codec.encode(records, Path()).tolist() == [[1, 5, 4, 2]] * 2


def test_another_datasets_key_is_just_an_extra_key():
    row = {"path_id": 1, "scan": "s", "path": ["v"], "heading": 0, "instructions": ["Go."]}
    assert list(Benchmark().parse(row | {"instruction_id": 7})) == list(Benchmark().parse(row))
