"""A small agent run for the compactor's tests: checks of shops, with one odd order among ordinary ones."""

import json

from floodmark.providers import PROVIDERS
from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries.passages import passages_of
from tests.support.tables import SHAPES, orders

ODD_AMOUNT = "98765.43"


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def exchange(tool, arguments, result, text=None):
    call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": text, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]


def odd_table(shape="csv", rows=100):
    return exchange("list_orders", {"shop": "all"}, SHAPES[shape](orders(rows, {61: {"amount": ODD_AMOUNT}})))


def shop_check(number):
    notes = "The shelves were counted and the till was balanced by the evening shift. " * 16
    return exchange("check_shop", {"shop": f"shop_{number:03}"}, f"Receipt RC-{7000 + number} is filed.\n{notes}")


def shop_checks(count):
    return [message for number in range(count) for message in shop_check(number)]


def job_of(messages, max_tokens=400, instruction=""):
    provider = PROVIDERS["openai"]
    passages = passages_of(provider, ((seq, provider.side(each), each) for seq, each in enumerate(messages)))
    return SummaryJob(passages, instruction, max_tokens)
