"""How surely an assistant's text is a call for a program to run."""

import re
from enum import IntEnum


class Call(IntEnum):
    NONE = 0
    SHOWN = 1
    """It holds code or data, as an answer to a person may."""
    LIKELY = 2
    """It ends with something to run, and speaks to nobody."""
    EXPLICIT = 3
    """It is in a syntax that only a harness reads."""


_FLAGS = re.IGNORECASE | re.MULTILINE
_EDGE_CHARACTERS = 600
_FENCE = re.compile(r"^[ \t]{0,8}(?:```|~~~)", re.MULTILINE)
_ARGUMENTS = r"(?:tool_|action_)?(?:args|arguments?|param(?:eter)?s|input)|query|url|path|code"
_KEY = r"""["'](?:{})["'] ?:"""
_TOOL_KEY = re.compile(_KEY.format(r"tool(?:_?(?:name|calls?|use))?|function_(?:call|name)|keystrokes|工具(?:名称?)?"))
_NAME_AND_ARGUMENTS = (
    (re.compile(_KEY.format("name|function")), re.compile(_KEY.format("args|arguments|parameters|params|input"))),
    (re.compile(_KEY.format("actions?|commands?|cmd")), re.compile(_KEY.format(rf"{_ARGUMENTS}|thoughts?|analysis"))),
)
_MARKED_CALL = re.compile(
    r"<[|｜]?(?:\w{1,20}:)?(?:tool[_▁ -]?(?:calls?|use|code)|function(?:_calls?\b|=)|invoke |python_tag|action_start)"
    r"|✿FUNCTION✿|\[TOOL_(?:CALLS?|REQUEST)\]|^Calling tools?:|^\W{0,4}(?:tool[_ ]call|调用工具|工具调用)\W{0,3}[:：]",
    _FLAGS,
)
_CALL_FENCE = re.compile(r"^```\w{0,20}(?:tool|action|_command|function_call)\w{0,20}$", _FLAGS)
_CLOSING_TAG = re.compile(
    r"(?:</(?:[a-z]+(?:[_-][a-z]+)+|code|execute|bash|shell|python|sql|search|action|commands?|tool|call|function)>"
    r"|<[a-z]+(?:_[a-z]+)+ [^<>]*/>|<\|?end_\w+\|?>)\s*(?:</\w+>\s*)?\Z"
)
_ACTION = re.compile(
    r"^\W{0,4}(?:action|act|tool|行动|动作|工具)(?: ?\d{1,3})?\W{0,3}[:：]\**\s{0,4}(\S.{0,200})", _FLAGS
)
_INVOCATION = re.compile(r"`?[A-Za-z_][\w.-]{0,60}(?:[(\[]|: )|[{`]")
_REACT = re.compile(
    r"^\W{0,4}(?:thought|think|action input|args|思考|(?:行动|动作)输入)(?: ?\d{1,3})?\W{0,3}[:：]", _FLAGS
)
_COMMAND_LINE = re.compile(r"\[?[A-Za-z_][\w.]{0,60}[(\[].*[)\]]|[A-Z_]{3,30}:? .+|\[[A-Za-z_]{2,30}[: ].*\]")
_TO_A_PERSON = re.compile(
    r"\b(?:you|your|please|here(?:['’]s| is| are))\b|^(?:try|run|use|add)\b|[你您请]|试试", _FLAGS
)
_TO_ITSELF = re.compile(r"\b(?:let me|let['’]?s|I(?:['’]ll| will| need| should))\b|让我|我(?:来|先|将|需要)", _FLAGS)
_USER_TOOLS = (
    r"final[_ ]?answer|attempt_completion|(?:\w{1,20}_)?respond(?:_to_user)?|finish|human(?:_input)?|user_input"
    r"|(?:message_)?(?:ask|notify|message|talk_to|reply_to)_(?:the_)?(?:user|human|follow_?up\w{0,20}|question)"
)
_HANDS_OVER = re.compile(
    rf"(?:<(?:function=|invoke name=.|(?:tool_)?name>)?|^[ \t]{{0,16}})(?:{_USER_TOOLS})[>(:\"']"
    rf"""|(?:["'](?:tool_name|tool|name|action|function)["'] ?: ?["']|^action(?: \d{{1,3}})?: ?)"""
    rf"(?:{_USER_TOOLS}|ask|answer|reply|response)(?![\w-])",
    _FLAGS,
)
_CODE_IS_RUN = re.compile(
    r"\bwill (?:be |then be )(?:executed|run)\b|\b(?:is|are|gets?) (?:automatically )?executed\b|\bREPL\b"
    r"|\b(?:I|system|environment|sandbox) will (?:then )?(?:execute|run)\b"
    r"|\byou(?: will|['’]ll)? (?:then )?(?:receive|get|see) (?:the|its|their) (?:\w{1,20} )?(?:output|result)"
    r"|[会将](?:被|自动|在.{1,12}中)(?:执行|运行)|(?:系统|我)[会将](?:执行|运行)|(?:返回|反馈)给你",
    re.IGNORECASE,
)
_READS = re.compile(r"read|fetch|brows|search|visit|\b(?:cat|curl|wget|https?)\b", re.IGNORECASE)


