"""A Claude Code log as the Anthropic request that it records.

The log has a row for each content block, among rows that the model never saw. Rows are taken in the order written.
"""

from typing import Any

from floodmark.jsontext import Json
from floodmark.providers import PROVIDERS
from floodmark.providers.blocks import blocks_of
from floodmark_host.replay.readers.documents import Located, bad_file
from floodmark_host.replay.readers.formats import takers_of


def is_turn_row(row: Any) -> bool:
    return isinstance(row, dict) and row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)


def read_log(rows: list[Located], repairs: list[str]) -> tuple[Json, list[Located]]:
    """The request's fields, and its messages."""
    request: Json = {}
    messages: list[Located] = []
    reply_id, reply_blocks = None, []
    for where, row in _main_chain(rows, repairs):
        saved = {**row["message"], "role": row["type"]}
        takers_of(Located(where, saved), PROVIDERS["anthropic"])
        role, blocks = row["type"], blocks_of(saved)
        if role == "assistant" and reply_id and saved.get("id") == reply_id:
            # Results of a reply's first calls may be written before its later calls.
            reply_blocks += blocks
        elif messages and messages[-1].value["role"] == role:
            messages[-1].value["content"] += blocks
        elif blocks:
            messages.append(Located(where, {"role": role, "content": list(blocks)}))
        if role == "assistant" and messages and messages[-1].value["role"] == role:
            reply_id, reply_blocks = saved.get("id"), messages[-1].value["content"]
            if saved.get("model") not in (None, "<synthetic>"):
                request["model"] = saved["model"]
    return request, messages


def _main_chain(rows: list[Located], repairs: list[str]) -> list[Located]:
    for where, row in rows:
        if not isinstance(row, dict) or (row.get("type") in ("user", "assistant") and not is_turn_row(row)):
            raise bad_file(f"{where} is not a row of a Claude Code log, as the others are. Remove it.")
    turns = [found for found in rows if is_turn_row(found.value)]
    # A subagent's own log is one side chain from end to end.
    has_main_chain = not all(_is_side_chain(row) for _, row in turns)
    kept, seen, left_out = list[Located](), set(), dict[str, int]()
    for where, row in turns:
        uuid = row.get("uuid") if isinstance(row.get("uuid"), str) else where
        reasons = {
            "of subagents, which have their own context": has_main_chain and _is_side_chain(row),
            "holding Claude Code's own summaries, whose originals are replayed": row.get("isCompactSummary") and kept,
            "reporting API errors": row.get("isApiErrorMessage"),
            "written twice": uuid in seen,
        }
        if reason := next((reason for reason, applies in reasons.items() if applies), None):
            left_out[reason] = left_out.get(reason, 0) + 1
        else:
            kept.append(Located(where, row))
            seen.add(uuid)
    repairs += [f"Left out rows {reason}: {count}." for reason, count in left_out.items()]
    return kept


def _is_side_chain(row: Json) -> bool:
    return bool(row.get("isSidechain") or row.get("parent_tool_use_id"))
