"""Strikes each line that its source does not bear out, and lets a paraphrase through."""

import re
from collections.abc import Sequence
from typing import Literal

from floodmark import facts
from floodmark.history import SummaryLine, inert
from floodmark.jsontext import well_formed
from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries.attribution import UserTurns
from floodmark.summaries.figures import Figures
from floodmark.summaries.wording import share, words

_RELATED = 0.2
_FOREIGN_WORDS = 10
_REF = re.compile(r"fm:\d+(?:-\d+)?")
_RUN = re.compile(r"[^\W\d_]+|\d+")
# Prose that looks like a name: "3-day", "L12", "10-20", "end-to-end". Its figures are checked as figures.
_PROSE = re.compile(r"[~#lv]?[\d.]+[a-z]{0,5}(?:[-/x][\d.]+[a-z]{0,5})*(?:[-/][a-z]+)*|[a-z]+(?:-[a-z]+)*")
_LIST_MARK = re.compile(r"/|\+|::|#|\.(?=[a-z_]{5})|(?<=\d)-(?=[a-z])")


class Source:
    """What the summariser was shown."""

    def __init__(self, job: SummaryJob) -> None:
        texts = [f"{passage.tool} {passage.text}" for passage in job.passages]
        self._words: dict[int, set[str]] = {}
        for passage, text in zip(job.passages, texts, strict=True):
            self._words.setdefault(passage.seq, set()).update(words(text))
        self._all_words = words(job.instruction).union(*self._words.values())
        text = "\n".join([job.instruction, *texts])
        self._text, self._figures, self._user = text.lower(), Figures(text), UserTurns(job)

    def check(self, lines: Sequence[SummaryLine]) -> list[SummaryLine]:
        """Those that stand, each as one line of a message in the range. None do, if most were struck."""
        tidied = [
            SummaryLine(seq=self._placed(line), text=" ".join(inert(well_formed(line.text)).split()), vital=line.vital)
            for line in lines
        ]
        kept = [line for line in tidied if line.text and not self.fault(line)]
        return kept if 2 * len(kept) >= len(lines) else []

    def fault(self, line: SummaryLine) -> Literal["attribution", "name", "figure", "unrelated"] | None:
        if not self._user.bear_out(line.text):
            return "attribution"
        rest = text = _REF.sub(" ", line.text)
        names = facts.identifiers(text)
        exact = [name for name in names if self._has(name.lower())]
        if not all(name in exact or self._has_parts(name.lower()) for name in names):
            return "name"
        for name in sorted(exact, key=len, reverse=True):
            rest = re.sub(rf"(?<![\d.,]){re.escape(name)}(?![.,]?\d)", " ", rest)
        if not self._figures.cover(rest):
            return "figure"
        is_related = exact or share(words(text), self._all_words) >= _RELATED or self._may_translate(line)
        return None if is_related else "unrelated"

    def _may_translate(self, line: SummaryLine) -> bool:
        """A line shares no words with a message in another script."""
        is_english = facts.language(line.text) == "en"
        return sum(word.isascii() != is_english for word in self._words.get(line.seq, ())) >= _FOREIGN_WORDS

    def _has(self, name: str) -> bool:
        """Whatever its case and its punctuation: `PM2.5` is `pm2_5`. The start of an id is another id."""
        first, *others = [re.escape(run) for run in _RUN.findall(name)] or [""]
        # A pattern that opens with a literal is found many times faster.
        pattern = rf"{first}(?<![a-z0-9]{first})" + "".join(rf"[\W_]{{0,3}}{run}" for run in others)
        return bool(re.search(rf"{pattern}(?![a-z0-9])", self._text))

    def _has_parts(self, name: str) -> bool:
        """As in `ATL/PHL/JFK`, or a file's name joined to its folder's."""
        is_path = "." in name
        return all(
            self._has(part)
            or self._has(part.removesuffix("s"))
            or (_is_prose(part) and not (is_path and part.isalpha()))
            for part in _LIST_MARK.split(name)
            if part
        )

    def _placed(self, line: SummaryLine) -> int:
        if line.seq in self._words:
            return line.seq
        said = words(line.text)
        return max(self._words, key=lambda seq: len(said & self._words[seq]))


def _is_prose(name: str) -> bool:
    """A version is a name, though it is all figures."""
    return bool(_PROSE.fullmatch(name)) and not re.search(r"\d\.\d+\.\d", name)
