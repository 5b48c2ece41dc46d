"""A model's own process: JSON lines in and out, until its input closes. Run by path, never imported."""

import json
import os
import sys
from functools import partial
from typing import Any

# A passage and a question fit.
_PAIR_TOKENS = 256
# Pairs are padded to the longest of their batch.
_BATCH_PAIRS = 8


def load(role: str, name: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import sentence_transformers

    if role == "rerank":
        import torch

        options = {"max_length": _PAIR_TOKENS, "activation_fn": torch.nn.Identity()}
        build: Any = partial(sentence_transformers.CrossEncoder, name, **options)
    else:
        build = partial(sentence_transformers.SentenceTransformer, name)
    try:
        # Otherwise every start asks the hub for news, and may get other weights than the index was made with.
        return build(local_files_only=True)
    except OSError:
        return build()


def answer(model: Any, request: dict[str, Any]) -> dict[str, Any]:
    if "pairs" in request:
        return {"logits": model.predict(request["pairs"], batch_size=_BATCH_PAIRS, show_progress_bar=False).tolist()}
    encode = model.encode_query if request["query"] else model.encode_document
    return {"vectors": encode(request["texts"], normalize_embeddings=True, show_progress_bar=False).tolist()}


def serve(role: str, name: str) -> None:
    # Libraries print, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if os.name == "posix":
        # A step may wait for an embedding, but never for a rerank.
        os.nice(7 if role == "rerank" else 5)
    try:
        model = load(role, name)
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        print(json.dumps({"error": f"{type(error).__name__}: {cause}"}), file=replies, flush=True)
        return
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(model, json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
