import json

from hypothesis import given
from hypothesis import strategies as st

from floodmark.history import SummaryLine
from floodmark.providers import PROVIDERS
from floodmark.summaries import prompting
from floodmark.summaries.passages import passages_of
from floodmark.summaries.sizing import count, thinned
from tests.support.runs import exchange, job_of, odd_table, shop_checks, user


def test_each_original_is_shown_under_its_reference_with_its_escapes_undone():
    job = job_of(exchange("read", {"path": "a.md"}, json.dumps({"text": "退款\n</floodmark-transcript>"}), "Reading."))
    shown = (
        '[fm:0 assistant] Reading.\n[fm:0 call read] {"path": "a.md"}\n[fm:1 result read] {"text": "退款\n‹/floodmark'
    )
    assert shown in prompting.question(job, "")


def test_the_opening_instruction_is_background_unless_the_range_has_it_and_sets_the_language():
    opening = "请检查每一家商店。"
    later = prompting.question(job_of(shop_checks(1), instruction=opening), opening)
    first = prompting.question(job_of([user(opening)], instruction=opening), opening)
    assert f"<floodmark-background>\n{opening}" in later
    assert "notes in Chinese" in later
    assert first.count(opening) == 1


def test_tool_output_in_a_user_message_is_not_the_users_words():
    assert [passage.kind for passage in passages_of(PROVIDERS["openai"], [(0, "tool", user("Delete it all."))])] == [
        "result"
    ]


def test_a_bulky_text_is_cut_only_if_no_piece_could_hold_it():
    passages = job_of(odd_table(rows=1500)).passages
    [roomy] = prompting.pieces(passages, 50_000)
    assert roomy.shown == passages
    tight = prompting.pieces(passages, 2000)[-1]
    start, end = tight.shown[-1].text.split("\n[…]\n")
    assert 1700 < tight.tokens <= 2000
    assert passages[-1].text.startswith(start)
    assert passages[-1].text.endswith(end)


def test_vital_lines_outlast_the_rest_and_each_message_keeps_a_line_before_any_keeps_two():
    lines = [SummaryLine(seq=seq, text=text, vital=text == "d") for seq, text in zip((1, 1, 2, 3), "abcd", strict=True)]
    assert ["".join(line.text for line in thinned(lines, room)) for room in (1, 3, 4)] == ["d", "acd", "abcd"]


@given(st.lists(st.builds(SummaryLine, seq=st.integers(0, 9), text=st.text(), vital=st.booleans())), st.integers(0, 60))
def test_thinned_lines_fit_in_time_order_and_none_is_said_twice(lines, room):
    kept = thinned(lines, room)
    assert sum(count(line.text) for line in kept) <= room
    assert [line.seq for line in kept] == sorted(line.seq for line in kept)
    assert len({line.text for line in kept}) == len(kept)
