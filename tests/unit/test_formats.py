"""The less common shapes that the providers' SDKs define."""

import base64
import random

import pytest

from floodmark.errors import Rejected
from floodmark.providers import PROVIDERS
from tests.support.histories import exchange
from tests.support.stepping import Bench, prose, shown

ASK = {"role": "user", "content": "Audit the ledger."}
CIPHERTEXT = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
SCHEMA = {"type": "object", "properties": {"invoice_number": {"type": "string"}}}
TOOL = {"type": "function", "name": "find", "parameters": SCHEMA}


def cuts(format, history):
    """The positions before which the history may be cut."""
    pairing, found = PROVIDERS[format].pairing(), []
    for position, message in enumerate(history):
        PROVIDERS[format].check(message, position)
        if pairing.admit(PROVIDERS[format].side(message), PROVIDERS[format].parts(message), "a message"):
            found.append(position)
    pairing.finish()
    return found


def call(name, **fields):
    return {"type": "function_call", "call_id": name, "name": "read", "arguments": "{}", **fields}


def output(name, text="done"):
    return {"type": "function_call_output", "call_id": name, "output": text}


def use(name):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": "build", "input": {}}]}


def result(name, content="done", **fields):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": name, "content": content, **fields}]}


def program(n, text="done"):
    caller = {"type": "program", "caller_id": f"p{n}"}
    return [
        {"type": "program", "id": f"pr{n}", "call_id": f"p{n}", "code": "read(); read()", "fingerprint": "f"},
        *(item for name in (f"a{n}", f"b{n}") for item in (call(name, caller=caller), output(name, text))),
        {"type": "program_output", "id": f"po{n}", "call_id": f"p{n}", "result": "2", "status": "completed"},
    ]


def slow_call(n, text="done"):
    reply = {"role": "assistant", "content": "Waiting."}
    return [use(f"s{n}"), result(f"s{n}", text, status="running"), reply, result(f"s{n}", text, status="completed")]


def test_a_program_stays_with_its_calls_and_its_output():
    assert cuts("responses", [ASK, *program(1), *program(2)]) == [1, 7]


def test_a_call_after_a_servers_tool_search_stays_with_its_reasoning():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    search = {"type": "tool_search_call", "execution": "server", "arguments": {}}
    found = {"type": "tool_search_output", "execution": "server", "tools": [TOOL]}
    assert cuts("responses", [ASK, reasoning, search, found, call("a"), output("a")]) == [1]
    assert "invoice_number" in PROVIDERS["responses"].parts(found)[0].text


def test_a_running_call_takes_results_until_it_ends():
    assert cuts("anthropic", [ASK, *slow_call(1), *slow_call(2)[:2]]) == [1, 5]
    with pytest.raises(Rejected, match="orphan_result"):
        cuts("anthropic", [ASK, *slow_call(1), result("s1")])
    assert PROVIDERS["anthropic"].parts(result("a", status="failed"))[0].failed


def test_an_output_that_forgot_its_call_id_is_refused():
    with pytest.raises(Rejected, match="call_id"):
        cuts("responses", [ASK, {"type": "function_call_output", "output": "done"}])


def thought(n, text):
    details = [{"type": "reasoning.text", "text": text, "signature": "s"}]
    return [{"role": "assistant", "content": None, "reasoning": text, "reasoning_details": details}, ASK]


ODD_RUNS = {
    "program": ("responses", program),
    "running call": ("anthropic", slow_call),
    "signed chat thinking": ("openai", thought),
    "output with no call": ("responses", lambda n, t: [{"type": "function_call_output", "name": "feed", "output": t}]),
    "more tools": ("responses", lambda *_: [{"type": "additional_tools", "role": "developer", "tools": [TOOL]}]),
    "new settings": ("responses", lambda *_: [{"type": "configuration_update", "reasoning": {"effort": "low"}}]),
    "new effort": ("anthropic", lambda *_: [{"role": "system", "output_config": {"effort": "low"}}]),
}


@pytest.mark.parametrize(("format", "odd"), ODD_RUNS.values(), ids=ODD_RUNS)
def test_a_long_run_of_a_rare_shape_is_compacted_and_stays_paired(format, odd):
    history, ends = [ASK], []
    for n in range(14):
        history += [*odd(n, prose(300, n)), *exchange(format, "read", {"path": f"{n}.txt"}, prose(400, n))]
        ends.append(len(history))
    with Bench(format=format, window=5000, max_output_tokens=200) as bench:
        for context in bench.walk(history, ends):
            assert context["status"] == "ok"
            assert cuts(format, context["messages"])
        assert "fm:" in shown(context)
        assert bench.history() == history


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Hmm.", "reasoning_details": [{"type": "reasoning.text", "text": "Hmm.", "signature": "s"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}]},
    ],
)
def test_signed_thinking_in_a_chat_message_counts_once_is_not_read_back_and_goes_whole(fields):
    message = {"role": "assistant", "content": "Yes.", **fields}
    assert [(part.kind, part.text) for part in PROVIDERS["openai"].parts(message)] == [
        ("thinking", "Hmm."),
        ("text", "Yes."),
    ]
    assert PROVIDERS["openai"].readable(message) == "Yes."
    assert PROVIDERS["openai"].rewrite(message, {0: None}) == {"role": "assistant", "content": "Yes."}


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": CIPHERTEXT}]},
        {"images": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{CIPHERTEXT}"}}]},
        {"content": [{"type": "code_execution_tool_result", "content": {"encrypted_stdout": CIPHERTEXT}}]},
    ],
)
def test_ciphertext_and_pictures_are_measured_and_not_read_as_text(fields):
    [part] = PROVIDERS["openai"].parts({"role": "assistant", **fields})
    assert not part.text and 0 < part.sealed_chars <= len(CIPHERTEXT)


def test_a_shortened_text_keeps_no_spans_of_the_old_one():
    cited = {"type": "output_text", "text": "Long.", "annotations": [{"type": "url_citation", "end_index": 900}]}
    [block] = PROVIDERS["responses"].rewrite({"role": "assistant", "content": [cited]}, {0: "…"})["content"]
    assert block == {"type": "output_text", "text": "…", "annotations": []}
    cited = {"type": "text", "text": "Long.", "citations": [{"type": "char_location", "document_index": 0}]}
    [block] = PROVIDERS["anthropic"].rewrite({"role": "assistant", "content": [cited]}, {0: "…"})["content"]
    assert block == {"type": "text", "text": "…"}


def test_a_masked_search_result_is_still_a_search_result():
    found = {
        "type": "search_result",
        "source": "wiki",
        "title": "Tides",
        "content": [{"type": "text", "text": "Long."}],
    }
    masked = PROVIDERS["anthropic"].rewrite(result("a", [found, found]), {1: "…"})
    assert masked == result("a", [found | {"content": [{"type": "text", "text": "…"}]}, found])


@pytest.mark.parametrize("marker", ["cache_control", "prompt_cache_breakpoint"])
def test_moving_a_cache_marker_does_not_make_another_message(marker):
    marked = {"role": "user", "content": [{"type": "input_text", "text": ASK["content"], marker: {"ttl": "30m"}}]}
    assert PROVIDERS["openai"].digest(marked) == PROVIDERS["openai"].digest(ASK)
