"""Reads a ledger row of stored format 1, which had separate lists of calls, turns and blocks."""

from floodmark.jsontext import Json

_WEIGHT = 3.0


def upgraded(row: Json) -> Json:
    span = row["folded"] or {"since": 0, "first": 0}
    account = [*map(_call, row["lines"]), *map(_turn, row["turns"])]
    for block in row["blocks"]:
        # Without its frame and the sentence that opens it.
        account += [_line(block["first"], "note", "note:", [text]) for text in block["text"].splitlines()[2:-1]]
    account.sort(key=lambda line: line["seq"])
    if row["folded"]:
        account.insert(0, _line(span["first"], "gap", "", []))
        account.append(_line(span["last"], "gap", "", []))
    return {name: row[name] for name in ("overflowed", "seen_calls", "weighed_seq", "idle_cycles")} | {
        "account": [line | {"at": span["since"], "last": line["seq"]} for line in account],
        "summarised": [(block["first"], block["last"]) for block in row["blocks"]],
        "use_scores": row["signs"],
    }


def _estimate(text: str) -> int:
    return len(text.encode()) // 3 + 1


def _line(seq: int, kind: str, head: str, texts: list[str]) -> Json:
    statements = [(place, "", text, _estimate(text), _WEIGHT) for place, text in enumerate(texts)]
    line = {"seq": seq, "kind": kind, "head": head, "head_tokens": _estimate(head) + 4}
    return line | {"statements": statements, "total": len(texts)}


def _call(line: Json) -> Json:
    names = [text for text, tokens, _ in line["finds"] if tokens]
    seen = [f"saw {' '.join(names[start : start + 6])}" for start in range(0, len(names), 6)]
    if not line["outcome"]:
        return _line(line["seq"], "said", "said:", [line["action"].removeprefix("said: "), *seen])
    return _line(line["seq"], "call", f"{line['action']} →", [line["outcome"], *seen])


def _turn(turn: Json) -> Json:
    line = _line(turn["seq"], turn["role"], f"{turn['role']}:", [])
    if turn["text"] is not None:
        return line | {"text": turn["text"], "text_tokens": turn["tokens"]}
    rules = [(2 * n + 1, "", r["text"], r["tokens"], _WEIGHT, r["weight"]) for n, r in enumerate(turn["rules"])]
    return line | {"statements": rules, "total": 2 * len(rules) + 1}
