"""Instructions to token ids."""

import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.rows import padded
from vlnlab.data.records import Record
from vlnlab.settings.model import TextSettings

log = logging.getLogger(__name__)

# The name of a vocabulary made of the training instructions' own words.
OWN_WORDS = "words"
# Tokenizers whose ids the authors' `_enc` files hold, with the id that those begin with.
_STORED_IDS = {"bert-base-uncased": 101, "all-MiniLM-L6-v2": 101, "xlm-roberta-base": 0}


class TextCodec:
    """`saved` is the tokenizer as JSON. Checkpoints carry it, so that they need no download."""

    def __init__(self, settings: TextSettings, saved: str | None = None) -> None:
        self.settings, self.saved = settings, saved

    @classmethod
    def of_words(cls, settings: TextSettings, texts: Iterable[str]) -> "TextCodec":
        normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
        splitter = pre_tokenizers.BertPreTokenizer()
        words = sorted(
            {word for text in texts for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}
        )
        specials = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(specials + words)}, "[UNK]"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        tokenizer.add_special_tokens(specials)
        return cls(settings, tokenizer.to_str())

    @cached_property
    def tokenizer(self) -> Tokenizer:
        name = self.settings.tokenizer
        try:
            if self.saved is not None:
                tokenizer = Tokenizer.from_str(self.saved)
            elif Path(name).is_dir():
                tokenizer = Tokenizer.from_file(str(Path(name) / "tokenizer.json"))
            else:
                tokenizer = Tokenizer.from_pretrained(name)
        except Exception as error:  # the library raises nothing more specific
            raise InputError(
                f"Tokenizer '{name}' could not be loaded ({error}). Set model.text.tokenizer to a hub name, "
                "or to a folder that holds tokenizer.json."
            ) from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def decided_by(self) -> tuple[object, ...]:
        """All that `encode` depends on."""
        text = self.settings
        return self.saved, text.tokenizer, text.max_tokens, text.keep, text.keep_special_tokens

    @cached_property
    def mask_id(self) -> int:
        specials = self.tokenizer.get_added_tokens_decoder()
        return next(number for number, token in specials.items() if "mask" in token.content.lower())

    @cached_property
    def word_ids(self) -> Tensor:
        """The ids that MLM may put in a word's place."""
        specials = self.tokenizer.get_added_tokens_decoder()
        usable = (i for w, i in self.tokenizer.get_vocab().items() if i not in specials and "[unused" not in w)
        return torch.tensor(sorted(usable))

    def encode(self, records: list[Record], file: Path) -> Tensor:
        """[B, L]. Ids stored in the file are used if they are this tokenizer's; otherwise its text is."""
        first_id = _STORED_IDS.get(self.settings.tokenizer.rpartition("/")[2])
        stored = [record.tokens if record.tokens and record.tokens[0] == first_id else None for record in records]
        fresh = iter(self._from_text([r for r, ids in zip(records, stored) if ids is None], file))
        encoded = [ids or next(fresh) for ids in stored]
        if cut := sum(len(ids) > self.settings.max_tokens for ids in encoded):
            log.info("%s: cut %d of %d instructions to %d tokens", file, cut, len(encoded), self.settings.max_tokens)
        return padded([self._cut(ids) for ids in encoded])

    def _from_text(self, records: list[Record], file: Path) -> list[list[int]]:
        for record in records:
            if not record.text or not all(isinstance(text, str) for text in record.text):
                raise InputError(
                    f"{file}: episode '{record.id}' has no text, nor token ids of '{self.settings.tokenizer}'. "
                    "Use annotations with text, or the tokenizer they were encoded with."
                )
        if not records:
            return []
        parts = iter(self.tokenizer.encode_batch_fast([text for record in records for text in record.text]))
        # Each turn of a dialogue ends in a separator; only the first keeps its start token.
        return [[i for n in range(len(r.text)) for i in next(parts).ids[bool(n) :]] for r in records]

    def _cut(self, ids: list[int]) -> list[int]:
        limit, keep_ends = self.settings.max_tokens, self.settings.keep_special_tokens
        if len(ids) <= limit:
            return ids
        if self.settings.keep == "last":
            return ids[:1] + ids[1 - limit :] if keep_ends else ids[-limit:]
        return ids[: limit - 1] + ids[-1:] if keep_ends else ids[:limit]
