"""A summariser of the user's own."""

import re
import threading

import pytest

from floodmark.errors import ConfigurationError
from floodmark.history import SummaryLine
from floodmark.settings import load_settings
from floodmark.summaries.sizing import count
from floodmark_compactor.plugin import PluginWriter
from tests.integration.test_compactor import BOTH, OPENING, Agent
from tests.support import manual
from tests.support.running import hosted
from tests.support.runs import exchange, job_of, shop_checks

JOB = job_of(shop_checks(2))
TRUE_LINE = SummaryLine(seq=1, text="Receipt RC-7000 is filed.")


def writer_of(summariser, **settings):
    return PluginWriter(load_settings(**settings), summariser)


async def test_the_manuals_example_writes_blocks(tmp_path, monkeypatch):
    [example] = re.findall(r"(?ms)^```python\n(.*?)^```", (manual.DOCS / "summaries.md").read_text("utf-8"))
    (tmp_path / "my_notes.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("FLOODMARK_SUMMARISER", "my_notes:verdicts")
    async with hosted(BOTH) as runtime:
        agent = Agent(runtime)
        await agent.step(OPENING, *exchange("pytest", {}, "collected 44 items\n3 failed, 41 passed"))
        await agent.work(range(30))
        first = (await agent.blocks())[0]
    assert first.summariser == "verdicts"
    assert first.lines == [SummaryLine(seq=2, text="pytest: 3 failed, 41 passed", vital=True)]


async def test_its_lines_are_checked_and_it_may_be_async():
    async def summarise(job):
        return [TRUE_LINE, SummaryLine(seq=1, text="Receipt RC-9999 is filed.")]

    assert (await writer_of(summarise).write(JOB, 1000)).lines == [TRUE_LINE]


async def test_one_that_never_stops_giving_lines_is_bounded():
    def endless(job):
        while True:
            yield TRUE_LINE

    assert (await writer_of(endless).write(JOB, 1000)).lines == [TRUE_LINE]


async def test_a_block_takes_no_more_than_was_asked_for():
    def wordy(job):
        return [SummaryLine(seq=job.passages[0].seq, text="The till was balanced" + " again" * n) for n in range(200)]

    async with hosted(BOTH, summariser=wordy) as runtime:
        agent = Agent(runtime)
        await agent.work_until_asked()
        await agent.settled()
        request, block = (await agent.requests())[0], (await agent.blocks())[0]
    assert 0.7 * request.max_tokens < sum(count(line.text) for line in block.lines) <= request.max_tokens


@pytest.mark.parametrize(
    ("summariser", "failure"),
    [
        (lambda job: {}[job.passages[1].text], "raised"),
        (lambda job: None, "raised"),
        (lambda job: job.passages[1].text, "raised"),
        (lambda job: [], "empty"),
        (lambda job: [SummaryLine(seq=1, text="The till was short by 4,242.42.")], "unfaithful"),
    ],
)
async def test_a_failure_is_reported_by_kind_and_quotes_nothing(summariser, failure, caplog):
    notes = await writer_of(summariser).write(JOB, 1000)
    assert (notes.lines, notes.failure) == ([], failure)
    assert failure in caplog.text
    assert "RC-7000" not in caplog.text


async def test_calls_that_hang_are_given_up_and_do_not_pile_up():
    release = threading.Event()
    writer = writer_of(lambda job: release.wait(60), summary_timeout_seconds=0.05, summary_concurrency=1)
    failures = [(await writer.write(JOB, 1000)).failure for _ in range(3)]
    release.set()
    assert failures == ["timeout", "timeout", "busy"]


async def test_steps_go_on_while_it_hangs():
    release = threading.Event()
    async with hosted(BOTH, summariser=lambda job: release.wait(60) and []) as runtime:
        agent = Agent(runtime)
        await agent.work_until_asked(3)
        assert await agent.blocks() == []
        release.set()


@pytest.mark.parametrize("name", ["no_such_module:notes", "json:no_such_function", "math:pi"])
def test_a_name_that_leads_to_no_function_is_refused_at_the_start(name):
    with pytest.raises(ConfigurationError, match="summariser"):
        load_settings(summariser=name)
