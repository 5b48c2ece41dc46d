"""Standing state: what governs the rest of a run, whichever role brought it.

Each piece has a name, and stands until a later one takes that name. `list` also takes over from `list/3`, and
`list/3!` closes `list/3`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from floodmark.facts.envelopes import structured
from floodmark.providers import Part
from floodmark.wire import ToolLimit
from floodmark_meter.context.calls import ToolCall
from floodmark_meter.ledger.state import Line

ALWAYS = "always/"
_OPEN = (
    r"pending|in[-_ ]?progress|to[-_ ]?do|not[-_ ]?started|open|doing|active|blocked|待办|待处理|进行中|未完成|未开始"
)
_CLOSED = re.compile(r"(?i)completed?|done|finished|cancell?ed|deleted|closed|skipped|true|已完成|完成|已取消")
_STATUS = re.compile(rf"{_CLOSED.pattern}|false|{_OPEN}")
_STATUS_KEYS = ("status", "state", "done", "completed", "checked", "状态")
_WORDING_KEYS = re.compile(r"(?i)content|step|title|subject|task$|description|text|item$|todo$|内容|任务")
_ID_KEY = re.compile(r"(?i)(?:^|task_?|todo_?|item_?)id$")
_NEW_ID = re.compile(r"""(?i)(?:#|\bid["']?[:= ]+["']?)([\w-]+)""")
_CHECKBOX = re.compile(r"^\s*(?:[-*]|\d+[.)])?\s*\[[ xX~✓-]\] \S", re.MULTILINE)
_STEP = re.compile(r"^\s*(?:#{1,4} |\*\*)?(?:\d\d?[.、)] ?\S|Step \d|第.{1,3}步)", re.MULTILINE)
_PLAN_TITLE = re.compile(
    r"(?im)^.{0,60}(?:\bplan\b|计划|方案).{0,60}[:：]\W{0,3}$|^#+ .{0,30}(?:\bplan\b|计划)|<\w*plan>"
)
_TRACKS = re.compile(r"(?i)to_?do|task|plan|checklist|progress|待办|计划")
_GOVERNS = re.compile(r"(?i)(?:^|_)(?:plan|goal|objective|scratchpad|计划|目标)s?$")
_REMEMBERS = re.compile(
    r"(?i)remember|(?:save|add|store|write|update|append)\w*memor|memory_?(?:save|add|store|append)"
)
_INSTRUCTS = re.compile(r"(?i)skill|instruction|playbook|guideline|(?:^|_)rules?$|microagent")
_ASKS_USER = re.compile(
    r"(?i)ask_?(?:the_?)?(?:user|human|follow|question)|(?:user|human)_?(?:input|question)|^question$"
)
_GUIDE = re.compile(r"(?i)(?:agents|claude|gemini|skill|conventions|.*instructions)\.md")
_PLAN_FILE = re.compile(r"(?i)(?:.*[-_.])?(?:plan|todo|tasks|计划)(?:[-_].*)?\.(?:md|txt)")
_REFUSAL = re.compile(r"(?i)\W*(?:<\w+>)?error\b|.{0,120}\b(?:rejected|denied|declined|not approved)\b", re.DOTALL)


def has_steps(text: str) -> bool:
    return len(_STEP.findall(text)) >= 3


def in_reply(text: str) -> str:
    if len(_CHECKBOX.findall(text)) >= 2:
        return "checklist"
    return "stated plan" if has_steps(text) and _PLAN_TITLE.search(text) else ""


def in_call(call: ToolCall, result: Part | None, seq: int) -> tuple[str, str] | None:
    """The name and the text of what a call's arguments set."""
    if result and (result.failed or _REFUSAL.match(result.text)):
        return None
    values, fields = call.targets + call.bulk, call.arguments if isinstance(call.arguments, dict) else {}
    if items := _items(call.arguments):
        is_whole = fields.get("merge") is not True and all(wording for _, wording, _ in items)
        return "list" if is_whole else f"list/update {seq}", _listed(items)
    everything = "\n".join(f"{name}: {value}" if len(values) > 1 else value for name, value in values)
    for name, value in values:
        # Another tool's `goal` is that call's own, and a `plan` of one word is something that is sold.
        is_own = "plan" in name.lower() or _GOVERNS.search(call.tool) or _TRACKS.search(call.tool)
        if _GOVERNS.search(name) and is_own and (len(value.split()) > 3 or len(value.encode()) > 30) and not call.files:
            return name.lower(), everything
        is_replacement = len(call.bulk) > 1 or "edit" in call.tool.lower()
        if (files := [*filter(_PLAN_FILE.fullmatch, call.files)]) and "\n" in value and not is_replacement:
            return f"file {files[0]}", value
        if len(_CHECKBOX.findall(value)) >= 2 and (not call.files or _TRACKS.search(name)):
            return "list", value
    if _TRACKS.search(call.tool) and fields:
        status = next((str(fields[key]) for key in _STATUS_KEYS if key in fields), "")
        known = next((str(value) for key, value in fields.items() if _ID_KEY.search(key)), "")
        if known and status:
            return f"list/{known}{'!' if _CLOSED.fullmatch(status) else '/status'}", everything
        if re.search(r"(?i)create|add|new", call.tool) and result:
            return f"list/{known or (found[1] if (found := _NEW_ID.search(result.text)) else seq)}", everything
        if re.search(r"(?i)to_?do|plan", call.tool) and any(isinstance(each, list) for each in fields.values()):
            return "list", everything
    return (f"memory/{seq}", everything) if _REMEMBERS.search(call.tool) and values else None


def in_result(call: ToolCall | None, result: Part, limit: ToolLimit) -> str:
    description = call.description if call else ""
    if limit.keep == "always":
        return f"{ALWAYS}{description}"
    if not call or result.failed or _REFUSAL.match(result.text):
        return ""
    if _ASKS_USER.search(call.tool):
        return f"answer/{description}"
    if result.text.count("\n") < 2 and not _TRACKS.search(call.tool):
        return ""
    if files := [name for name in call.files if _GUIDE.fullmatch(name) or _PLAN_FILE.fullmatch(name)]:
        is_whole = not call.bulk and len(call.targets) == 1
        return (f"file {files[0]}" if _PLAN_FILE.fullmatch(files[0]) else f"guide/{description}") if is_whole else ""
    if _INSTRUCTS.search(call.tool) and not re.search(r"(?i)list|search", call.tool):
        return f"guide/{description}"
    if not _TRACKS.search(call.tool) or call.bulk or _items(call.arguments):
        return ""
    if _items(structured(result.text)) or len(_CHECKBOX.findall(result.text)) >= 2:
        return "list"
    return "plan" if "plan" in call.tool.lower() and has_steps(result.text) else ""


def superseded(lines: Sequence[Line]) -> Iterator[int]:
    """The positions of the lines that no longer stand. `lines` are in time order."""
    taken: set[str] = set()
    for at in reversed(range(len(lines))):
        if name := lines[at].standing:
            pieces = name.split("/")
            if name.endswith("!") or any("/".join(pieces[: n + 1]) in taken for n in range(len(pieces))):
                yield at
            taken.add(name.removesuffix("!"))


def _items(value: Any) -> list[tuple[str, str, str]]:
    """The status, wording and id of each item, if the value is or holds a list of things to do."""
    for items in value.values() if isinstance(value, dict) else [value]:
        items = structured(items) if isinstance(items, str) else items
        if isinstance(items, list) and items and all(isinstance(item, dict) for item in items):
            found = [_item(item) for item in items]
            if all(_STATUS.fullmatch(status) and (wording or known) for status, wording, known in found):
                return found
    return []


def _item(item: dict[str, Any]) -> tuple[str, str, str]:
    status = next((str(item[key]) for key in _STATUS_KEYS if key in item), "")
    words = [value for key, value in item.items() if isinstance(value, str) and _WORDING_KEYS.match(key)]
    known = next((str(value) for key, value in item.items() if _ID_KEY.search(key)), "")
    return {"True": "done", "False": "open"}.get(status, status), ": ".join(filter(None, words)), known


def _listed(items: list[tuple[str, str, str]]) -> str:
    return "\n".join(
        " ".join(filter(None, (f"[{status}]", known and f"{known}.", text))) for status, text, known in items
    )
