"""Standing state: what governs the rest of a run, whichever role brought it.

Each piece has a name, and stands until a later one takes that name. `list todo` also takes over from the item
`list todo/3` and its updates, and `list todo/3/closed` ends that item. Names hold the tool's family or the file's
path, so that a look-alike never evicts the real thing.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from floodmark.facts.envelopes import structured
from floodmark.providers import Part
from floodmark.wire import ToolLimit
from floodmark_meter.context.calls import ToolCall
from floodmark_meter.context.messages import REMINDER
from floodmark_meter.ledger.state import Line

ALWAYS = "always "
LIST = "list "
_CLOSING = "/closed"
_SHORT_RESULT_CHARACTERS = 160
_CLOSED = r"completed?|done|finish(?:ed)?|cancell?(?:ed)?|deleted?|removed?|closed?|skipped|已?完成|已取消"
_OPEN = (
    r"pending|in[-_ ]?progress|to[-_ ]?do|not[-_ ]?started|open|doing|active|blocked|待办|待处理|进行中|未完成|未开始"
)
_IS_CLOSED, _STATUS = re.compile(f"(?i){_CLOSED}"), re.compile(f"(?i){_CLOSED}|{_OPEN}")
_STATUS_KEYS = ("status", "state", "done", "completed", "checked", "状态")
_WORDING_KEY = re.compile(r"(?i)content|step|title|subject|task$|description|text|todo$|notes?$|内容|任务")
_ID_KEY = re.compile(r"(?i)(?:task_?|todo_?|item_?|memory_?)?id")
_NEW_ID = re.compile(r"""(?i)(?:#|id["']?[:= ]+["']?|task )([\w-]*\d[\w-]*)""")
_CHECKBOX = re.compile(r"^ *(?:[-*]|\d+[.)])? *\[[ xX~✓-]\] \S", re.MULTILINE)
_STEP = re.compile(r"^ *(?:#{1,4} |\*\*)?(?:\d\d?[.、)] ?\S|Step \d|第.{1,3}步)", re.MULTILINE)
_PLAN_TITLE = re.compile(
    r"(?im)\b(?:my|the|our|implementation|action|updated|revised|proposed) plan\b.{0,60}[:：]\W{0,3}$|^\W{0,6}plan\b"
    r"|^#+ .{0,30}\bplan\b|<\w*plan>|计划.{0,30}[:：]\W{0,3}$|^#+ .{0,20}计划"
)
_FAMILY = re.compile(r"(?i)to_?do|task|plan|checklist|progress|memor|待办|计划")
_PLANS = re.compile(r"(?i)(?:exit|make|create|update|write|submit|propose|generate)_?plan|^plan(?:ner|ning)?$")
_PLAN_KEY = re.compile(r"(?i)plan$|计划")
_AIM = re.compile(r"(?i)goal|objective|scratchpad|目标")
_CREATES = re.compile(r"(?i)create|add|new|save|store|remember|append")
_INSTRUCTS = re.compile(
    r"(?i)^(?!.*(?:list|search)).*(?:skill|instruction|playbook|guideline|(?:^|_)rules?$|microagent)"
)
_ASKS_USER = re.compile(
    r"(?i)ask_?(?:the_?)?(?:user|human|follow|question)|(?:user|human)_?(?:input|question)|^question$"
)
_GUIDE_FILE = re.compile(r"(?i)(?:agents|claude|gemini|skill|conventions|.*instructions)\.md")
_PLAN_FILE = re.compile(r"(?i)(?:.*[-_.])?(?:plan|todo|tasks|计划)(?:[-_].*)?\.(?:md|txt)")
_REFUSAL = re.compile(
    r"(?is)\W*(?:<\w+>)?(?:error|failed|invalid|错误|失败)"
    r"|.{0,120}(?:\b(?:rejected|denied|declined|not approved)\b|拒绝)"
)


def has_steps(text: str) -> bool:
    return len(_STEP.findall(text)) >= 3


def _is_checklist(text: str) -> bool:
    return "] " in text and len(_CHECKBOX.findall(text)) >= 2


def in_reply(text: str) -> str:
    if progress := re.search(r"<(\w*(?:progress|todo)\w*)>", text):
        return f"stated {progress[1]}" if _is_checklist(text) else ""
    if _is_checklist(text):
        return "" if "```" in text or "</" in text else "stated checklist"
    return "stated plan" if has_steps(text) and _PLAN_TITLE.search(text) else ""


def in_call(call: ToolCall, result: Part | None, seq: int) -> tuple[str, str] | None:
    """The name and the text of what a call's arguments set."""
    if result and _is_refusal(result):
        return None
    values, fields = call.targets + call.bulk, call.arguments if isinstance(call.arguments, dict) else {}
    name = _list_name(call.tool)
    everything = "\n".join(f"{key}: {value}" if len(values) > 1 else value for key, value in values)
    if (items := _items(call.arguments)) and (_FAMILY.search(call.tool) or all(text for _, text, _ in items)):
        is_whole = fields.get("merge") is not True and all(text for _, text, _ in items)
        remarks = [f"{key}: {value}" for key, value in fields.items() if key in ("explanation", "notes") and value]
        return name if is_whole else f"{name}/update {seq}", "\n".join([*remarks, *map(_listed, items)])
    for key, value in values:
        if (
            "\n" in value
            and (path := _path(call, _PLAN_FILE))
            and len(call.bulk) < 2
            and "edit" not in call.tool.lower()
        ):
            return f"file {path}", value
        if _FAMILY.search(key) and "plan" not in key.lower() and _is_checklist(value):
            return _list_name(key), value
        # A plan of a few words is something that is sold.
        if _PLAN_KEY.search(key) and (value.count("\n") > 1 or "2. " in value or len(value.encode()) > 100):
            return "plan" if _FAMILY.search(call.tool) else f"plan {call.tool}", everything
        if _AIM.search(key) and _AIM.search(call.tool):
            return "goal", everything
    return (
        _in_tracker(call, fields, result, seq, everything) if _FAMILY.search(call.tool) or "remember" in name else None
    )


def _in_tracker(
    call: ToolCall, fields: dict[str, Any], result: Part | None, seq: int, text: str
) -> tuple[str, str] | None:
    """For a tool that keeps a list item by item, or in a shape of its own."""
    name, known = _list_name(call.tool), _id_of(fields)
    if known and not re.search(r"(?i)get|read|output|view|list", call.tool):
        if _IS_CLOSED.search(call.tool) or _IS_CLOSED.fullmatch(_status_of(fields)):
            return f"{name}/{known}{_CLOSING}", text
        return f"{name}/{known}{'' if _CREATES.search(call.tool) else '/' + ' '.join(sorted(fields))}", text
    if _CREATES.search(call.tool) and "plan" not in name and text:
        answer = result.text if result and len(result.text) <= _SHORT_RESULT_CHARACTERS else ""
        found = _NEW_ID.search(answer)
        return (f"{name}/{found[1]}", f"{text} → {answer}") if found else (f"{name}/at {seq}", text)
    is_list = any(isinstance(each, list) or _is_checklist(str(each)) for each in fields.values())
    return (name, text or "[]") if is_list and re.search(r"(?i)to_?do|update_?plan|tracker", call.tool) else None


def in_result(call: ToolCall | None, result: Part, limit: ToolLimit) -> str:
    if limit.keep == "always":
        return f"{ALWAYS}{_identity(call) if call else ''}"
    if not call or _is_refusal(result):
        return ""
    if _ASKS_USER.search(call.tool):
        return f"answer {_identity(call)}"
    if not (call.files or _FAMILY.search(call.tool) or _INSTRUCTS.search(call.tool)):
        return ""
    text = REMINDER.sub("", result.text).strip()
    if _FAMILY.search(call.tool) and not call.bulk and not _items(call.arguments):
        items = _items(structured(text))
        if (items and all(wording for _, wording, _ in items)) or (_is_checklist(text) and not call.targets):
            return _list_name(call.tool)
    # A shorter result only points at an earlier one, or says that there is nothing.
    if text.count("\n") < 2:
        return ""
    if path := _path(call, _PLAN_FILE) or _path(call, _GUIDE_FILE):
        return f"file {path}" if not call.bulk and len(call.targets) == 1 else ""
    if _INSTRUCTS.search(call.tool):
        return f"guide {_identity(call)}"
    return "plan" if _PLANS.search(call.tool) and not call.bulk and has_steps(text) else ""


def revised(lines: Sequence[Line]) -> Iterator[tuple[Line, Line | None]]:
    """Each line that no longer stands, with what is left of it. `lines` are in time order."""
    later: set[str] = set()
    items = {line.standing for line in lines}
    for line in reversed(lines):
        if not (name := line.standing):
            continue
        pieces = name.split("/") if name.startswith(LIST) else [name]
        item = "/".join(pieces[:2])
        if any("/".join(pieces[: n + 1]) in later for n in range(len(pieces))):
            # An outdated list or plan would mislead.
            yield line, _without_steps(line) if line.kind == "said" else None
        elif name.endswith(_CLOSING) and any(each.startswith(f"{item}/") and "status" in each for each in later):
            # It has been opened again.
            yield line, None
            continue
        elif f"{item}{_CLOSING}" in later:
            yield line, replace(line, standing="", head=f"{line.head} [closed since]") if name == item else None
        elif name.endswith(_CLOSING) and item in items:
            yield line, replace(line, standing="")
        later.add(name)


def _without_steps(reply: Line) -> Line:
    rows = [row for row in (reply.text or "").split("\n") if not (_CHECKBOX.match(row) or _STEP.match(row))]
    return replace(reply, text="\n".join(rows), standing="")


def _is_refusal(result: Part) -> bool:
    return result.failed or bool(_REFUSAL.match(result.text))


def _identity(call: ToolCall) -> str:
    return f"{call.tool} {zlib.crc32(ascii(call.arguments).encode())}"


def _list_name(tool: str) -> str:
    family = _FAMILY.search(tool)
    return LIST + (family[0] if family else tool).lower().replace("_", "").replace("/", " ")


def _path(call: ToolCall, file: re.Pattern[str]) -> str:
    """Of a local file of this kind that the call names."""
    names = [*filter(file.fullmatch, call.files)]
    words = (word.strip("'\"") for _, value in call.targets for word in value.split()) if names else ()
    return next((word for word in words if word.endswith(names[0]) and "://" not in word), "")


def _items(value: Any) -> list[tuple[str, str, str]]:
    """The status, wording and id of each item, if the value is or holds a list of things to do."""
    for items in value.values() if isinstance(value, dict) else [value]:
        items = structured(items) if isinstance(items, str) else items
        if isinstance(items, list) and items and all(isinstance(item, dict) for item in items):
            found = [(_status_of(item), _wording_of(item), _id_of(item)) for item in items]
            if all(_STATUS.fullmatch(status) and (wording or known) for status, wording, known in found):
                return found
    return []


def _status_of(item: dict[str, Any]) -> str:
    status = next((item[key] for key in _STATUS_KEYS if key in item), "")
    return ("done" if status else "open") if isinstance(status, bool) else str(status)


def _wording_of(item: dict[str, Any]) -> str:
    return ": ".join(
        value for key, value in item.items() if value and isinstance(value, str) and _WORDING_KEY.match(key)
    )


def _id_of(item: dict[str, Any]) -> str:
    return next((str(value).replace("/", " ") for key, value in item.items() if _ID_KEY.fullmatch(key)), "")


def _listed(item: tuple[str, str, str]) -> str:
    status, wording, known = item
    return " ".join(filter(None, (f"[{status}]", known and f"{known}.", wording)))
