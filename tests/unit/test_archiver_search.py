import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodmark.errors import ConfigurationError
from floodmark.recall_tool import READ_BACK_HEADER, RECALL_TOOL
from floodmark_archiver.search.corpus import Likeness, Shelf
from floodmark_archiver.search.passages import PASSAGE_BYTES, searchable, spans_of
from floodmark_archiver.search.ranking import rank
from floodmark_archiver.search.segments import LARGEST_MERGED_BYTES, Segment, Text, merge_count, merged, segments_of
from floodmark_archiver.search.terms import query_terms
from tests.support.histories import histories

ROUTINE = [
    *(f"Step {n} done: the report builder read the next file and will continue. Tests look good." for n in range(20)),
    *(f"第{n}步已经完成，接下来继续处理文件，测试都通过了。" for n in range(20)),
]


def shelf_of(texts, **fields):
    segments = list(segments_of(Text(seq, seq, text) for seq, text in enumerate(texts)))
    return Shelf(segments, **{"spans": [(0, len(texts))]} | fields)


def search(texts, query, limit=5, **options):
    found = rank([shelf_of(texts)], query_terms(query), limit=limit, **options)
    return [texts[each.seq][each.start : each.end] for each in found]


def among_routine(text):
    return [*ROUTINE[:10], text, *ROUTINE[10:]]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("请把会议纪要发到飞书群里", "纪要"),
        ("生产数据库的端口改成了5433", "数据库用的是哪个端口？"),
        ("生产数据库的端口改成了5433", "５４３３"),
        ("我家的猫叫团子", "猫"),
        ("请用Redis做缓存", "redis"),
        ("会議の議事録を送ってください", "議事録"),
        ("회의록을 보내주세요", "회의록"),
        ("We migrated the invoices overnight.", "invoice migrations"),
        ("def parse_config_value(raw):", "parseConfigValue"),
        ("class HTTPRetryPolicy:", "retry policy"),
        ("see src/billing/tax_rules.py", "tax_rules.py"),
        ("Order INV-2024-0917 was refunded", "inv-2024-0917"),
        ("The total came to $1,284,550.75", "1284550.75"),
        ("Meet at the Café Zürich", "cafe zurich"),
        ("Пароль лежит в сейфе", "пароль"),
        ('write({"text": "x = 1\\nrollback()"})', "rollback"),
    ],
)
def test_a_fact_is_found_as_people_would_ask_for_it(text, query):
    assert search(among_routine(text), query)[0] == text


def test_an_identifier_outranks_its_look_alikes():
    texts = [f"Order INV-2024-{n:04} was shipped" for n in range(900, 930)]

    assert search(texts, "What happened to order INV-2024-0905?")[0] == texts[5]


def test_a_hit_is_the_best_passage_of_a_long_message():
    rows = [f"row {n}: pressure nominal\n" for n in range(5000)]
    rows[3777] = "row 3777: gasket ruptured\n"

    [hit] = search(among_routine("".join(rows)), "gasket")

    assert "gasket ruptured" in hit
    assert len(hit) <= PASSAGE_BYTES


@pytest.mark.parametrize("query", ["zeppelin", "?!", "the of and", "\x00", '" OR * NEAR('])
def test_no_shared_word_is_no_hit(query):
    assert search(ROUTINE, query) == []


@pytest.mark.parametrize("texts", [[], [""], ["..."]])
@pytest.mark.parametrize("relevant_only", [False, True])
def test_a_history_without_words_has_no_hit(texts, relevant_only):
    assert search(texts, "anything else", relevant_only=relevant_only) == []


def test_the_later_of_two_equal_matches_comes_first():
    assert search(["The port is 5433", *ROUTINE, "The port is 6543"], "port")[0] == "The port is 6543"


def test_spans_exclusions_and_times_filter_hits():
    shelf = shelf_of(["walrus"] * 10, spans=[(0, 3), (6, 10)], exclude=[7])

    found = rank([shelf], query_terms("walrus"), limit=10, since=1, until=8)

    assert sorted(each.seq for each in found) == [1, 2, 6, 8]


