"""A detector has all its published weights, or is refused."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from vlnlab.autovln.mesh import load_mesh
from vlnlab.autovln.render import Renderer
from vlnlab.core.errors import InputError
from vlnlab.extract.segment import load_segmenter
from vlnlab.settings.autovln import GenerationSettings
from vlnlab.settings.extract import SegmenterSettings


def load(model, **settings):
    return load_segmenter(SegmenterSettings(model=str(model), **settings), torch.device("cpu"))


def test_the_published_detr_loads_without_timm(golden):
    mesh = load_mesh(golden / "house/small_house.glb", GenerationSettings().mesh)
    view, _ = Renderer(mesh, 224).view(np.array([4, 1, 1.5]), 3)  # looking down at the dining chairs
    segmenter = load("facebook/detr-resnet-50", side=320, threshold=0.5)
    assert "chair" in {segmenter.classes[row.argmax()] for row in segmenter(view[None]).probabilities}


def test_a_model_without_its_head_is_refused(networks, tmp_path):
    file = shutil.copytree(networks / "detr", tmp_path / "detr") / "model.safetensors"
    save_file({name: weights for name, weights in load_file(file).items() if "class_labels" not in name}, file)
    with pytest.raises(InputError, match="lacks the weights class_labels"):
        load(file.parent)
