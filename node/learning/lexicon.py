"""Comparing texts word by word, with the vectors that the default model has for single words.

A near miss shares a lesson's subject, which is most of a cosine. A retelling also has a counterpart for each of the
lesson's other words. The vectors are the model's input table, read from its file: nothing is run or downloaded.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from node.config.search import DEFAULT_MODEL
from node.learning.clustering import Matrix, cosines
from node.learning.english import FILLER, opening, stem
from node.search.models import cache_folder

log = logging.getLogger(__name__)

MAX_WORDS = 24
COUNTERPART = 0.35
"""Words this close stand for each other. The very same word counts no more, or naming the subject would be enough."""
MIN_WEIGHT = 0.1

_WEIGHTS, _TABLE = "onnx/model_quantized.onnx", b"embeddings.word_embeddings.weight_quantized"
_FIRST_WORD = 2000
"""The vocabulary starts with unused entries and single characters."""
# Field numbers in onnx.proto.
_GRAPH, _INITIALIZER, _NAME, _RAW_DATA = 7, 5, 8, 9


class Lexicon:
    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        table = np.frombuffer(_tensor((folder / _WEIGHTS).read_bytes(), _TABLE), np.uint8)
        self._table = table.reshape(self._tokenizer.get_vocab_size(), -1)
        self._centre = self._table[_FIRST_WORD:].mean(axis=0).astype(np.float32)

    def coverage(self, texts: Sequence[str], meanings: Matrix) -> Matrix:
        """For each pair, from 0 to 1, how far the words of each have counterparts in the other.

        A word weighs by how close it is to the meaning of its own text, so the trimmings of a story count for little.
        """
        said = [_content_words(text) for text in texts]
        places = {word: at for at, word in enumerate(sorted({word for each in said for word in each}))}
        vectors = self._vectors(list(places))
        stems = np.unique([stem(word) for word in places], return_inverse=True)[1]
        alike = np.where(stems[:, None] == stems, 1, np.minimum(cosines(vectors) / COUNTERPART, 1))
        words, counts = [places[word] for each in said for word in each], [len(each) for each in said]
        owners, starts = np.repeat(np.arange(len(said)), counts), np.cumsum(counts) - counts
        best = np.stack(
            [alike[words[start : start + count]].max(axis=0) for start, count in zip(starts, counts, strict=True)]
        )
        weights = np.maximum(np.einsum("ik,ik->i", vectors[words], meanings[owners], dtype=np.float64), 0) + MIN_WEIGHT
        covered = np.add.reduceat(best[:, words] * weights, starts, axis=1) / np.add.reduceat(weights, starts)
        return np.asarray((covered + covered.T) / 2, np.float32).round(4)

    def _vectors(self, words: list[str]) -> Matrix:
        """Each word's is the sum of its pieces'."""
        pieces = self._tokenizer.encode(words, is_pretokenized=True, add_special_tokens=False)
        sums = np.zeros((len(words), len(self._centre)), np.float32)
        owners, starts = np.unique(np.array(pieces.word_ids), return_index=True)
        if len(owners):
            sums[owners] = np.add.reduceat(self._table[pieces.ids] - self._centre, starts)
        return np.asarray(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9), np.float32)


_loaded: dict[str, Lexicon | None] = {}


def is_at_hand(model: str) -> bool:
    """Only the default model has one, once it has been downloaded."""
    return model in _loaded or _folder(model) is not None


def lexicon_for(model: str) -> Lexicon | None:
    if model not in _loaded and (folder := _folder(model)):
        try:
            _loaded[model] = Lexicon(folder)
        except Exception as error:  # `tokenizers` raises nothing narrower.
            log.warning("the model's word vectors cannot be read, so texts are compared as wholes: %r", error)
            _loaded[model] = None
    return _loaded.get(model)


def _folder(model: str) -> Path | None:
    if model != DEFAULT_MODEL:
        return None
    found = (cache_folder() / f"models--{model.replace('/', '--')}").glob(f"snapshots/*/{_WEIGHTS}")
    return max((each.parents[1] for each in found if (each.parents[1] / "tokenizer.json").exists()), default=None)


def _content_words(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"\w+", opening(text)))
    return [word for word in words if word not in FILLER][:MAX_WORDS] or list(words)[:MAX_WORDS] or ["."]


def _tensor(model: bytes, name: bytes) -> bytes:
    tensors = (dict(_fields(each)) for field, each in _fields(dict(_fields(model))[_GRAPH]) if field == _INITIALIZER)
    return bytes(next(each[_RAW_DATA] for each in tensors if each[_NAME] == name))


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """A message read without its schema, which would take the 20 MB `onnx` package."""
    from google.protobuf.empty_pb2 import Empty  # type: ignore[import-untyped]
    from google.protobuf.unknown_fields import UnknownFieldSet  # type: ignore[import-untyped]

    return [(each.field_number, each.data) for each in UnknownFieldSet(Empty.FromString(message))]
