"""An agent whose past has been folded, and that takes each reply through its SDK's own stream helper."""

import json

from floodmark import RECALL_TOOL
from tests.support.gateway import TASK, log
from tests.support.histories import exchange, user
from tests.support.provider import Call, Reply

WINDOW = 12_000
MODELS = {"mock-model": {"window": WINDOW, "binds_thinking": True}}
STRICT = {"window": WINDOW, "bind_thinking": True, "alternate_roles": True, "unique_call_ids": False}
FOLDED_LINE = "shelf 0-17 holds 17 crates"
READ = Call("read", {"target": "next.log"})


def recall(format, **more):
    """A reply that asks for the first result."""
    first = Call(RECALL_TOOL, {"ref": "fm:2"})
    return Reply(**{"thinking": "I had better look."} | more | {"calls": [first, *more.get("calls", ())]})


def long_history(format, exchanges=32):
    reads = (exchange(format, "read", {"target": f"{number}.log"}, log(number)) for number in range(exchanges))
    return [user(format, TASK), *(message for each in reads for message in each)]


def history_sent(received):
    return received.body["input" if received.format == "responses" else "messages"]


def offers_recall(received):
    return RECALL_TOOL in json.dumps(received.body.get("tools"))


def follows(earlier, later):
    """Whether a provider's cache of one request serves the next."""
    before = history_sent(earlier)
    return earlier.body.get("tools") == later.body.get("tools") and history_sent(later)[: len(before)] == before


def results(format, calls, text="Nothing new."):
    if format == "anthropic":
        return [user(format, [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls])]
    if format == "openai":
        return [{"role": "tool", "tool_call_id": call, "content": text} for call in calls]
    return [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]


def kept(format, reply):
    """The messages that an agent keeps of an SDK's reply, and what it goes on with."""
    data = reply.model_dump(exclude_none=True, warnings=False)
    if format == "openai":
        messages = [data["choices"][0]["message"]]
        assert messages[0]["role"] == "assistant"
        calls = [call["id"] for call in messages[0].get("tool_calls", ())]
        assert data["choices"][0]["finish_reason"] == ("tool_calls" if calls else "stop")
    elif format == "anthropic":
        messages = [{"role": "assistant", "content": data["content"]}]
        calls = [block["id"] for block in data["content"] if block["type"] == "tool_use"]
        assert data["stop_reason"] == ("tool_use" if calls else "end_turn")
    else:
        messages = data["output"]
        calls = [item["call_id"] for item in messages if item["type"] == "function_call"]
    return messages + (results(format, calls) if calls else [user(format, "Go on.")])


def text_of(format, reply):
    if format == "anthropic":
        return "".join(block.text for block in reply.content if block.type == "text")
    return reply.output_text if format == "responses" else reply.choices[0].message.content or ""


def resource_of(format, sdk):
    return sdk.messages if format == "anthropic" else sdk.chat.completions if format == "openai" else sdk.responses
