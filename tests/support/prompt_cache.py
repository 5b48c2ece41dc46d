"""What an ideal prompt cache would make of the requests that a mock provider received."""

import hashlib
import json

from tests.support.provider_counting import count_request, messages_of, system_of


def _plain(node):
    """As a provider renders it: markers are no part of a prompt, and a lone text is the same in a block."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {name: _plain(value) for name, value in node.items() if name != "cache_control"}
    return (
        plain | {"content": [{"type": "text", "text": text}]}
        if isinstance(text := plain.get("content"), str)
        else plain
    )


def cache_hit(requests):
    """The share of input tokens that repeat an earlier request from its start, in whole messages."""
    seen, hit, total = set(), 0, 0
    for received in requests:
        format, body, chain, cached = received.format, received.body, hashlib.sha256(), None
        messages = messages_of(format, body)
        for count, piece in enumerate([[body["model"], body.get("tools"), system_of(format, body)], *messages]):
            chain.update(json.dumps(_plain(piece), sort_keys=True).encode())
            cached = count if chain.digest() in seen else cached
            seen.add(chain.digest())
        if cached is not None:
            hit += count_request(format, body | dict.fromkeys(["messages", "input"], messages[:cached]))
        total += count_request(format, body)
    return hit / total
