"""Every recorded run gives the contexts that release 0.1.0 gave. To record them, run this file with that release."""

import asyncio
import hashlib
import json
import re
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import pytest

from floodmark import Client, Paused

DIGESTS = Path(__file__).with_name("digests.json")
RECORDED = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
START = 1_800_000_000
# A pause's note tells the time by the meter's clock, not the steps'.
_PAUSE_TIME = re.compile(r'(<floodmark-pause [^>]*time=\\")[^\\]*')
_sleep = asyncio.sleep


def _without_lingering(seconds, result=None):
    return _sleep(0.001 if 0.001 < seconds <= 0.25 else seconds, result)


def _wait_for_followers(folder):
    with closing(sqlite3.connect(Path(folder, "store.sqlite"), timeout=30)) as db:
        while db.execute("SELECT 1 FROM ranks WHERE name IN ('due/compactor', 'due/archiver')").fetchall():
            time.sleep(0.002)


def _digest(context):
    shown = context.model_dump(mode="json", include={"status", "level", "actions", "budget", "notice", "pause"})
    (shown["pause"] or {}).pop("id", None)
    shown |= {"messages": context.messages, "system": context.system, "cap": context.max_output_tokens}
    return hashlib.sha256(_PAUSE_TIME.sub(r"\1", json.dumps(shown, sort_keys=True)).encode()).hexdigest()


def _task(client, name, run, window):
    terms = {key: run[key] for key in ("model", "system", "tools") if run.get(key)}
    return client.task(f"run-{window}", format=name.split("/")[0], window=window, **terms)


def play(name, run, window):
    """Each step's level and digest. Summaries and the search index are complete before the next step."""
    messages = run["messages"]
    roles = [message["role"] for message in messages]
    calls = [end for end in range(1, len(roles)) if roles[end] == "assistant" != roles[end - 1]]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("asyncio.sleep", _without_lingering),
        Client(data_dir=folder, recall_deadline_seconds=30) as client,
    ):
        task = _task(client, name, run, window)
        for end in calls:
            with suppress(Paused):
                task.prepare(messages[:end], at=START + 20 * end)
            while True:
                yield task.context.level, _digest(task.context)
                _wait_for_followers(folder)
                if not task.context.pause:
                    break
                with suppress(Paused):
                    task.resume(window=task.context.budget.window * 3 // 2)


def summary(name, run, window):
    """One digest for each quarter of the run, so that a failure says about where it began."""
    levels, digests = zip(*play(name, run, window), strict=True)
    quarters = [digests[len(digests) * n // 4 : len(digests) * (n + 1) // 4] for n in range(4)]
    return {
        "window": window,
        "steps_by_level": " ".join(str(levels.count(level)) for level in range(5)),
        "digests": " ".join(hashlib.sha256("".join(part).encode()).hexdigest()[:12] for part in quarters),
    }


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_run_gives_the_same_contexts(name, shared_dir):
    run = json.loads((shared_dir / "data/transcripts" / f"{name}.json").read_text())
    assert summary(name, run, RECORDED[name]["window"]) == RECORDED[name]


def _quarter_window(name, run):
    with tempfile.TemporaryDirectory() as folder, Client(data_dir=folder) as client:
        last = max(end for end, message in enumerate(run["messages"]) if message["role"] == "assistant")
        while run["messages"][last - 1]["role"] == "assistant":
            last -= 1
        budget = _task(client, name, run, 10_000_000).prepare(run["messages"][:last]).budget
    return max(1000, int(1.3 * (budget.system + budget.tools)) + (budget.history + budget.current) // 4)


if __name__ == "__main__":
    recorded = {}
    for path in sorted(Path(__file__).resolve().parents[3].glob("shared/data/transcripts/*/*.json")):
        name, run = f"{path.parent.name}/{path.stem}", json.loads(path.read_text())
        recorded[name] = summary(name, run, _quarter_window(name, run))
        print(name, recorded[name], flush=True)
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items()]
    DIGESTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
