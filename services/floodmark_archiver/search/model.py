"""An embedding or rerank model, in a child process. In this one, importing PyTorch would stall steps for seconds."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from floodmark.errors import ConfigurationError, Unavailable
from floodmark.jsontext import Json
from floodmark_archiver.search.segments import Array

_PROGRAM = Path(__file__).with_name("model_program.py")


class Model:
    """Calls block. A process that has died is started again by the next call."""

    def __init__(self, name: str, role: Literal["embedding", "rerank"] = "embedding") -> None:
        self._name, self._role = name, role
        self._process: subprocess.Popen[bytes] | None = None
        self._in_use, self._starting, self._closed = threading.Lock(), threading.Lock(), False

    def load(self) -> None:
        with self._in_use:
            self._running()

    def encode(self, texts: list[str], *, query: bool) -> Array:
        return np.array(self._ask({"texts": texts, "query": query})["vectors"], np.float32)

    def score(self, query: str, passages: list[str]) -> list[float]:
        return list(self._ask({"pairs": [(query, passage) for passage in passages]})["logits"])

    def close(self) -> None:
        with self._starting:
            self._closed = True
            if self._process:
                self._process.kill()
        with self._in_use:
            self._reap()

    def _ask(self, request: Json) -> Json:
        with self._in_use:
            process = self._running()
            assert process.stdin
            with suppress(OSError):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
            return self._reply(process)

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process:
            return self._process
        with self._starting:
            if self._closed:
                raise Unavailable("The archiver is stopping.")
            # A session of its own, so that Ctrl-C does not end it before the archiver has drained.
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, self._role, self._name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        if cause := self._reply(process).get("error"):
            self._reap()
            raise ConfigurationError(f"Cannot load FLOODMARK_{self._role.upper()}_MODEL {self._name!r}: {cause}")
        return process

    def _reply(self, process: subprocess.Popen[bytes]) -> Json:
        assert process.stdout
        if not (line := process.stdout.readline()).endswith(b"\n"):
            self._reap()
            raise Unavailable(
                f"The {self._role} model's process ended with code {process.returncode}. Is memory short?"
            )
        reply: Json = json.loads(line)
        return reply

    def _reap(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()
