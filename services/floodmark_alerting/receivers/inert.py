"""Makes a task's text safe to show in a chat.

Feishu does not promise that `plain_text` ignores `<at>` or leaves addresses unlinked, so neither gets there.
"""

import re

_LOOKALIKES = str.maketrans("<>@", "＜＞＠")
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")
_SCHEME_COLON = re.compile(r":(?=//)|(?<=mailto):|(?<=\btel):", re.IGNORECASE)
_HOST_DOT = re.compile(r"(?<=\w)\.(?=[a-z]{2}|\d{1,3}\.\d{1,3}\.\d)", re.IGNORECASE)


def inert(text: str, most_characters: int) -> str:
    """One line, with no mention, tag or address in it."""
    line = " ".join(_HIDDEN.sub(" ", text[: 4 * most_characters]).split())
    if len(line) > most_characters:
        line = line[: most_characters - 1] + "…"
    return _HOST_DOT.sub("\u2024", _SCHEME_COLON.sub("：", line.translate(_LOOKALIKES)))
