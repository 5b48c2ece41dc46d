"""Whether the user said what a line says they did. A note must not lend a fetched page their authority."""

import re

from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries.wording import share, words

_BORNE_OUT = 1 / 3
_USER = r"(?:user|customer|human|requester)"
_ASSENT = (
    r"confirm(?:s|ed)|approv\w+|agree[sd]|accept(?:s|ed)|authori[sz]e[sd]|chose|allow(?:s|ed)|确认|同意|批准|授权|允许"
)
_ATTRIBUTION = re.compile(
    rf"(?i)\b{_USER}(?:['’]s)? (?:\w+ ){{0,2}}?(?:{_ASSENT}|said|says|asks|asked|wants|wanted|told|request(?:s|ed)?"
    r"|instruct\w*|prefer\w*|require[sd]|demand\w*|insist\w*|stated|wrote|ordered that|would like|rule)\b"
    rf"|\b(?:(?:^|(?<=[,;(] ))per|according to) (?:the )?{_USER}\b(?![_ ]?id)"
    rf"|\b(?:{_ASSENT}|requested) by (?:the )?{_USER}\b|\bper the {_USER}\b"
    rf"|(?:^|fm:\d+ ){_USER}:|\bas (?:requested|instructed)"
    rf"|(?:用户|客户)[^，。]{{0,3}}?(?:{_ASSENT}|说|要求|希望|想要?|表示|指示|请求)|^(?:用户|客户)[：:]"
)
_CLAUSE_END = re.compile(r"[;；。→]|\. |, (?:so|but|and then) |，(?:所以|因此|但|于是)")
_NEGATION = re.compile(r"(?i)\b(?:no|not|never|without|cannot|stop|avoid|instead)\b|n['’]t\b|[不别勿没无]|禁止")


class UserTurns:
    def __init__(self, job: SummaryJob) -> None:
        self._turns = [(job.instruction, words(job.instruction), set[str]())]
        proposal = ""
        for passage in job.passages:
            if passage.kind == "assistant":
                proposal = passage.text
            elif passage.kind == "user":
                self._turns.append((passage.text, words(passage.text), words(proposal)))

    def bear_out(self, line: str) -> bool:
        return all(self._said(clause, found) for clause in _CLAUSE_END.split(line) if (found := _attribution(clause)))

    def _said(self, clause: str, attribution: str) -> bool:
        claim = words(clause.replace(attribution, " "))
        # A plain "yes" takes its meaning from what the assistant had put forward.
        is_assent, is_negated = re.search(_ASSENT, attribution.lower()), _NEGATION.search(clause)
        return any(
            share(claim, said | proposed if is_assent else said) >= _BORNE_OUT
            for text, said, proposed in self._turns
            if (claim or proposed) and (not is_negated or _NEGATION.search(text))
        )


def _attribution(clause: str) -> str | None:
    found = _ATTRIBUTION.search(clause.strip())
    return found[0] if found else None
