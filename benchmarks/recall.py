"""How a task's recall time depends on what else is stored, and on the task's own size.

    python benchmarks/recall.py [--semantic] [--passages 100000]

Every store is searched in turn with the same queries, so the ratios hold on a busy machine. The text is synthetic,
with word frequencies as in natural language. With --semantic the searched task has the real model's vectors, and the
other tasks random ones.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import numpy as np

from floodmark.history import TaskKey
from floodmark.settings import Settings, load_settings
from floodmark.wire import RecallQuery
from floodmark_archiver.search.vectors import Vectors
from floodmark_host.bootstrap import Host, open_host

SERVICES = ("meter", "archiver")
TASK_PASSAGES, STEP_MESSAGES, QUERIES, DIMENSIONS = 500, 50, 200, 384
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = np.array([a + b + c for a in SYLLABLES[:10] for b in SYLLABLES for c in SYLLABLES])


def sentence(random: np.random.Generator, words: int) -> str:
    return " ".join(WORDS[random.zipf(1.2, words) % len(WORDS)])


def exchange(random: np.random.Generator, call_id: str) -> list[dict]:
    call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": sentence(random, 70), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": sentence(random, 70)},
    ]


async def fill(host: Host, task_id: str, passages: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    for offset in range(0, passages, STEP_MESSAGES):
        messages = [message for number in range(STEP_MESSAGES // 2) for message in exchange(random, f"c{number}")]
        if offset == 0:
            messages[:2] = [{"role": role, "content": sentence(random, 70)} for role in ("user", "assistant")]
        context = await host.step({"task_id": task_id, "model": "gpt-4o", "offset": offset, "messages": messages})
        assert context["status"] == "ok", context
        await asyncio.sleep(0)


async def indexed(host: Host) -> None:
    while any(task.indexed < task.next_offset for task in await host.tasks().listed(limit=100_000)):  # noqa: ASYNC110
        await asyncio.sleep(0.5)


async def prepare(folder: Path, own: int, others: int, semantic: bool) -> Settings:
    names = [f"other-{number}" for number in range(others // TASK_PASSAGES)]
    async with open_host(load_settings(data_dir=folder, semantic_recall=False), SERVICES) as host:
        for seed, name in enumerate(names, 1):
            await fill(host, name, TASK_PASSAGES, seed)
        await indexed(host)
    settings = load_settings(data_dir=folder, semantic_recall=semantic)
    with closing(Vectors(settings)) as vectors:
        for seed, name in enumerate(names if semantic else []):
            noise = np.random.default_rng(seed).normal(size=(TASK_PASSAGES, DIMENSIONS))
            await vectors.put(TaskKey("default", name), [(seq, 0) for seq in range(TASK_PASSAGES)], list(noise))
    async with open_host(settings, SERVICES) as host:
        await fill(host, "searched", own, 0)
        await indexed(host)
    return settings


async def compare(cases: dict[str, Settings], semantic: bool) -> None:
    random, times = np.random.default_rng(0), {name: [] for name in cases}
    async with AsyncExitStack() as stack:
        hosts = {name: await stack.enter_async_context(open_host(each, SERVICES)) for name, each in cases.items()}
        for host in hosts.values() if semantic else ():
            # A task's `indexed` moves only once the model has loaded.
            await fill(host, f"warm-up-{time.time()}", STEP_MESSAGES, 0)
            await indexed(host)
        for _ in range(QUERIES):
            query = RecallQuery(query=sentence(random, 12))
            for name, host in hosts.items():
                began = time.perf_counter()
                assert await host.tasks().recall("searched", query)
                times[name].append(1000 * (time.perf_counter() - began))
    base = statistics.median(next(iter(times.values())))
    print(f"{'hybrid' if semantic else 'keywords':<36}{'first ms':>10}{'median ms':>11}{'ratio':>8}")
    for name, each in times.items():
        print(f"{name:<36}{each[0]:>10.1f}{statistics.median(each):>11.1f}{statistics.median(each) / base:>8.2f}")


async def main(passages: int, semantic: bool) -> None:
    sizes = [(TASK_PASSAGES, 1000), (TASK_PASSAGES, passages)] + ([] if semantic else [(passages, passages)])
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            f"task of {own:,} among {stored:,}": await prepare(Path(folder, str(number)), own, stored - own, semantic)
            for number, (own, stored) in enumerate(sizes)
        }
        await compare(cases, semantic)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--semantic", action="store_true", help="needs the memory extra")
    parser.add_argument("--passages", type=int, default=100_000)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.passages, arguments.semantic))