def runs_code(system_prompt: str) -> bool:
    """Whether it tells the model that the code it writes will be run."""
    return bool(_CODE_IS_RUN.search(system_prompt))


def call_in(text: str, *, is_code_run: bool) -> Call:
    text = text.strip()
    pieces = _FENCE.split(text)
    prose, ending = "\n".join(pieces[::2]), text[-_EDGE_CHARACTERS:]
    ends_in_code = len(pieces) > 1 and (len(pieces) % 2 == 0 or len(pieces[-1].split()) <= 1)
    ends_in_data = ending.endswith(("}", "}]", "}\n]"))
    # Code and data are not what it says.
    said = re.split(r"[{<]", prose, maxsplit=1)[0]
    is_own_step = bool(_REACT.search(prose)) or not _TO_A_PERSON.search(said)
    if _MARKED_CALL.search(re.sub(r"`[^`\n]{1,80}`", "", prose)) or _CALL_FENCE.search(text) or _is_action(prose, text):
        return Call.EXPLICIT
    if _CLOSING_TAG.search(ending) or ((ends_in_data or (ends_in_code and is_own_step)) and _is_json_call(text)):
        return Call.EXPLICIT
    if ends_in_code and is_code_run:
        return Call.EXPLICIT if is_own_step else Call.LIKELY
    if ends_in_code and is_own_step and (not said.strip() or _REACT.search(prose) or _TO_ITSELF.search(said)):
        return Call.LIKELY
    if is_own_step and (ends_in_data or ending.endswith(">") or _COMMAND_LINE.fullmatch(ending.rpartition("\n")[2])):
        return Call.LIKELY
    return Call.SHOWN if len(pieces) > 1 or "</" in text or '{"' in text or "```" in text else Call.NONE


def hands_over(text: str) -> bool:
    """Whether it asks or answers the user, so that what comes back is theirs in whatever envelope."""
    return bool(_HANDS_OVER.search(text))


def reads_outside_text(text: str) -> bool:
    return bool(_READS.search(text))


def _is_action(prose: str, text: str) -> bool:
    """Minutes and checklists have lines that begin with "Action:" too."""
    actions = _ACTION.findall(text) if re.search("act|tool|行动|动作|工具", prose, re.IGNORECASE) else []
    return bool(actions) and bool(_REACT.search(prose) or _INVOCATION.match(actions[-1]))


def _is_json_call(text: str) -> bool:
    return bool(_TOOL_KEY.search(text)) or any(a.search(text) and b.search(text) for a, b in _NAME_AND_ARGUMENTS)