@pytest.mark.parametrize(
    "query",
    [
        "continue",
        "Thanks, go ahead with the next step.",
        "Write a poem about the sea for my report",
        "继续",
        "帮我写一首诗",
    ],
)
def test_nothing_is_relevant_to_small_talk_or_a_new_subject(query):
    texts = among_routine("Thanks. Go ahead and keep the staging deploy key in vault 7. 帮我订一张去上海的机票。")

    assert search(texts, query, relevant_only=True) == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The staging deploy key is in vault 7.", "Now remind me where we keep the key for deploying to staging."),
        ("客户的合同编号是HT-8842，下月到期。", "之前提到的合同编号是多少？"),
        ("E4471 came from the scheduler.", "Draft a long apology to customers, lawyers and investors about E4471."),
    ],
)
def test_only_the_evident_passage_is_relevant(text, query):
    assert search(among_routine(text), query, relevant_only=True) == [text]


def test_meaning_finds_what_shares_no_word_and_spares_what_has_no_vector():
    likeness = Likeness(np.array([0, 1, 9]), np.array([0, 0, 0]), np.array([0.05, 0.8, 0.9]))
    shelf = shelf_of(["weather", "automobile", "car"], likeness=likeness)

    assert [each.seq for each in rank([shelf], query_terms("car"), limit=5)] == [2, 1]


def test_escaped_chinese_in_arguments_is_searchable():
    call = {
        "id": "c",
        "function": {"name": "send", "arguments": json.dumps({"text": "会议纪要😀", "path": "c:\\ubad1"})},
    }

    assert (
        searchable("openai", {"role": "assistant", "tool_calls": [call]})
        == 'send({"text": "会议纪要😀", "path": "c:\\\\ubad1"})'
    )


def test_thinking_and_earlier_recalls_are_not_searchable():
    content = [
        {"type": "thinking", "thinking": "private", "signature": "s"},
        {"type": "tool_use", "id": "c", "name": RECALL_TOOL, "input": {"query": "walrus"}},
        {"type": "tool_result", "tool_use_id": "c", "content": f"{READ_BACK_HEADER}fm:1] walrus"},
        {"type": "text", "text": "half a character \ud83d"},
    ]

    assert searchable("anthropic", {"role": "assistant", "content": content}) == "half a character \ufffd"


@given(st.lists(st.sampled_from(["word ", "字", "。", "\n", "😀", "x" * 700, ". "]), max_size=400).map("".join))
def test_passages_cover_a_text_within_their_size(text):
    passages = [text[start:end] for start, end in spans_of(text)]

    assert "".join(passages) == text
    assert all(0 < len(passage.encode()) <= PASSAGE_BYTES for passage in passages)


@given(st.lists(st.text("ab c_D1字词", max_size=30), min_size=1, max_size=12).filter(any))
def test_merging_gives_the_index_that_one_pass_would(bodies):
    texts = [Text(seq, seq, body) for seq, body in enumerate(bodies)]
    parts = [Segment.from_bytes(segment.to_bytes()) for text in texts for segment in segments_of([text])]

    assert merged(parts).to_bytes() == next(segments_of(texts)).to_bytes()


def test_segments_stay_few_and_bounded():
    sizes = []
    for _ in range(20_000):
        keep = len(sizes) - merge_count(sizes, 500)
        sizes[keep:] = [sum(sizes[keep:]) + 500]

    assert len(sizes) < 30
    assert max(sizes) <= LARGEST_MERGED_BYTES


def test_an_index_of_another_version_asks_for_a_reindex():
    data = next(segments_of([Text(0, 0, "word")])).to_bytes()

    with pytest.raises(ConfigurationError, match="floodmark reindex"):
        Segment.from_bytes(b"\x02" + data[1:])


@settings(max_examples=20)
@given(histories(max_exchanges=8, max_result_tokens=1000, lone_surrogates=True))
def test_in_any_history_a_passage_finds_itself(history):
    texts = [searchable(history.format, message) for message in history.messages]
    shelf = shelf_of(texts)

    for seq, text in enumerate(texts):
        if text and (query := query_terms(text[slice(*spans_of(text)[-1])])):
            assert seq in [each.seq for each in rank([shelf], query, limit=len(texts))]
