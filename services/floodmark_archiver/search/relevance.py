"""Whether a passage evidently bears on a query. Ranking always has a best hit; backfill must be able to have none."""

from collections.abc import Mapping

import numpy as np

from floodmark_archiver.search.corpus import Matches
from floodmark_archiver.search.segments import Array
from floodmark_archiver.search.terms import Term, query_terms

# What people say to an agent whatever the subject.
_SMALL_TALK = query_terms(
    """ahead alright answer anything carry check continue cool done everything fine finish finished get give go good
    great hello help hey hi keep know like look looks make need next nice one perfect proceed really remember remind
    right say said see show sound start step still sure tell thank thanks thing think try use want way well work yeah
    接着 下一步 谢谢 你好 麻烦 告诉 记得 提醒 看看 好了 完成 开始 知道 需要 没问题 不错 再试"""
).keys()

_SHARED_WORDS = 0.6
_RARE = 0.5
_SURE_COSINE = 0.7


def evidently_relevant(matches: Matches, cosines: Array, query: Mapping[int, Term]) -> Array:
    """By passage."""
    weights = np.array([0 if name in _SMALL_TALK else min(term.weight, 1) for name, term in query.items()], float)
    # 1 for a term that one message alone holds, and near 0 for one that most do.
    evidence = weights * np.minimum(matches.rarity / matches.greatest_rarity, 1)
    if not evidence.any():
        return np.zeros(len(cosines), bool)
    shared = np.bincount(matches.places, evidence[matches.terms], len(cosines))
    # A longer query shares more by chance, though not in proportion.
    relevant: Array = shared >= _SHARED_WORDS * max(evidence.sum(), 1) ** 0.5
    decisive = np.array([term.exact for term in query.values()], bool) & (evidence >= _RARE)
    relevant[matches.places[decisive[matches.terms]]] = True
    return relevant | (cosines >= _SURE_COSINE)
