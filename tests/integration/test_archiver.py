"""Snapshots and recall, with the real meter."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from floodmark import AsyncClient, jsontext
from floodmark.bus import RECALLS
from floodmark.errors import Rejected
from floodmark.tasks.records import space_of
from floodmark.wire import RecallQuery, RecallRequest
from floodmark_archiver.rebuilding import reindex
from floodmark_archiver.search.keywords import segment_rows
from tests.support.memory import SERVICES, Run, assistant, exchange, user
from tests.support.running import hosted
from tests.support.waiting import until


@pytest.fixture
async def runtime():
    async with hosted(SERVICES, eager=True) as runtime:
        yield runtime


async def ask(runtime, **fields):
    return await runtime.recall(RecallRequest(**{"task_id": "t"} | fields), timeout_seconds=60)


async def test_a_snapshot_holds_a_steps_input_output_duration_and_parameters(runtime):
    run, tools = Run(runtime), [{"type": "function", "function": {"name": "read"}}]
    await run.send({"role": "system", "content": "Be brief."}, user("审计 \ud83d"), tools=tools)
    context = await run.send(*exchange(0), duration_ms=41.5, metadata={"temperature": 0.2}, stage="reading")
    await run.send(tools=None, final=True)
    await run.indexed()

    first, second, third = [await runtime.archive.read_snapshot(run.key, step) for step in (1, 2, 3)]

    assert first["input"] == {"first_seq": 0, "messages": run.messages[:2]}
    assert first["changes"] == {"system_messages": run.messages[:1], "tools": tools}
    assert second["input"] == {"first_seq": 2, "messages": run.messages[2:]}
    assert (second["task_id"], second["duration_ms"], second["changes"]) == ("t", 41.5, {})
    assert second["parameters"].items() >= {"model": "gpt-4o", "stage": "reading"}.items()
    assert second["parameters"]["metadata"] == {"temperature": 0.2}
    assert second["output"]["outcome"]["id"] == context["context_id"]
    assert second["output"]["outcome"]["budget"] == context["budget"]
    assert (third["input"]["messages"], third["changes"]) == ([], {"tools": None})


async def test_snapshots_do_not_repeat_the_context(runtime):
    run = Run(runtime, window=3000, max_output_tokens=200)
    await run.work(30)
    await run.indexed()

    snapshots = [await runtime.archive.read_snapshot(run.key, step) for step in range(1, 32)]

    assert [message for each in snapshots for message in each["input"]["messages"]] == run.messages
    compactions = [each["step"] for each in snapshots if each["output"]["outcome"]["compacted"]]
    assert [each["step"] for each in snapshots if "view" in each["changes"]] == compactions != []


async def test_a_step_larger_than_one_read_is_archived_and_indexed_whole(runtime):
    run = Run(runtime)
    await run.send(user("Go."), *[message for n in range(200) for message in exchange(n, f"marker{n}x")])
    await run.send(*exchange(200, "all quiet on this line\n" * 60_000 + "walrus"))

    assert (await run.recall("marker199x"))[0].index == 400
    assert (await run.recall("walrus"))[0].text.endswith("walrus")
    assert (await runtime.archive.read_snapshot(run.key, 1))["input"]["messages"] == run.messages[:401]


async def test_cjk_search(runtime):
    run = Run(runtime)
    await run.send({"role": "system", "content": "纪要助手"}, user("你好"), assistant("你好！"))
    await run.send(user("请把会议纪要发到飞书群里"), at="2026-03-01T08:00:00Z")

    [hit] = await run.recall("纪要")

    assert (hit.task_id, hit.index, hit.ref, hit.role) == ("t", 3, "fm:3", "user")
    assert (hit.text, hit.at) == ("请把会议纪要发到飞书群里", datetime(2026, 3, 1, 8, tzinfo=UTC))


async def test_recall_filters_by_time(runtime):
    run = Run(runtime)
    for day in (1, 2, 3):
        await run.send(user(f"walrus {day}"), assistant("Noted."), at=f"2026-03-0{day}T00:00:00Z")

    hits = await run.recall("walrus", since="2026-03-02T08:00:00+08:00", until="2026-03-02T23:00:00Z")

    assert [hit.text for hit in hits] == ["walrus 2"]
    with pytest.raises(Rejected, match="'since' is later than 'until'"):
        await run.recall("walrus", since="2026-03-03", until="2026-03-01")


async def test_an_abandoned_branch_stays_out_of_recall(runtime):
    run = Run(runtime)
    await run.send(user("Name an animal."), assistant("A walrus."), user("Why?"))
    await run.indexed()
    del run.messages[1:]
    await run.send(assistant("An otter."), user("Why?"))

    assert [(hit.text, hit.index, hit.ref) for hit in await run.recall("walrus otter")] == [("An otter.", 1, "fm:3")]


async def test_tasks_share_a_memory_but_tenants_never_do(runtime):
    runs = {
        "sibling": Run(runtime, "sibling", "acme", memory_id="m"),
        "late": Run(runtime, "late", "acme"),
        "other memory": Run(runtime, "apart", "acme", memory_id="n"),
        "other tenant": Run(runtime, "sibling", "rival", memory_id="m"),
        "namesake": Run(runtime, "t", "rival", memory_id="m"),
        "own": Run(runtime, "t", "acme", memory_id="m"),
    }
    for name, run in runs.items():
        await run.send(user(f"walrus of {name}"))
    await runs["late"].send(assistant("Noted."), memory_id="m")
    await asyncio.gather(*(run.indexed() for run in runs.values()))

    hits = await runs["own"].recall("walrus", limit=100)

    assert {hit.task_id: hit.text for hit in hits} == {
        "t": "walrus of own",
        "sibling": "walrus of sibling",
        "late": "walrus of late",
    }
    assert [hit.task_id for hit in await runs["own"].recall("walrus", own_task_only=True)] == ["t"]
    await runs["sibling"].tasks.delete("sibling")
    assert {hit.task_id for hit in await runs["own"].recall("walrus")} == {"t", "late"}


async def test_backfill_honours_exclude_and_before(runtime):
    run = Run(runtime)
    await run.work(10)
    await run.send(assistant("Code E4471 again."), user("E4471?"), assistant("Yes, E4471."), user("Fix E4471."))
    await run.indexed()

    reply = await ask(runtime, search=RecallQuery(query="E4471"), relevant_only=True, exclude=[22, 10**30], before=24)

    assert {hit.ref for hit in reply.hits} == {"fm:21", "fm:23"}


async def test_a_huge_query_is_read_at_both_ends(runtime):
    run = Run(runtime)
    await run.send(user("walrus"), assistant("otter"))

    assert len(await run.recall("walrus " + "pasted " * 500_000 + "otter")) == 2


async def test_read_back_is_not_trimmed_again(runtime):
    run = Run(runtime, window=4000, max_output_tokens=200)
    await run.send(user("Go."), *exchange(0, "".join(f"line {n} of the log\n" for n in range(2000))))
    page = (await ask(runtime, ref="fm:2", page=2)).page

    context = await run.send(*exchange(1, page.text))

    assert page.next_page == 3
    assert context["messages"][-1]["content"] == page.text


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"ref": "fm:99"}, "unknown_ref"),
        ({"ref": "twelve"}, "invalid_ref"),
        ({"ref": "fm:0", "page": 9}, "unknown_page"),
        ({}, "invalid_field"),
        ({"task_id": "nobody", "search": RecallQuery(query="x")}, "unknown_task"),
    ],
)
async def test_a_bad_request_is_answered_with_its_cause(runtime, fields, code):
    await Run(runtime).send(user("Hello"))

    assert (await ask(runtime, **fields)).error.code == code


async def test_any_replica_answers_on_the_bus_for_what_another_indexed(redis_url, tmp_path):
    async with hosted(("meter",), bus=redis_url) as runtime:
        run = Run(runtime)
        async with hosted(("archiver",), bus=redis_url, data_dir=tmp_path / "a"):
            await run.work(3)
            await run.indexed()
        async with hosted(("archiver",), bus=redis_url, data_dir=tmp_path / "b"):
            assert (await run.recall("marker1x"))[0].index == 4
            assert "marker1x" in (await ask(runtime, ref="fm:4")).page.text


async def test_on_the_bus_a_slip_is_named_an_expired_request_skipped_and_junk_buried(redis_server):
    past = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    base = {"task_id": "t", "reply_to": "floodmark.contexts.me"}
    async with hosted(("archiver",), bus=redis_server.url) as runtime:
        await runtime.bus.publish(RECALLS, jsontext.encode(base | {"ref": "fm:0", "expires_at": past}))
        await runtime.bus.publish(RECALLS, jsontext.encode(base | {"request_id": "r", "serch": {"query": "x"}}))
        await runtime.bus.publish(RECALLS, b"not json")
        await until(lambda: runtime.bus.dead_letters(1))

    [(_, entry)] = redis_server.client().xrange("floodmark.contexts.me")
    reply = json.loads(entry[b"event"])
    assert reply["request_id"] == "r"
    assert "Did you mean 'search'?" in reply["error"]["message"]


async def test_merged_segments_leave_the_store(runtime):
    run, names = Run(runtime), set()
    for _ in range(12):
        await run.work(1)
        await run.indexed()
        names |= set(live := segment_rows((await runtime.records.cursor(run.key, "archiver")).memo))

    stored = await runtime.store.read(space_of(run.key), list(names))

    assert sum(row is not None for row in stored) == len(live) < 5
    assert len(await run.recall("unusual", limit=100)) == 12


async def test_reindex_repairs_a_lost_index_while_the_task_runs(runtime):
    run, deleted = Run(runtime), Run(runtime, "deleted")
    await deleted.work(1)
    await deleted.tasks.delete("deleted")
    await run.work(10)
    await run.indexed()
    lost = segment_rows((await runtime.records.cursor(run.key, "archiver")).memo)
    await runtime.store.write(space_of(run.key), dict.fromkeys(lost))

    done, _ = await asyncio.gather(reindex(runtime.settings, runtime.records), run.work(5))

    assert done == 1
    assert sorted(hit.index for hit in await run.recall("unusual", limit=100)) == list(range(2, 31, 2))


async def test_the_recall_tools_own_answers_are_not_found_in_place_of_their_source():
    async with AsyncClient() as floodmark:
        task, messages = floodmark.task("t", model="gpt-4o", memory_id="m"), [user("The walrus is called Ingrid.")]
        await task.prepare(messages)
        await until(lambda: task.recall("walrus"))
        later = floodmark.task("later", model="gpt-4o", memory_id="m")
        await later.prepare([user("Go on.")])
        for number, arguments in enumerate([{"query": "walrus"}, {"ref": "fm:0@t"}]):
            messages += exchange(number, await later.answer_recall(arguments))
            assert "Ingrid" in messages[-1]["content"]
        await task.prepare([*messages, assistant("Done.")])
        await until(lambda: task.recall("done"))

        assert [hit.ref for hit in await task.recall("walrus")] == ["fm:0"]


async def test_at_level_3_an_instruction_brings_back_what_bears_on_it_and_small_talk_nothing():
    fact = "the courtyard fountain was drained because moss clogged its pump"
    async with hosted((*SERVICES, "compactor"), recall_deadline_seconds=30, eager=True) as runtime:
        run = Run(runtime, window=4000, max_output_tokens=200)
        await run.work(2)
        await run.send(*exchange(2, "Nothing unusual was recorded on this page. " * 8 + f"Also, {fact}."))
        while (context := await run.work(5))["level"] < 3 or fact in str(context["messages"]):
            assert len(run.messages) < 1000
            await run.indexed()
        await run.indexed()

        idle = await run.send(assistant("That is all so far."), user("Thanks, continue."))
        asked = await run.send(assistant("Will do."), user("Why was the fountain drained?"))

        assert "recalled" not in [action["kind"] for action in idle["actions"]]
        assert [action["refs"] for action in asked["actions"] if action["kind"] == "recalled"] == [["fm:6"]]
        assert fact in str(asked["messages"][-1])
