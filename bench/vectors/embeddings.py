"""Embeds passages of the GNU Collaborative International Dictionary of English and of WordNet.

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
DICTIONARIES = [Path(f"/usr/share/dictd/{name}.dict.dz") for name in ("gcide", "wn")]
BATCH = 32
PASSAGE_WORDS = 10

# Sources, etymologies and synonyms are in brackets, and pronunciations between backslashes.
ASIDE = re.compile(r"\[[^\[\]]*\]|\\[^\\\n]*\\")
WORD = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*")


def passages() -> list[str]:
    """Runs of ten words that do not overlap, each once, in a random order that never changes."""
    found: dict[str, None] = {}
    for path in DICTIONARIES:
        words = WORD.findall(ASIDE.sub(" ", gzip.decompress(path.read_bytes()).decode("latin-1")))
        for end in range(PASSAGE_WORDS, len(words), PASSAGE_WORDS):
            found[" ".join(words[end - PASSAGE_WORDS : end]).lower()] = None
    in_order = list(found)
    return [in_order[i] for i in np.random.default_rng(0).permutation(len(in_order))]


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
    parser.add_argument("piece", type=int, help="passages in a file")
    parser.add_argument("files", type=Path, nargs="+", help="the pieces; those that exist are kept")
    arguments = parser.parse_args()
    texts, model = passages(), Model()
    if len(texts) < arguments.piece * len(arguments.files):
        parser.error(f"the dictionaries have only {len(texts):,} passages")
    for number, file in enumerate(arguments.files):
        if not file.exists():
            first = number * arguments.piece
            draft = file.with_suffix(".draft.npy")
            np.save(draft, model.embed(texts[first : first + arguments.piece]))
            draft.rename(file)


if __name__ == "__main__":
    main()
