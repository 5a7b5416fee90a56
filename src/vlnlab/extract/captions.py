"""Stores made of text: stand-ins for Matterport's imagery, from view captions and REVERIE's boxes."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.core.files import read_mapping, reading
from vlnlab.core.geometry import COLUMNS, VIEWS, patch_centres
from vlnlab.core.hub import pretrained
from vlnlab.data.boxes import Sighting, read_boxes
from vlnlab.extract.boxes import describe_objects
from vlnlab.store.lmdb import Arrays, Description, Store, write_store
from vlnlab.store.patches import PatchTokens

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PATCH_SIDE = 14
VOCABULARY = 1024
_ROWS = ("down", "middle", "top")
_HEADINGS = 8
_OTHER = 0  # the token of a view that has no word in the vocabulary
_FILLER = re.compile("a|an|and|are|at|by|for|from|has|in|into|is|it|its|next|of|on|that|the|there|this|to|with")


def caption_files(folder: Path) -> list[Path]:
    files = sorted(folder.glob("*.json"))
    if not files:
        raise InputError(
            f"{folder}: holds no caption files. Put NavGPT's observations_list there, one {{scan}}.json a scan."
        )
    return files


def read_captions(folder: Path) -> dict[str, list[str]]:
    """36 captions by `{scan}_{viewpoint}`. Each view takes the caption of the nearest heading."""
    nearest = [round(column * _HEADINGS / COLUMNS) % _HEADINGS for column in range(COLUMNS)]
    captions = {}
    for file in caption_files(folder):
        for viewpoint, headings in read_mapping(file).items():
            with reading(file, f"viewpoint '{viewpoint}'"):
                lines = [dict(re.findall(r"^(\w+): *(.*?)\s*$", text, re.MULTILINE)) for text in headings]
                captions[f"{file.stem}_{viewpoint}"] = [lines[i][row] for row in _ROWS for i in nearest]
    return captions


@torch.inference_mode()
def embed_sentences(sentences: list[str], encoder: str) -> np.ndarray:
    """Unit-length means of the encoder's outputs [n, F], in half precision."""
    device, setting = choose_device(), "the sentence encoder"
    model = pretrained("AutoModel", encoder, setting).to(device, torch.float32)
    encoded = pretrained("AutoTokenizer", encoder, setting)(sentences, truncation=True)["input_ids"]
    lengths = torch.tensor([len(ids) for ids in encoded])
    embedded = torch.empty(len(sentences), model.config.hidden_size)
    # Batches of one length need no padding.
    batches = [rows for n in lengths.unique() for rows in (lengths == n).nonzero()[:, 0].split(256)]
    for rows in tqdm(batches, desc="embedding text", unit="batch", delay=1):
        ids = torch.tensor([encoded[row] for row in rows.tolist()], device=device)
        embedded[rows] = model(ids).last_hidden_state.mean(1).cpu()
    return torch.nn.functional.normalize(embedded).half().numpy()


def build_caption_views(folder: Path, out: Path, encoder: str = SENTENCE_ENCODER) -> Store:
    captions = read_captions(folder)
    row = {text: i for i, text in enumerate(sorted({text for texts in captions.values() for text in texts}))}
    embedded = embed_sentences(list(row), encoder)
    entries = ((key, {"features": embedded[[row[text] for text in texts]]}) for key, texts in captions.items())
    made = {"input": "captions", "pooling": "mean, unit length"}
    return write_store(out, Description("views", f"captions:{encoder}", made), entries)


def build_name_objects(boxes: Path, out: Path, encoder: str = SENTENCE_ENCODER) -> Store:
    """An object's feature is the embedding of its true name."""
    sightings = read_boxes(boxes)
    names = sorted({seen.name for objects in sightings.values() for seen in objects})
    embedded = dict(zip(names, embed_sentences(names, encoder)))
    entries = (
        (key, describe_objects(objects, {"features": np.stack([embedded[seen.name] for seen in objects])}))
        for key, objects in sightings.items()
        if objects
    )
    made = {"input": "true object names", "pooling": "mean, unit length"}
    return write_store(out, Description("objects", f"names:{encoder}", made), entries)


def build_word_tokens(folder: Path, boxes: Path, out: Path) -> Store:
    """A patch's token is the object whose box covers it; elsewhere it is any word of the view's caption."""
    captions, sightings = read_captions(folder), read_boxes(boxes)
    distinct = {text for texts in captions.values() for text in texts}
    words = {text: [w for w in re.findall(r"[a-z]+", text.lower()) if not _FILLER.fullmatch(w)] for text in distinct}
    counts = Counter(word for texts in captions.values() for text in texts for word in words[text])
    counts.update(seen.name for objects in sightings.values() for seen in objects for _ in seen.views)
    vocabulary = ["<other>", *(word for word, _ in counts.most_common(VOCABULARY - 1))]
    token = {word: index for index, word in enumerate(vocabulary)}
    tokens_of = {text: [token[w] for w in words[text] if w in token] or [_OTHER] for text in distinct}

    def entries() -> Iterator[tuple[str, Arrays]]:
        for key, texts in tqdm(captions.items(), desc="patch tokens", unit="viewpoint", delay=1):
            spoken = np.stack([np.bincount(tokens_of[text], minlength=len(token)) for text in texts])
            caption = torch.from_numpy(spoken / spoken.sum(1, keepdims=True)).float()  # [36, V]
            codes = _covering_tokens(sightings.get(key, []), token)  # [36, J]
            covered = (codes >= 0).float()
            mean = caption * (1 - covered.mean(1, keepdim=True))
            mean.scatter_add_(1, codes.clamp(min=0), covered / covered.shape[1])
            # An uncovered patch keeps no mass, so its leftover is exactly the caption's words.
            yield key, PatchTokens(mean, codes.clamp(min=0)[..., None], covered[..., None]).arrays()

    made = {"input": "captions and object boxes", "vocabulary": vocabulary}
    return write_store(out, Description("tokens", "caption words", made), entries())


def _covering_tokens(objects: list[Sighting], token: dict[str, int]) -> Tensor:
    """[36, J]: the token of the smallest box over each patch's centre, or -1."""
    x, y = patch_centres(PATCH_SIDE).numpy().T
    codes = np.full((VIEWS, len(x)), -1)
    drawn = [(box, view, seen.name) for seen in objects for view, box in zip(seen.views, seen.boxes)]
    for (left, top, width, height), view, name in sorted(drawn, key=lambda d: -d[0][2] * d[0][3]):
        inside = (left <= x) & (x < left + width) & (top <= y) & (y < top + height)
        codes[view, inside] = token.get(name, _OTHER)
    return torch.from_numpy(codes)
