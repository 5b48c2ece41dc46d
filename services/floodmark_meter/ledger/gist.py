"""The best statements of one text."""

from dataclasses import replace

from floodmark.facts.envelopes import opened
from floodmark_meter.ledger.selection import HEAD, Ranking
from floodmark_meter.ledger.splitting import Count, split
from floodmark_meter.ledger.state import Kind, Line
from floodmark_meter.ledger.wording import excerpt


def gist(text: str, kind: Kind, max_tokens: int, count: Count) -> str:
    line = split(Line(0, 0, kind, "", 1, opened(text)[0]), count)
    ranking, taken = Ranking([line], (), "", 0), {0: {HEAD}}
    for _, bundle, cost in ranking.best_first(taken):
        if cost <= max_tokens:
            taken[0].update(bundle)
            max_tokens -= cost
    return excerpt(replace(line, statements=tuple(line.statements[n] for n in sorted(taken[0] - {HEAD}))), {})
