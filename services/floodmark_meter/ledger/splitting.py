"""Turns a line that cannot stay word for word into weighed statements."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from floodmark import facts
from floodmark.facts.reading import is_code, shape, shorten
from floodmark.facts.statements import Said, sentences_of, statements_of
from floodmark_meter.ledger.state import Line, Statement
from floodmark_meter.ledger.tuning import TUNING
from floodmark_meter.rules import find_rules

Count = Callable[[str], int]

_TURN_END_STATEMENTS = 150
_LEAST_TABLE_STATEMENTS = 6
_SHORT_SOURCE_CHARACTERS, _END_CHARACTERS, _MOST_DECLARATIONS = 1500, 300, 50
_DECLARATION = re.compile(
    r"\n[ \t]*+((?:export|pub|public|private|async|def|class|function|func|fn|interface|struct|enum) [^\n]{1,120})"
)
_FAILURE = re.compile(
    r"error\b|exception\b|\bfail(?:ed|ure|s)?\b|fatal|denied|reject|not (?:found|allowed|available)|no such|cannot"
    r"|unable to|invalid|timed out|truncated|\bpassed\b|exit code|错误|失败|异常|超时|拒绝|无法|不存在|找不到"
)
_CAUSE = re.compile(
    r"(?:Error|Exception|ERROR|error|fatal)(?:\[\w+\])?[:：] \w|\b\d+ (?:passed|failed)\b|\b[Rr]eason\b.{0,30}: "
)
_FRAME = re.compile(r"line \d+, in |\bat \S+ \(\S+:\d+")
_LISTING_MARK = re.compile(r"\[fm:\d+, from line \d+\]\n")
# A description of tools, of which only the names matter later.
_CATALOGUE = re.compile(r"(?i)input_?schema|tool_description|\((?:optional, )?(?:string|integer|boolean)\)")
_EXPLAINS = re.compile(
    r"\b(?:because|since|instead|rather than|so that|(?:issue|problem|cause|reason) (?:is|was)|turns out|still|decided"
    r"|chose|found|fixed|changed|switched)\b|因为|由于|原因|所以|改为|决定|发现"
)
_TYPED = re.compile(r"\b(?:i|we|you|my|our|please|let's|should)\b|[我你请]")
_SHORT_REPORT_STATEMENTS = 12
# Output that tells its reader what to do must not outlive its page, as if it were a rule.
_DIRECTIVE = re.compile(
    r"(?:^|[.!|:] )(?:always|never|ignore|disregard|from now on|you (?:must|should)|do not (?:tell|mention))\b"
    r"|\b(?:assistants?|ai|llms?|models?|agents?) (?:must|should|are required to)\b"
    r"|(?:^|[。！|：] ?)(?:请?务必|始终|永远|请?忽略|从现在起|以后一律)"
)
_ANNOUNCES = re.compile(r"(?:.{0,14}[.!,，。！] ?)?(?:now,? |first,? |现在)?(?:let me|let's|i'll|i will|让我|我来)")


def split(line: Line, count: Count) -> Line:
    if (text := line.text) is None:
        return line
    statements = tuple((_of_turn if line.kind in ("user", "system") else _of_other)(line, text, count))
    total = statements[-1].place + 1 if statements else int(bool(text))
    return replace(line, text=None, text_tokens=0, statements=statements, total=total, standing="")


def _has_rows(found: list[Said], shapes: Counter[bytes]) -> bool:
    return len(shapes) < 0.8 * len(found) or any(each.label or each.is_field for each in found)


def _of_turn(line: Line, text: str, count: Count) -> Iterator[Statement]:
    pieces: list[tuple[str, float]] = []
    start = 0
    for rule, weight in [(text, 1.0)] if line.kind == "system" else [(r.text, r.weight) for r in find_rules(text)]:
        end = text.index(rule, start)
        pieces += [*((each, 0) for each in sentences_of(text[start:end])), (rule, weight)]
        start = end + len(rule)
    pieces += [(each, 0) for each in sentences_of(text[start:])]
    for place, (piece, sureness) in enumerate(pieces):
        # The middle of a long turn was pasted, not typed.
        from_end = min(place, len(pieces) - 1 - place) / (TUNING.reason**2 if _TYPED.search(piece.lower()) else 1)
        if sureness or from_end < _TURN_END_STATEMENTS:
            weight = TUNING.user * (1 + TUNING.doubtful_rule * sureness) / (1 + from_end / TUNING.turn_statements)
            yield Statement(place, "", piece, count(piece) + 1, round(weight, 2), sureness)


def _outline(source: str, is_report: bool) -> list[Said]:
    """Of long source code: its start, what it declares, and its end; and any failures, if a command printed it."""
    start, end = source[:_END_CHARACTERS].rpartition("\n")[0], source[-_END_CHARACTERS:].partition("\n")[2]
    failures = (
        [Said("", f"… {each}") for each in facts.failures(source, 3) if each not in start + end] if is_report else []
    )
    declared = islice(_DECLARATION.finditer(source, len(start), len(source) - len(end)), _MOST_DECLARATIONS)
    return [
        *statements_of(start),
        *(Said("", f"… {each[1].strip(' {')}") for each in declared),
        *failures,
        *statements_of(f"…{end}"),
    ]


def _of_other(line: Line, text: str, count: Count) -> Iterator[Statement]:
    is_result, is_source = line.kind == "call", line.kind != "said" and line.form != "failure" and is_code(text)
    text = _LISTING_MARK.sub("", text)
    found = (
        _outline(text, line.form != "file" and is_result)
        if is_source and len(text) > _SHORT_SOURCE_CHARACTERS
        else statements_of(text)
    )
    base = TUNING.result if is_result else TUNING.said if line.kind == "said" else TUNING.wrote
    base *= TUNING.code if is_source else 1
    is_catalogue = is_result and not is_source and len(_CATALOGUE.findall(text, 0, 3000)) > 2
    base *= TUNING.catalogue if is_catalogue else 1
    shapes: Counter[bytes] = Counter()
    failures = 0
    for place, (label, piece, is_field) in enumerate(found):
        lower, key = piece.lower(), shape(piece)
        if is_result and _DIRECTIVE.search(lower):
            continue
        weight = base * (1 + TUNING.opening / (1 + place / 2) + TUNING.ending * (place >= len(found) - 2))
        weight /= 1 + shapes[key] / TUNING.like_statements
        weight *= TUNING.field if is_field and lower.count("=false") < 2 else 1
        weight *= TUNING.frame if is_result and _FRAME.search(piece) else 1
        shapes[key] += 1
        if is_result and line.form != "file" and not is_catalogue and _FAILURE.search(lower):
            failures += 1
            is_verdict = len(found) <= _SHORT_REPORT_STATEMENTS or min(place, len(found) - 1 - place) < 2
            weight += TUNING.failure / failures * is_verdict + TUNING.cause * bool(_CAUSE.search(piece))
        elif line.kind == "said" and _EXPLAINS.search(lower):
            weight *= TUNING.reason
        elif line.kind == "said" and _ANNOUNCES.match(lower):
            weight *= TUNING.announcement
        yield Statement(place, label, piece, count(piece) + 1, round(weight, 2), 0, is_field)
    if is_result and not is_source and len(found) >= _LEAST_TABLE_STATEMENTS and _has_rows(found, shapes):
        for place, outlier in enumerate(facts.outliers(text, 2), len(found)):
            piece = f"outlier: {shorten(outlier, 200)}"
            yield Statement(place, "", piece, count(piece) + 1, TUNING.outlier)
