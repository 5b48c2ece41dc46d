"""Wrote format1.tar.xz: `python -m tests.released.write_format1 CHECKOUT`, given a checkout of commit d91bd3e.

The file holds a folder for SQLite and one for Redis. Each has the store, its archive, and what the release answered.
"""

import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import httpx

from tests.released import shop_audit
from tests.support.running import Floodmark
from tests.support.servers import RedisServer

FIXTURE = Path(__file__).with_name("format1.tar.xz")
WINDOW = 3000
START = 1_790_000_000


class Audit:
    def __init__(self, http, task_id, format, mode="govern"):
        self.http, self.task_id, self.format, self.mode = http, task_id, format, mode
        self.path, self.history, self.turns, self.context = f"tasks/{task_id}", [], 0, {}
        self._terms = {"format": format, "window": WINDOW, "tools": shop_audit.TOOLS[format]}
        self._terms |= {"system": shop_audit.SYSTEM, "pins": [shop_audit.PIN], "memory_id": f"harbour-{format}"}

    def send(self, messages, **fields):
        step = {"task_id": self.task_id, "offset": len(self.history), "messages": messages, **self._terms, **fields}
        step |= {"mode": self.mode, "at": START + 60 * self.turns}
        self.context = self.http.post("steps", json=step).raise_for_status().json()
        self.history, self._terms = self.history + messages, {}

    def play(self, *, until, pause_seconds=0.05):
        while not (self.turns > max(shop_audit.RULES) and until(self)):
            assert self.turns < 300, f"{self.task_id} never got there"
            self.send(shop_audit.turn(self.format, self.turns))
            self.turns += 1
            time.sleep(pause_seconds)
        return self

    def get(self, path="", **query):
        return self.http.get(self.path + path, params=query).raise_for_status().json()

    def outcomes(self):
        return self.get("/steps", limit=1000)["steps"]

    def did(self, *kinds):
        return {action["kind"] for outcome in self.outcomes() for action in outcome["actions"]} >= set(kinds)

    def answers(self):
        info = self.get()
        assert self.get("/history")["messages"] == self.history
        contexts = [self.get(f"/steps/{number}") for number in range(1, info["steps"] + 1)]
        refs = {ref for context in contexts for action in context["actions"] for ref in action["refs"]}
        return {
            "turns": self.turns,
            "info": {name: value for name, value in info.items() if name != "indexed"},
            "history": self.history,
            "contexts": contexts,
            "refs": {ref: self.get(f"/refs/{ref}")["messages"] for ref in sorted(refs)},
        }


def _is_folded(audit):
    return audit.did("clamped", "masked", "folded")


def _has_folded_rules(audit):
    """The rules' own messages have left the context, so the stored ledger alone holds them."""
    shown = [message.get("content") for message in audit.context["messages"]]
    return audit.context["level"] == 3 and not any(rule in shown for rule in shop_audit.RULES.values())


def _play(http):
    audits = []
    for format in shop_audit.TOOLS:
        audits.append(Audit(http, f"{format}-l1", format).play(until=_is_folded))
        assert audits[-1].context["level"] == 1
        audits.append(Audit(http, f"{format}-l3", format).play(until=_has_folded_rules))
        assert audits[-1].did("summarised", "recalled")
    l2 = Audit(http, "l2", "anthropic").play(until=lambda audit: audit.did("summarised"))
    assert l2.context["level"] == 2

    unused = Audit(http, "unused-summary", "openai")
    unused.play(until=lambda audit: any(each["summary_requests"] for each in audit.outcomes()))
    assert not unused.did("summarised")

    paused = Audit(http, "paused", "openai").play(until=_is_folded)
    minutes = " ".join(f"Item {number} of the minutes was agreed." for number in range(400))
    paused.send([{"role": "assistant", "content": "Go on."}, {"role": "user", "content": minutes}])
    assert paused.context["status"] == "paused"

    branched = Audit(http, "branched", "anthropic").play(until=_is_folded)
    del branched.history[-4:]
    branched.send(shop_audit.turn("anthropic", 901), rewind=True)
    assert branched.did("branched")

    shadow = Audit(http, "shadow", "openai", mode="shadow").play(until=_is_folded)
    assert shadow.get()["mode"] == "shadow"
    done = Audit(http, "done", "responses").play(until=_is_folded)
    done.send([{"role": "assistant", "content": "Every till balances."}], final=True)
    http.delete(Audit(http, "deleted", "openai").play(until=_is_folded).path).raise_for_status()

    audits += [l2, unused, paused, branched, shadow, done]
    while any(audit.get()["indexed"] < len(audit.history) for audit in audits):
        time.sleep(0.1)
    return {audit.task_id: audit.answers() for audit in audits}


def _write(checkout, folder, **env):
    env |= {"FLOODMARK_DATA_DIR": folder, "FLOODMARK_ARCHIVE_SHARED": "true", "FLOODMARK_HOT_STEPS": 5}
    env |= {"FLOODMARK_RECALL_DEADLINE_SECONDS": 30, "PYTHONPATH": f"{checkout}/shared:{checkout}/services"}
    with Floodmark("up", env=env) as release, httpx.Client(base_url=f"{release.url}/v1", timeout=60) as http:
        answers = _play(http)
        assert release.stop() == 0
    assert any(folder.glob("archive/v1/messages/*/*")), "no message has left the store"
    (folder / "answers.json").write_text(json.dumps(answers, ensure_ascii=False), "utf-8")


def _commands(redis):
    """Unlike an RDB file, these load into any version of Redis. Latin-1 carries the bytes."""
    for key in sorted(redis.keys()):
        if redis.type(key) == b"hash":
            command = [b"HSET", key, *(part for pair in redis.hgetall(key).items() for part in pair)]
        else:
            ranked = redis.zrange(key, 0, -1, withscores=True)
            command = [b"ZADD", key, *(part for member, score in ranked for part in (b"%r" % score, member))]
        yield [part.decode("latin-1") for part in command]


def _ownerless(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, RedisServer() as server:
        _write(sys.argv[1], Path(scratch, "sqlite"))
        _write(sys.argv[1], Path(scratch, "redis"), FLOODMARK_STORE=server.url)
        Path(scratch, "redis/commands.json").write_text(json.dumps(list(_commands(server.client()))))
        with tarfile.open(FIXTURE, "w:xz") as fixture:
            for store in ("sqlite", "redis"):
                fixture.add(Path(scratch, store), store, filter=_ownerless)
