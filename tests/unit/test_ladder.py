"""Intake, L1 and L4, with the failures that users of other context managers reported."""

import json

import pytest

from floodmark.history import Summary
from floodmark.history.summary import SummaryLine
from floodmark.recall_tool import RECALL_TOOL
from floodmark.settings import load_settings
from floodmark.tasks.records import block_row, dump
from tests.support.histories import assistant, exchange, tool_schema, user
from tests.support.provider import FORMATS, refusal
from tests.support.stepping import Bench, kinds, long_run, prose, request_of, shown

ASK = user("", "Audit the ledger.")


@pytest.fixture
def bench():
    with Bench(window=4000) as bench:
        yield bench


@pytest.mark.parametrize("format", FORMATS)
def test_a_call_and_its_oversized_result_stay_or_leave_together(format):
    history = [ASK, *exchange(format, "read", {}, prose(3000)), assistant(format, "Read."), user(format, "Go on.")]
    with Bench(format=format, window=1100, max_output_tokens=100) as bench:
        assert refusal(format, request_of(bench.step(history)), window=1100) is None


def test_tools_and_the_system_prompt_count():
    history = [{"role": "system", "content": prose(1000)}, *long_run(exchanges=10)[0]]
    with Bench(window=9000, max_output_tokens=1000, tools=[tool_schema("openai", "a", prose(4500))]) as bench:
        context = bench.step(history)
        assert context["level"] > 0
        assert refusal("openai", request_of(context), window=9000) is None


def test_chinese_is_counted_by_a_real_tokenizer():
    turns = ["".join(chr(0x4E00 + (37 * n + 11 * i) % 3000) for i in range(500)) for n in range(41)]
    history = [(assistant if n % 2 else user)("", text) for n, text in enumerate(turns)]
    with Bench(window=9000, max_output_tokens=1000) as bench:
        context = bench.step(history)
        assert refusal("openai", request_of(context), window=9000) is None
        assert context["messages"][-2:] == history[-2:]


def test_usage_from_before_a_compaction_does_not_cause_another():
    history, ends = long_run(exchanges=22)
    with Bench(window=9000, max_output_tokens=1000) as bench:
        bench.step(history[: ends[8]])
        usage = {"prompt_tokens": bench.info().budget.total + 50}
        assert bench.step(history[ends[8] :], offset=ends[8], usage=usage)["level"] == 1
        total = bench.info().budget.total
        context = bench.step([user("", "And the totals?")], offset=len(history), usage={"prompt_tokens": 7600})
        assert context["actions"] == []
        assert context["budget"]["total"] < total + 20


def test_reported_usage_corrects_the_count(bench):
    history, ends = long_run(exchanges=3)
    counted = bench.step(history[: ends[2]])["budget"]["total"]
    context = bench.step(history[ends[2] :], offset=ends[2], usage={"prompt_tokens": counted + 400})
    with Bench(window=4000) as plain:
        assert context["budget"]["total"] == plain.step(history)["budget"]["total"] + 400


def test_marks_are_shares_of_what_the_reserve_leaves():
    history, _ = long_run(exchanges=66, tokens=1000)
    with Bench(window=131_072, max_output_tokens=65_536) as bench:
        context = bench.step(history)
        assert (context["level"], context["budget"]["limit"]) == (1, 58_982)
        assert context["budget"]["total"] < 58_982


def test_one_compaction_leaves_room_for_many_small_steps():
    history, _ = long_run(exchanges=50)
    with Bench(window=16_000) as bench:
        before = bench.step(history)
        assert before["level"] == 1
        for n in range(20):
            history += exchange("openai", "stat", {"path": f"f{n}"}, "ok")
            context = bench.step(history)
            assert context["messages"] == before["messages"] + history[-2:]
            before = context


def test_the_latest_read_of_a_file_being_edited_is_spared():
    source = "\n".join(f"def handler_{n}(request): return route(request, retries={n})" for n in range(50))
    history = [ASK, *exchange("openai", "read", {"path": "src/app.py"}, source)]
    for n in range(30):
        history += exchange("openai", "search", {"query": f"topic {n}"}, prose(300, n))
        if n % 4 == 0:
            history += exchange("openai", "edit", {"path": "src/app.py", "old": f"a\nb\n{n}", "new": "c\nd\ne"}, "ok")
    with Bench(window=8000) as bench:
        *_, context = bench.walk(history, range(1, len(history) + 1, 2))
        assert context["level"] == 1
        assert source in shown(context)


