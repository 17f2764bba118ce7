#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found,import-untyped"
"""Embed JSON Lines with all-MiniLM-L6-v2, for the vector benchmarks.

Appends 384 little-endian float32 numbers for each line to OUTPUT, and carries on from where an
earlier run stopped. Prints how many lines are left. Runs the model's int8 form, on one thread.
Needs: pip install huggingface_hub numpy onnxruntime 'tokenizers>=1'
"""

import argparse
import gzip
import itertools
import json
import math
import time
from pathlib import Path

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
VECTOR_BYTES = 4 * DIMENSIONS
MAX_TOKENS = 256  # The length at which the model's makers cut its input.
GROUP_LINES = 1024  # Sorted by length together, so that a batch holds little padding.
BATCH_TOKENS = 512  # Small enough for a batch to stay in the processor's cache.
TEXT_FIELDS = ("title", "body", "text", "query")


class Embedder:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        weights = hf_hub_download(MODEL, "onnx/model_quantized.onnx")
        self.session = onnxruntime.InferenceSession(weights, options)

    def embed(self, texts: list[str]) -> list[bytes]:
        """Return a vector of length 1 for each text."""
        tokens: list[list[int]] = [self.tokenizer.encode(text).ids for text in texts]
        waiting = sorted(range(len(texts)), key=lambda line: -len(tokens[line]))
        vectors: dict[int, bytes] = {}
        while waiting:
            size = BATCH_TOKENS // len(tokens[waiting[0]])
            batch, waiting = waiting[:size], waiting[size:]
            vectors.update(zip(batch, self.embed_batch([tokens[line] for line in batch])))
        return [vectors[line] for line in range(len(texts))]

    def embed_batch(self, batch: list[list[int]]) -> list[bytes]:
        """Average the model's states over each text's tokens. The longest text comes first."""
        ids = numpy.zeros((len(batch), len(batch[0])), numpy.int64)
        mask = numpy.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        states = self.session.run(None, inputs)[0]
        sums = [states[row, : len(tokens)].sum(axis=0) for row, tokens in enumerate(batch)]
        return [(total / numpy.linalg.norm(total)).astype("<f4").tobytes() for total in sums]


def text_of(line: str) -> str:
    record = json.loads(line)
    return " ".join(record[field] for field in TEXT_FIELDS if record.get(field))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input", type=Path, help="JSON Lines, perhaps compressed with gzip")
    parser.add_argument("output", type=Path)
    parser.add_argument("--lines", type=int, help="embed only the first lines")
    parser.add_argument("--seconds", type=float, default=math.inf, help="pause after this long")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    opener = gzip.open if args.input.suffix == ".gz" else open
    with opener(args.input, "rt", encoding="utf-8") as source:
        lines = list(itertools.islice(source, args.lines))
    embedder = Embedder()
    with args.output.open("ab") as output:
        done = output.tell() // VECTOR_BYTES
        output.truncate(done * VECTOR_BYTES)
        while done < len(lines) and time.monotonic() < deadline:
            group = lines[done : done + GROUP_LINES]
            output.writelines(embedder.embed([text_of(line) for line in group]))
            done += len(group)
    print(max(len(lines) - done, 0))


if __name__ == "__main__":
    main()
