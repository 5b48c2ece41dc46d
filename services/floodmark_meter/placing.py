"""Finds the point in the log at which a step's new messages go, and the context as it stood there."""

from dataclasses import dataclass

from floodmark.history import ContextRecipe, StepRecord, TaskKey, View
from floodmark.tasks.records import Records
from floodmark.wire import Step
from floodmark_meter.alignment import Incoming, common_length, mismatch, position_after, step_number
from floodmark_meter.draft import Draft
from floodmark_meter.live import Live, Loader

# How many compactions back a caller's kept context is still recognised.
_RECOGNISED_VIEWS = 64


@dataclass
class Placer:
    records: Records
    key: TaskKey
    live: Live

    async def parent(self, step: Step) -> StepRecord | None:
        """The step whose context this one follows. None if `parent` names none."""
        state = self.live.state
        number = step_number(step.parent, state) if step.parent else state.steps
        if number == state.steps:
            return state.last
        return (await self.records.steps(self.key, [number]))[0] if number else None

    async def place(self, incoming: Incoming, step: Step, continued: ContextRecipe | None) -> Draft:
        """Leaves only the new messages in `incoming`. A step with no history of its own goes on from `continued`."""
        state, loader = self.live.state, Loader(self.records, self.key, self.live)
        if continued:
            branch, incoming.position = continued.branch, continued.branch.length
            if (branch, continued.view) == (state.branch, state.view):
                return self.live.draft
            return await loader.draft(state, await self.records.view(self.key, continued.view), branch)
        is_whole, matched = incoming.position == 0, await self._matching(incoming, loader)
        if is_whole and matched < min(len(incoming.body), state.branch.length):
            view, repeated = await self._returned_context(incoming, self.live.draft.view)
            if state.last.frame.view != state.view:
                aside = await self._returned_context(incoming, await self.records.view(self.key, state.last.frame.view))
                view, repeated = max((view, repeated), aside, key=lambda found: found[1])
            if repeated > matched:
                incoming.skip(repeated, position_after(view, repeated, state.branch))
                matched = await self._matching(incoming, loader)
            elif not matched and not step.rewind:
                raise mismatch(state.next_offset)
        incoming.skip(matched, incoming.position + matched)
        if incoming.position == state.branch.length:
            return self.live.draft
        branch = state.branch.prefix(incoming.position)
        return await loader.draft(state, await loader.view_for(state, branch), branch)

    async def _matching(self, incoming: Incoming, loader: Loader) -> int:
        seqs = self.live.state.branch.seqs(incoming.position, incoming.position + len(incoming.body))
        return common_length(await loader.digests(seqs), incoming.digests) if seqs else 0

    async def _returned_context(self, incoming: Incoming, view: View) -> tuple[View, int]:
        """The view whose context the history begins with, and for how many messages."""
        best, longest = view, 0
        for _ in range(_RECOGNISED_VIEWS):
            if (length := common_length(view.digests, incoming.digests)) == len(view.digests) >= max(longest, 1):
                return view, length
            if length > longest:
                best, longest = view, length
            if not view.parent:
                break
            view = await self.records.view(self.key, view.parent)
        return best, longest
