"""What a model is shown of a result: plain text, and excerpts of it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodmark.facts.plain import is_laid_out, plain
from floodmark.tasks.paging import _piece
from floodmark_archiver.search.excerpts import Candidate, Lead, excerpts


def printed(text):
    envelope = json.dumps({"content": [{"type": "text", "text": text}], "isError": False}, indent=2)
    return f"meta=None content=[TextContent(type='text', text={envelope!r}, annotations=None)] isError=False"


def found(texts, *queries, shown="", room_bytes=700):
    leads = {query: dict.fromkeys(range(len(texts)), Lead(1)) for query in queries}
    return excerpts([Candidate(text) for text in texts], leads, shown, room_bytes)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (printed(json.dumps({"dish": "冬瓜", "price": 1.5})), "dish=冬瓜, price=1.5"),
        (json.dumps({"body": json.dumps({"city": "Bath, UK", "n": None})}), 'body={city="Bath, UK", n=null}'),
        ('{"total": 10.10, "id": 12345678901234567890123}', "total=10.10, id=12345678901234567890123"),
        (json.dumps({"path": "a.py", "code": 'if x:\n    y("\\n")'}), 'path=a.py\ncode=\nif x:\n    y("\\n")'),
        ('[{"a": 1}, {"a": 2}]', "- a=1\n- a=2"),
        ('{"content": [{"type": "text", "text": "No such file"}], "isError": true}', "[failed] No such file"),
        ('print("a\\n")\nC:\\new', 'print("a\\n")\nC:\\new'),
        ('id: 1\nhelp: "Say \\"hi\\"\\nand\\\n  \\ go"', 'id: 1\nhelp:\n  Say "hi"\n  and go'),
        ("[]", "[]"),
    ],
)
def test_plain_text_has_every_value_and_no_escapes(text, read):
    assert plain(text) == read


def test_json_with_a_gap_in_it_keeps_what_follows_the_gap():
    assert "walrus" in plain('{"a": [1, 2 ...cut... 9], "b": "the last walrus left", "c": 3}')


def test_only_text_that_reads_well_counts_as_laid_out():
    assert [is_laid_out(each) for each in ('{\n  "a": 1\n}', '{"a": 1}', printed("a\nb"))] == [True, False, False]


def test_a_value_comes_with_its_key_and_its_record():
    parts = [{"sku": f"S{n}", "note": "in stock and ready to ship " * 4} for n in range(12)]
    orders = [{"order": name, "parts": parts, "refund_due": due} for name, due in (("A1", 17.25), ("B2", 99.75))]
    [text] = found([plain(json.dumps(orders))], "B2 refund due", room_bytes=300).values()
    assert "order=B2" in text
    assert "refund_due=99.75" in text
    assert "17.25" not in text


def test_a_row_comes_with_its_header():
    rows = ["| day | close |", "|---|---|", *(f"| d{n}   | {n}.5 |" for n in range(300))]
    [text] = found(["\n".join(rows)], "d217").values()
    assert text.startswith("|day|close|\n…\n")
    assert "|d217|217.5|" in text


def test_nothing_is_said_twice_nor_what_is_shown():
    pump, valve = "The pump runs at 40 bar.", "The valve opens at 12 bar."
    assert list(found([pump, pump, valve], "bar", shown=f"fm:2 user: {valve}").values()) == [pump]


def test_each_query_gets_its_turn_within_the_room():
    texts = [*(f"Pump {n} is loud, a loud pump. " * 5 for n in range(30)), "The walrus left."]
    chosen = found(texts, "loud pump", "walrus")
    assert chosen[30] == "The walrus left."
    assert len("".join(chosen.values()).encode()) <= 700


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text("ab 。字\n😀", max_size=400), min_size=1, max_size=5), st.integers(1, 4))
def test_pieces_add_up_to_the_texts(texts, pieces):
    joined = {}
    for piece in range(pieces):
        for position, text in _piece([each.encode() for each in texts], piece, pieces):
            joined[position] = joined.get(position, "") + text
    assert joined == dict(enumerate(texts))
