"""A task as a meter holds it: its state and its current context, never its whole log."""

from dataclasses import dataclass

from floodmark.history import ContextRecipe, TaskState, rendering
from floodmark.jsontext import Json
from floodmark_meter.context.draft import Draft
from floodmark_meter.context.preamble import CountedPreamble


@dataclass(frozen=True)
class CachedTask:
    state: TaskState
    preamble: CountedPreamble
    draft: Draft
    """The live branch under the live view."""

    @property
    def size_bytes(self) -> int:
        return self.preamble.size_bytes + self.draft.logged_bytes

    def last_messages(self) -> list[Json] | None:
        """The last context, if it is the one that is held here."""
        last = self.state.last
        is_held = (last.frame.branch, last.frame.view) == (self.state.branch, self.state.view)
        if not is_held or not rendering.wants_messages(last) or last.outcome.mode == "shadow":
            return None
        return messages_of(last.frame, self.preamble, self.draft)


def messages_of(recipe: ContextRecipe, preamble: CountedPreamble, draft: Draft) -> list[Json]:
    body = draft.rendered()
    return rendering.assemble(recipe, preamble.shown, draft.view, body.messages, body.marked)
