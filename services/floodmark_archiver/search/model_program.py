"""The embedding model's own process: JSON lines in and out, until its input closes. Run by path, never imported."""

import json
import os
import sys
from typing import Any


def load(name: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from sentence_transformers import SentenceTransformer

    try:
        # Otherwise every start asks the hub for news, and may get other weights than the index was made with.
        return SentenceTransformer(name, local_files_only=True)
    except OSError:
        return SentenceTransformer(name)


def serve(name: str) -> None:
    # Libraries print, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if os.name == "posix":
        os.nice(5)
    try:
        model = load(name)
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        print(json.dumps({"error": f"{type(error).__name__}: {cause}"}), file=replies, flush=True)
        return
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        encode = model.encode_query if request["query"] else model.encode_document
        vectors = encode(request["texts"], normalize_embeddings=True, show_progress_bar=False)
        print(json.dumps({"vectors": vectors.tolist()}), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
