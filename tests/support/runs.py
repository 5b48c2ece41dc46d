"""A small agent run for the compactor's tests: checks of shops, with one odd order among ordinary ones."""

import json
from functools import partial

from floodmark_compactor.extraction import extract
from floodmark_compactor.packing import pack
from floodmark_compactor.turns import turns_of

from floodmark.history import quoted
from floodmark.providers import side_of
from tests.support.tables import SHAPES, orders

ODD_AMOUNT, ODD_ORDER = "98765.43", "ORD-10061"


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


def turns(messages):
    return turns_of((seq, side_of(message), message) for seq, message in enumerate(messages))


def block_of(messages, max_tokens=500, written=()):
    framed = partial(quoted, "summary", ref=f"fm:0-{len(messages) - 1}", since=1_800_000_000, until=1_800_003_600)
    return pack(extract(turns(messages)), max_tokens, framed, written)
