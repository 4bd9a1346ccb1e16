"""The default model, adapted twice: to tell a lesson from its near misses, and from its contrary.

Each file in `adapters/` holds a low-rank change (LoRA) to the model's weight matrices; `training/` makes them. The
changes are applied in memory to the file that search has downloaded.
"""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from node.config.search import DEFAULT_MODEL
from node.search import models
from node.search.arrays import Floats

log = logging.getLogger(__name__)

FOLDER = Path(__file__).with_name("adapters")
MAX_TOKENS = 256
_WORDS = "/embeddings/word_embeddings/Gather_output_0"
"""Each token's vector, before the model has read it in context."""
_LARGEST_CODE = 63
"""Seven bits, as in the model's own file: with eight, sums overflow on processors that lack VNNI."""


class Adapted:
    """One text at a time: in a batch, the quantised model's result for a text depends on the others."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        gist, leaning = _arrays("gist"), _arrays("leaning")
        self._gist, self._leaning = (_session(folder / models.DEFAULT_FILE, each) for each in (gist, leaning))
        self._head = {name: each for name, each in leaning.items() if ":" not in name}

    def gist(self, text: str) -> Floats:
        """A unit vector of what the text teaches."""
        states, _ = self._read(self._gist, text)
        return _unit(states.sum(axis=0))

    def leaning(self, text: str) -> Floats:
        """A unit vector, mostly of the text's words, each weighed by how far the text is for or against it."""
        from scipy.special import ndtr

        (states, words), head = self._read(self._leaning, text), self._head
        hidden = np.einsum("ti,ih->th", states, head["hidden"]) + head["hidden bias"]
        weights = np.einsum("th,ho->to", hidden * ndtr(hidden), head["out"]) + head["out bias"]
        weighed = np.einsum("t,ti->i", weights[:, 0], words - head["centre"])
        return _unit(np.concatenate([weighed, weights[:, 1:].sum(axis=0)]))

    def _read(self, session: Any, text: str) -> tuple[Floats, Floats]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states, words = session.run(None, given)
        return states[0], words[0]


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


def _arrays(name: str) -> dict[str, Floats]:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return {key: each.astype(np.float32) for key, each in stored.items()}


def _session(file: Path, changes: Mapping[str, Floats]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(_changed(file, changes), options, ["CPUExecutionProvider"])


def _changed(file: Path, changes: Mapping[str, Floats]) -> bytes:
    import onnx
    from onnx.numpy_helper import from_array, to_array

    model = onnx.load(file)
    tensors = {each.name: each for each in model.graph.initializer}
    products = {each.name: each.input[1] for each in model.graph.node if each.op_type == "MatMulInteger"}
    model.graph.output.append(onnx.helper.make_tensor_value_info(_WORDS, onnx.TensorProto.FLOAT, None))
    for layer in (name.removesuffix(":down") for name in changes if name.endswith(":down")):
        name = products[f"/{layer}/MatMul_quant"].removesuffix("_quantized")
        codes, scales = tensors[f"{name}_quantized"], tensors[f"{name}_scale"]
        down, up = (changes[f"{layer}:{part}"].astype(np.float64) for part in ("down", "up"))
        weights = to_array(codes) * to_array(scales) + down @ up
        steps = np.abs(weights).max(axis=0) / _LARGEST_CODE
        codes.CopyFrom(from_array(np.rint(weights / steps).astype(np.int8), codes.name))
        scales.CopyFrom(from_array(steps.astype(np.float32), scales.name))
    return bytes(model.SerializeToString())


_loaded: dict[str, Adapted | None] = {}
_loading = threading.Lock()


def is_at_hand(model: str) -> bool:
    """Only the default model has an adapter, and it is of use once that has been downloaded."""
    if model in _loaded:
        return _loaded[model] is not None
    return model == DEFAULT_MODEL and models.default_folder() is not None


def adapted(model: str) -> Adapted | None:
    """The first call takes a second or two, so it is made outside any turn."""
    with _loading:
        if model == DEFAULT_MODEL and model not in _loaded and (folder := models.default_folder()):
            try:
                _loaded[model] = Adapted(folder)
            except Exception as error:  # Neither `tokenizers` nor ONNX Runtime raises anything narrower.
                log.warning("the model cannot be adapted, so insights are less exact: %r", error)
                _loaded[model] = None
        return _loaded.get(model)
