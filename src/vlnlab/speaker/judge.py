"""Scores a speaker against people's instructions."""

import random
import re
from statistics import fmean
from typing import Any

from torchmetrics.functional.text import bleu_score

from vlnlab.speaker.scenes import Corpus
from vlnlab.speaker.speakers import Speaker

_SAMPLES = 5
# Matterport3D's kinds of room, each with the words that people use for it.
_ROOMS = (
    *("bath ?room|restroom|washroom|powder room", "bed ?room", "closet", "dining", "entry|foyer|lobby"),
    *("family ?room", "garage", "hall", "library", "laundry|utility|mud ?room", "kitchen", "living ?room", "lounge"),
    *("meeting|conference", "office|study", "porch|terrace|deck|balcony|patio", "game ?room|rec(reation)? ?room"),
    *("stair", "tv room|theat(er|re)", "gym|workout|exercise", "bar\\b", "classroom", "spa\\b|sauna"),
)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def rooms_in(text: str) -> set[str]:
    return {room for room in _ROOMS if re.search(rf"\b({room})", text.lower())}


def names_object(text: str, name: str) -> bool:
    """Whether the name's last word occurs, in the singular or the plural."""
    return bool(re.search(rf"\b{re.escape(_words(name).rpartition(' ')[2].removesuffix('s'))}(e?s)?\b", text.lower()))


def judge(speaker: Speaker, corpus: Corpus, split: str) -> dict[str, Any]:
    """One instruction for each object, from the end of its first path. All its instructions are references."""
    described, scenes = corpus.described(split), corpus.scenes
    targets = [item.targets[0] for item in described]
    said, names = speaker.say(scenes, targets), [scenes.names[key][object_id] for key, object_id in targets]
    rooms = [(rooms_in(text), rooms_in(" ".join(item.instructions))) for text, item in zip(said, described)]
    references = [[_words(text) for text in item.instructions] for item in described]
    shown = random.Random(0).sample(range(len(said)), min(_SAMPLES, len(said)))
    return {
        "objects": len(said),
        "bleu4": 100 * float(bleu_score([_words(text) for text in said], references)),
        "object_named": 100 * fmean(map(names_object, said, names)),
        "room_named": 100 * fmean([bool(own & true) for own, true in rooms if true] or [0]),
        "distinct": 100 * len(set(said)) / len(said),
        "samples": [{"target": names[i], "said": said[i], "reference": described[i].instructions[0]} for i in shown],
    }
