"""A generated run in each format: an agent checks one shop a turn, and its user now and then sets a rule."""

import json
import random

SYSTEM = "You audit shops for a retail chain."
OPENING = "Audit every shop in the Harbour region, and list the tills that do not balance."
RULES = {2: "Never issue a refund above 200 euros without asking me first.", 4: "以后所有金额都必须保留两位小数。"}
PIN = "The audit closes on 30 June."
MUST_STAY = (OPENING, *RULES.values(), PIN)
_GOODS = ["lamps", "kettles", "rugs", "clocks", "towels", "mirrors", "baskets", "candles", "stools", "teapots"]
_SCHEMA = {"type": "object", "properties": {"shop": {"type": "string"}}}
_TOOL = {"name": "check_shop", "description": "A shop's books."}
TOOLS = {
    "openai": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}],
    "anthropic": [_TOOL | {"input_schema": _SCHEMA}],
    "responses": [_TOOL | {"type": "function", "parameters": _SCHEMA}],
}


def receipt(number):
    return f"RC-{7000 + 13 * number}"


def _books(number):
    """The fourth shop's are too long for the window."""
    chance = random.Random(number)
    lines = [
        f"Aisle {aisle}: {chance.randrange(90)} {chance.choice(_GOODS)} were counted by the evening shift."
        for aisle in range(400 if number == 3 else 14)
    ]
    return "\n".join([f"Receipt {receipt(number)} is filed. The till holds {chance.randrange(9000)}.50 euros.", *lines])


def _exchange(format, number):
    call_id, arguments, books = f"call_{number}", {"shop": f"shop_{number:03}"}, _books(number)
    call, words = {"name": "check_shop", "arguments": json.dumps(arguments)}, f"Next is shop {number}."
    if format == "openai":
        calls = [{"id": call_id, "type": "function", "function": call}]
        return [
            {"role": "assistant", "content": words, "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": books},
        ]
    if format == "anthropic":
        use = {"type": "tool_use", "id": call_id, "name": "check_shop", "input": arguments}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": words}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": books}]},
        ]
    return [
        {"type": "function_call", "call_id": call_id, **call},
        {"type": "function_call_output", "call_id": call_id, "output": books},
    ]


def turn(format, number):
    """The messages that come before model call `number`, from 0."""
    if number == 0:
        return [{"role": "user", "content": OPENING}]
    if number in RULES or number % 6 == 0:
        words = RULES.get(number, f"Thanks. How did shop {number - 1} do on {_GOODS[number % 10]} last week?")
        return [{"role": "assistant", "content": f"Shop {number - 1} is in order."}, {"role": "user", "content": words}]
    return _exchange(format, number)
