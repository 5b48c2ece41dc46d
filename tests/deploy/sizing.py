"""Measures what docs/operations.md sizes from, on Linux: `python -m tests.deploy.sizing`.

One replica of each service runs as the chart starts it. Time is each process's own CPU time, not the clock's.
"""

import argparse
import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

from floodmark.store.redis import index_key
from floodmark.tasks.records import due_index
from tests.deploy.journey import eventually
from tests.deploy.node import Node
from tests.support.histories import exchange, generate

MIB = 1 << 20
CALLERS = 16
PATIENCE_SECONDS = 900


def send(gateway, step):
    reply = gateway.post("/v1/steps", json=step, timeout=PATIENCE_SECONDS)
    assert reply.is_success, reply.text
    return reply.json()


def play(gateway, task_id, history, window):
    """As the Python client does: only new messages go in, and only what changed comes back."""
    sent, contexts = 0, []
    for end in history.calls:
        step = {"task_id": task_id, "step_id": str(end), "offset": sent, "messages": history.messages[sent:end]}
        step |= {"parent": contexts[-1]["context_id"], "delta": True} if sent else {"window": window}
        contexts.append(send(gateway, step))
        sent = end
    return contexts


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def reading(node, store):
    """Once the followers have caught up. Streams are trimmed, so they are counted apart from what stays."""
    backlogs = [index_key(due_index(name)) for name in ("archiver", "alerting", "compactor")]
    eventually(lambda: not store.exists(*backlogs), PATIENCE_SECONDS)
    streams = sum(store.memory_usage(key, samples=0) or 0 for key in store.scan_iter("floodmark.*", 10_000))
    files = [path.stat() for path in (node.folder / "floodmark-archive").rglob("*")]
    memory = store.info("memory")
    return {name: cpu_seconds(process) for name, process in node.processes.items()} | {
        "store bytes": memory["used_memory"] - memory["mem_not_counted_for_evict"] - streams,
        "stream bytes": streams,
        "archive bytes on disk": sum(each.st_blocks * 512 for each in files),
    }


def report(title, node, store, before=None, steps=1):
    now = reading(node, store)
    print(f"\n{title}")
    for name, process in node.processes.items():
        cost = f"{(now[name] - before[name]) * 1000 / steps:8.2f} CPU ms a step" if before else ""
        print(f"  {name:10} RSS {memory_mib(process, 'VmRSS'):5} MiB, peak {memory_mib(process, 'VmHWM'):5} MiB {cost}")
    for name in [name for name in before or () if "bytes" in name]:
        print(f"  {name}: {(now[name] - before[name]) / steps:,.0f} a step", flush=True)
    return now


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("tasks", 32), ("steps", 100), ("window", 32_000), ("small-tasks", 2000), ("large-mib", 30)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--cached-tasks", type=int, help="1 makes nearly every step miss the meter's cache.")
    options = parser.parse_args()
    values = {"settings": {"step_timeout_seconds": PATIENCE_SECONDS, "cached_tasks": options.cached_tasks}}
    runs = [
        generate("openai", seed, exchanges=options.steps, max_result_tokens=6000, features={"parallel_calls"})
        for seed in range(options.tasks)
    ]
    with tempfile.TemporaryDirectory() as folder, Node(Path(folder), values) as node, node.gateway() as gateway:
        store = redis.Redis("127.0.0.1", node.ports["redis"], password=node.environment("redis")["REDISCLI_AUTH"])
        report("Idle", node, store)
        play(gateway, "warming", runs[0], options.window)
        last = reading(node, store)
        with ThreadPoolExecutor(CALLERS) as callers:
            played = callers.map(lambda run: play(gateway, f"long-{run.seed}", run, options.window), runs)
            totals = [context["budget"]["total"] for contexts in played for context in contexts]
            size = sum(len(json.dumps(run.messages[: run.calls[-1]], ensure_ascii=False).encode()) for run in runs)
            title = (
                f"{len(totals):,} steps of {size // len(totals):,} bytes; contexts of {sum(totals) // len(totals):,}"
            )
            last = report(f"{title} tokens", node, store, last, len(totals))

            hello = {"window": options.window, "messages": [{"role": "user", "content": "Hello"}]}
            list(callers.map(lambda n: send(gateway, hello | {"task_id": f"small-{n}"}), range(options.small_tasks)))
            last = report(f"{options.small_tasks:,} tasks of one short step", node, store, last, options.small_tasks)

        line = "{0:09} INFO worker {1:02} finished batch {2:08} in {1:03} ms".format
        lines = (line(n, n % 97, n * 7919 % 10**8) for n in range(options.large_mib * MIB // 60))
        messages = hello["messages"] + exchange("openai", "read_log", {}, "\n".join(lines))
        send(gateway, hello | {"task_id": "large", "messages": messages})
        report(f"One step of {len(json.dumps(messages)) / MIB:.0f} MiB", node, store, last)


if __name__ == "__main__":
    main()