def test_a_result_over_its_tools_limit_is_clamped_and_stays_json(bench):
    result = json.dumps([{"id": n, "note": prose(40, n)} for n in range(20)])
    limits = {"list": {"max_tokens": 200, "fields": ["id"]}}
    context = bench.step([ASK, *exchange("openai", "list", {}, result)], tool_limits=limits)
    assert (context["level"], kinds(context)) == (0, ["clamped"])
    assert "fm:2" in json.dumps(json.loads(context["messages"][-1]["content"]))


def test_a_read_back_comes_in_pages_and_is_not_clamped_again(bench):
    original = prose(9000)
    history = [ASK, *exchange("openai", "read", {}, original)]
    assert "clamped" in kinds(bench.step(history, tool_limits={"*": 100}, recall_tool=True))
    pages = bench.read("fm:2")
    assert all(any(line in page for page in pages) for line in original.splitlines())
    for number, page in enumerate(pages[:6]):
        history += exchange("openai", RECALL_TOOL, {"ref": "fm:2", "page": number + 1}, page)
        assert bench.step(history)["messages"][-1]["content"] == page


@pytest.mark.parametrize(
    ("rule", "withdrawal", "chatter"),
    [
        (
            "Always indent with tabs.",
            "Forget what I said about tabs, use spaces from now on.",
            "How did shop {} do on day {}? ",
        ),
        ("以后所有金额都必须保留两位小数。", "金额不用再保留两位小数了，改成整数。", "第{}家店第{}天卖得怎么样？"),
    ],
)
def test_a_rule_and_its_withdrawal_outlive_user_turns_ten_times_the_window(bench, rule, withdrawal, chatter):
    history = []
    for n in range(250):
        words = [chatter.format(n, day) for day in range(16)]
        words.insert(8, {20: rule, 90: withdrawal}.get(n, ""))
        history += [user("", " ".join(words)), assistant("", "Fine.")]
    *_, context = bench.walk(history, range(1, len(history), 2))
    assert 0 < shown(context).index(rule) < shown(context).index(withdrawal)


def test_bulk_pasted_into_the_opening_turn_gives_way_and_its_words_stay(bench):
    opening = f"Find the slow query.\n```\n{prose(1800)}\n```\nNever touch the production database."
    history, _ = long_run(opening=opening)
    context = bench.step([*history, assistant("", "Found."), user("", "Now fix it.")])
    assert all(text in shown(context) for text in ("Find the slow query.", "Never touch the production", "fm:0"))
    assert "part 50 was read" not in context["messages"][0]["content"]


def test_required_state_over_the_limit_is_sent_if_it_surely_fits(bench):
    context = bench.step([user("", prose(3450))], max_output_tokens=300)
    assert context["budget"]["limit"] < context["budget"]["total"] <= 3700
    assert context["status"] == "ok"


def test_an_instruction_too_large_pauses_and_each_option_resumes():
    history = [ASK, *exchange("openai", "read", {"path": "a.txt"}, "ok"), user("", prose(6000))]
    for choice in range(2):
        with Bench(window=4000) as bench:
            paused = bench.step(history)
            assert (paused["status"], paused["level"], "messages" in paused) == ("paused", 4, False)
            assert paused["pause"]["done"] == ["fm:1 read(a.txt)"]
            assert bench.step(history, meter=bench.new_meter())["pause"]["id"] == paused["pause"]["id"]
            option = paused["pause"]["options"][choice]
            context = bench.step(resume=option | {"instruction": "Be brief."})
            assert (prose(6000) in shown(context)) == ("window" in option)
            assert all(text in shown(context) for text in ("Be brief.", "Done: fm:1 read(a.txt)"))
            later = bench.step([assistant("", "Yes."), user("", "More.")], offset=4)
            assert (later["status"], later["budget"]["window"]) == ("ok", option.get("window", 4000))


