"""When a context offers the recall tool to a caller that serves it, and what that does to the budget and thinking."""

from dataclasses import replace

from floodmark.history.view import OWN_MESSAGE
from floodmark_meter.context import rounds
from floodmark_meter.ladder.attempt import Attempt
from floodmark_meter.ladder.trim.masking import drop_thinking
from floodmark_meter.step.place.placed import PlacedStep


def is_offered(attempt: Attempt) -> bool:
    """A tool changes the prefix, so it comes with the first reference, and then stays."""
    return attempt.serves_recall and attempt.draft.view.has_references


def count(placed: PlacedStep, attempt: Attempt, *, will_compact: bool = False) -> None:
    """Brings the budget up to date with the tool, the rounds, and the deferred tools that are loaded."""
    has_tool = bool(placed.options.recall_tool) or is_offered(attempt) or (attempt.serves_recall and will_compact)
    if not (has_tool or placed.preamble.sent.tools):
        # Some providers refuse calls in a request that has no tools.
        rounds.keep_none(attempt.draft)
    _, tools = placed.preamble.tokens(attempt.draft.counter, has_tool)
    tools += placed.preamble.loaded_tokens(attempt.draft.counter, attempt.draft.logged.values())
    if (tools, served := rounds.tokens(attempt.draft)) != (attempt.budget.tools, attempt.budget.served):
        attempt.budget = replace(attempt.budget, tools=tools, served=served)


def limit_answers(attempt: Attempt) -> None:
    """All that is read back for one reply may take as much room as one tool's result."""
    if attempt.draft.branch.length in attempt.draft.view.served:
        budget = replace(attempt.budget, served=0)
        rounds.limit_newest(attempt.draft, budget.share(budget.policy.result_share))


def drop_unbound_thinking(placed: PlacedStep, attempt: Attempt) -> None:
    """The tool and the rounds are part of the prefix that a block was signed with."""
    before, after = placed.draft, attempt.draft
    old, new = before.view, after.view
    was_offered = bool(placed.state and placed.state.last.frame.serves_recall) and old.has_references
    if was_offered != is_offered(attempt):
        changes = [OWN_MESSAGE]
    elif old.served and after.changed:
        changes = [
            seq
            for seq in [OWN_MESSAGE, *before.logged]
            if (old.faces.get(seq), old.notes.get(seq)) != (new.faces.get(seq), new.notes.get(seq))
            or (seq != OWN_MESSAGE and seq not in after.logged)
        ]
        for position in old.served:
            if old.served[position] != new.served.get(position):
                changes += before.branch.seqs(position, position + 1) or [before.branch.tip + 1]
    else:
        return
    if changes:
        drop_thinking(after, min(changes), after.branch.tip + 1)
        rounds.drop_thinking(after, min(changes))
