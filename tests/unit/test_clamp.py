import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodmark import jsontext
from floodmark.tokens import tokenizer_named
from floodmark_meter.clamp import shorten_arguments, shorten_result
from tests.support.tables import SHAPES, orders


def count(text):
    return tokenizer_named("o200k_base").count(text)


def clamped(text, max_tokens=400, **options):
    shown = shorten_result(text, max_tokens=max_tokens, count=count, ref="fm:12", **options)
    assert count(shown) <= max_tokens
    assert "fm:12" in shown
    return shown


def prose(lines):
    words = ["tide", "harbour", "rope", "gull", "mast", "keel", "sand", "pier", "fog", "net", "oar"]
    return [" ".join(words[at // 11**place % 11] for place in range(4)) + " by the quay." for at in range(lines)]


def test_text_keeps_its_head_its_tail_and_the_telling_middle():
    lines = prose(2000)
    lines[900], lines[1300] = "IMPORTANT: the lock closes at dusk.", "注意：夜间禁止入港。"
    shown = clamped("\n".join(lines))
    assert all(lines[at] in shown for at in (0, 900, 1300, 1999))


def test_every_line_is_shown_or_named_in_a_gap():
    lines = prose(2000)
    lines[900] = "IMPORTANT: the lock closes at dusk."
    restored = []
    for line in clamped("\n".join(lines)).split("\n")[1:]:
        gap = re.fullmatch(r"\[… lines? (\d+)(?:-(\d+))? omitted]", line)
        restored += lines[int(gap[1]) - 1 : int(gap[2] or gap[1])] if gap else [line]
    assert restored == lines


def test_a_clamped_result_says_what_is_missing_and_how_to_get_it():
    notice = clamped("\n".join(prose(2000)), tokens=18_000, hint="Read it with recall.").split("\n")[0]
    assert all(part in notice for part in ("2,000 lines", "18,000 tokens", "fm:12", "Read it with recall."))


def test_code_keeps_its_signatures():
    body = "".join(f"    value = step(value, {at})\n" for at in range(60))
    shown = clamped("".join(f"def stage_{at}(value):\n{body}    return value\n" for at in range(15)), 600)
    assert all(f"def stage_{at}(value):" in shown for at in range(15))


def test_a_log_keeps_its_stack_trace_and_its_verdict():
    noise = [f"12:00:{at % 60:02} INFO request {at} served" for at in range(3000)]
    trace = ["Traceback (most recent call last):", '  File "pay.py", line 9, in charge', "KeyError: 'currency'"]
    shown = clamped("\n".join([*noise, *trace, *noise, "1 failed, 80 passed in 3s"]))
    assert "\n".join(trace) in shown
    assert shown.endswith("1 failed, 80 passed in 3s")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("max_tokens", [200, 1000])
def test_an_outlier_is_shown_with_its_row(shape, max_tokens):
    shown = clamped(SHAPES[shape](orders(800, {471: {"amount": "98765.43"}})), max_tokens)
    assert "98765.43" in shown
    assert "ORD-10471" in shown
    assert count(shown) > 0.6 * max_tokens


def test_json_keeps_its_shape_and_its_errors():
    value = {"rows": orders(800), "next": "cursor-9", "error": {"code": "PARTIAL"}}
    shown = json.loads(clamped(json.dumps(value)))
    assert (shown["next"], shown["error"], shown["rows"][0]) == ("cursor-9", value["error"], value["rows"][0])
    assert any("of 800 omitted" in row for row in shown["rows"] if isinstance(row, str))


def test_json_numbers_keep_every_digit():
    text = f'{{"id": 12345678901234567890123, "rate": 0.10, "rows": {json.dumps(orders(800))}}}'
    assert '"id":12345678901234567890123,"rate":0.10' in clamped(text)


def test_json_lines_stay_one_object_a_line():
    assert all(isinstance(json.loads(line), dict) for line in clamped(SHAPES["json lines"](orders(800))).split("\n"))


def test_chosen_fields_are_all_that_rows_keep():
    rows = json.loads(clamped(SHAPES["json"](orders(800)), fields=["id", "city"]))["items"]
    assert {tuple(row) for row in rows if isinstance(row, dict)} == {("id", "city")}
    assert clamped(SHAPES["csv"](orders(800)), fields=["id", "city"]).startswith("id,city\nORD-10000,")


@pytest.mark.parametrize(("shape", "delimiter"), [("csv", ","), ("excel csv", ","), ("tsv", "\t")])
def test_a_table_still_parses_with_its_header(shape, delimiter):
    shown = clamped(SHAPES[shape](orders(800, {9: {"amount": "98765.43"}})))
    header, *rows = csv.reader(io.StringIO(shown, newline=""), delimiter=delimiter)
    assert header == ["id", "city", "amount", "status"]
    assert {len(row) for row in rows} == {4}


def test_a_cell_with_line_breaks_is_never_cut_in_two():
    text = "id,note,amount\n" + "".join(f'{at},"first, and\nsecond",{at % 7}\n' for at in range(900))
    rows = list(csv.reader(io.StringIO(clamped(text))))[1:]
    assert {row[1] for row in rows} == {"first, and\nsecond", ""}


def test_arguments_keep_their_keys_and_short_values():
    arguments = {"content": "\n".join(prose(900)), "path": "docs/harbour.md", "overwrite": True}
    shown = json.loads(shorten_arguments(json.dumps(arguments), max_tokens=80, count=count, ref="fm:3"))
    assert shown | {"content": arguments["content"]} == arguments
    assert "fm:3" in shown["content"]


def test_arguments_that_fit_are_unchanged():
    assert shorten_arguments('{"a":  1}', max_tokens=80, count=count, ref="fm:3") == '{"a":  1}'


PIECES = st.sampled_from(
    [*'{}[]",:|\t\n\r .\\', "1", "1e999", "NaN", "error: x", "def f(", "失败", "🌊", "\0", "a" * 300]
)
TEXTS = st.lists(PIECES | st.text(max_size=4), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: (
        st.tuples(st.lists(inner, max_size=4), st.integers(1, 9)).map(lambda pair: pair[0] * pair[1])
        | st.dictionaries(TEXTS | st.sampled_from(["error", "id", "_floodmark", "…"]), inner, max_size=4)
    ),
    max_leaves=8,
)
SIZES = st.integers(40, 500)
FIELDS = st.lists(st.sampled_from(["id", "a.b", "", "[*]", "error"]), max_size=2)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(TEXTS, st.integers(1, 40)), max_size=4),
    SIZES,
    st.sampled_from(["auto", "text", "json", "table", "code", "log"]),
    FIELDS,
)
def test_any_text_of_any_kind_fits(runs, max_tokens, kind, fields):
    text = "".join(f"{line}\n" * times for line, times in runs)
    assert clamped(text, max_tokens, kind=kind, fields=fields) == clamped(text, max_tokens, kind=kind, fields=fields)


@settings(max_examples=200)
@given(VALUES, SIZES, FIELDS)
def test_any_json_still_parses_strictly(value, max_tokens, fields):
    assert isinstance(jsontext.decode(clamped(json.dumps([value]), max_tokens, fields=fields)), dict)


@given(VALUES.map(json.dumps) | TEXTS, SIZES)
def test_any_arguments_become_an_object_that_fits(arguments, max_tokens):
    shown = shorten_arguments(arguments, max_tokens=max_tokens, count=count, ref="fm:3")
    assert isinstance(jsontext.decode(shown), dict)
    assert count(shown) <= max_tokens


@pytest.mark.parametrize("depth", [30, 500, 100_000])
def test_deep_nesting_is_clamped(depth):
    assert clamped('{"a":[' * depth + "1" + "]}" * depth)


def test_past_the_reach_of_close_reading_a_table_parses_and_says_how_much_is_left():
    shown = clamped("id,amount\n" + "a,1\n" * 300_000)
    assert {len(row) for row in csv.reader(io.StringIO(shown))} == {2}
    assert "199,999 rows of 2 columns, then 100,001 more lines" in shown


def test_json_with_too_many_values_to_read_is_quoted_in_json():
    assert json.loads(clamped("[" + "1," * 2_100_000 + "2]"))["text"].endswith("1,2]")


def test_a_failure_is_found_past_the_reach_of_close_reading():
    noise = "12:00:00 INFO fine\n" * 250_000
    assert "fatal: disk full" in clamped(f"{noise}fatal: disk full\n{noise}")