def test_a_paused_task_goes_on_once_it_fits(bench):
    pause_id = bench.step([ASK, assistant("", "Yes."), user("", prose(6000))])["pause"]["id"]
    assert bench.step([assistant("", "Hm."), user("", prose(5000))], offset=3)["pause"]["id"] == pause_id
    context = bench.step([assistant("", "Hm."), user("", "Just the totals.")], offset=5)
    assert (context["status"], bench.info().status, bench.info().pause) == ("ok", "active", None)


def test_a_system_prompt_larger_than_the_window_pauses(bench):
    assert bench.step([ASK], system=prose(5000))["pause"]["reason"] == "cannot_fit"


def test_an_agent_that_reads_the_same_files_for_ever_is_paused_until_resumed(bench):
    history, context = [ASK], {"status": "ok"}
    while context["status"] == "ok":
        assert len(history) < 200
        n = len(history) // 2 % 8
        history += exchange("openai", "read", {"path": f"f{n}.txt"}, prose(500, n))
        last, context = context, bench.step(history)
    assert all(f"f{n}.txt" in shown(last) for n in range(8))
    assert context["pause"]["reason"] == "thrashing"
    assert bench.step([*history, assistant("", "Hm."), user("", "Go.")])["pause"]["id"] == context["pause"]["id"]
    assert bench.step(resume={})["status"] == "ok"


def test_a_larger_model_is_used_sooner_than_a_pause_and_left_when_there_is_room():
    models = {"small": {"window": 4000}, "large": {"window": 16_000, "tokenizer": "cl100k_base"}}
    with Bench({"models": models, "route": ["small", "large"]}, model="small") as bench:
        history = [ASK, assistant("", "Yes."), user("", prose(6000))]
        context = bench.step(history)
        assert (context["model"], context["budget"]["window"], kinds(context)[-1]) == ("large", 16_000, "routed")
        history += [assistant("", "Read."), *long_run(exchanges=20)[0]]
        models = [context["model"] for context in bench.walk(history, range(5, len(history) + 1, 2))]
        assert (models[0], models[-1]) == ("large", "small")


def listing(first, last):
    return "\n".join(f"{n:6}→    total_{n} = price_of(item_{n}) * quantity[{n}]" for n in range(first, last))


def test_a_spared_listing_shows_each_line_once_and_says_where_it_starts():
    history, _ = long_run(exchanges=16)
    for first, last in ((100, 140), (120, 160)):
        history += exchange("openai", "read", {"path": "cart.py", "offset": first}, listing(first, last))
    history += exchange("openai", "bash", {"command": "ls"}, "cart.py")
    with Bench(window=8000) as bench:
        text = shown(bench.step(history))
    assert [text.count(f"    total_{n} = price_of") for n in range(100, 160)] == [1] * 60
    assert ("→    total" in text, "from line 100]" in text, "repeated lines left out" in text) == (False, True, True)


def test_a_block_that_is_late_repeated_or_of_another_branch_does_no_harm():
    history, ends = long_run(exchanges=60)
    with Bench({"summary_model": "any"}, window=8000) as bench:
        key = bench.tasks.key(bench.task_id)
        list(bench.walk(history, ends[:30]))
        bench.step(exchange("openai", "read", {"path": "turn.txt"}, "Back."), offset=ends[12])
        state = bench.run(bench.runtime.records.existing(key))
        live, *abandoned = state.requested
        for first, last in state.requested:
            lines = [SummaryLine(seq=last, text=f"BLOCK-{first}.")]
            block = Summary(first=first, last=last, lines=lines, text="", summariser="any", source_tokens=900, tokens=5)
            assert bench.run(bench.runtime.records.annotate(key, state, {block_row(first, last): dump(block)}))
        *_, context = bench.walk(bench.history() + history[ends[12] :], [end + 2 for end in ends[12:]])
    assert (context["level"], shown(context).count(f"BLOCK-{live[0]}.")) == (2, 1)
    assert abandoned
    assert not any(f"BLOCK-{first}." in shown(context) for first, _ in abandoned)


@pytest.mark.parametrize("given", [{"start_mark": 0.5}, {"warning_mark": 0.95}])
def test_marks_that_the_release_accepted_are_still_accepted(given):
    for settings in (load_settings(**given), load_settings(task_types={"audit": given})):
        policy = settings.policy("audit")
        assert policy.target_mark < policy.start_mark < policy.warning_mark
        assert given.items() <= policy.model_dump().items()
