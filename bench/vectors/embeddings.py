"""Embeds definitions from the GNU Collaborative International Dictionary of English.

The model is sentence-transformers/all-MiniLM-L6-v2, in its ONNX form. The vectors are cached in
pieces, so that a run that is interrupted loses little.
"""

import argparse
import gzip
import re
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
BATCH = 32
LEAST_WORDS = 5

# A definition is indented by three spaces, and runs on to the tag that names its source.
DEFINITION = re.compile(r"^ {3}(?:\d+\. )?([A-Z].*(?:\n {3,6}[^\s\[].*)*)\n +\[", re.MULTILINE)


def definitions(count: int) -> list[str]:
    """Different ones, drawn from the whole dictionary; the same on every run."""
    text = gzip.decompress(DICTIONARY.read_bytes()).decode("latin-1")
    found = {" ".join(re.sub(r"[{}]", "", match).split()) for match in DEFINITION.findall(text)}
    usable = sorted(
        entry
        for entry in found
        if entry.count(" ") + 1 >= LEAST_WORDS and not entry.startswith(("Syn", "Note:", "Usage:"))
    )
    return [usable[i] for i in np.random.default_rng(0).permutation(len(usable))[:count]]


class Model:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"), options
        )

    def _tokens(self, text: str) -> list[int]:
        """The tokenizer cuts or pads every text to 128 tokens. The padding only costs time."""
        encoding = self._tokenizer.encode(text)
        return list(encoding.ids)[: sum(encoding.attention_mask)]

    def _embed_batch(self, texts: list[list[int]]) -> NDArray[np.float32]:
        """The mean over each text's tokens, scaled to a length of one."""
        tokens = np.zeros((len(texts), max(map(len, texts))), np.int64)
        mask = np.zeros_like(tokens)
        for row, text in enumerate(texts):
            tokens[row, : len(text)], mask[row, : len(text)] = text, 1
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        sums = (self._session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        tokens = [self._tokens(text) for text in texts]
        # Texts of like length share a batch, which then needs little padding.
        order = np.argsort([len(text) for text in tokens])
        batches = [order[first : first + BATCH] for first in range(0, len(order), BATCH)]
        vectors = np.vstack([self._embed_batch([tokens[i] for i in batch]) for batch in batches])
        return vectors[np.argsort(order)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="where the vectors go")
    parser.add_argument("first", type=int, help="number of the first definition")
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    texts = definitions(arguments.first + arguments.count)[arguments.first :]
    if len(texts) < arguments.count:
        parser.error("the dictionary does not have that many definitions")
    draft = arguments.file.with_suffix(".draft.npy")
    np.save(draft, Model().embed(texts))
    draft.rename(arguments.file)


if __name__ == "__main__":
    main()
