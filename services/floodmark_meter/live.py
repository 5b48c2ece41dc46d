"""A task as a meter holds it: its state and its current context, never its whole log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from floodmark import jsontext, providers
from floodmark.history import Branch, ContextRecipe, TaskKey, TaskState, View, rendering
from floodmark.history.rendering import Preamble
from floodmark.jsontext import Json
from floodmark.recall_tool import with_recall_tool
from floodmark.tasks.records import Records, blob_of
from floodmark.wire import Format
from floodmark_meter.counting import Logged, Scale, scale_for
from floodmark_meter.draft import Draft


@dataclass
class Fixed:
    """What is never compacted: as it was sent, as it is shown, and by the names of its blobs."""

    sent: Preamble
    shown: Preamble
    names: dict[str, str | None]
    size_bytes: int
    _counts: dict[tuple[str, bool], tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, sent: Preamble) -> tuple[Self, dict[str, bytes]]:
        """With its blobs."""
        blobs = {part: blob_of(value) for part, value in vars(sent).items() if value}
        names = {part: blobs[part][0] if part in blobs else None for part in vars(sent)}
        shown = replace(sent, head=jsontext.well_formed(sent.head))
        return cls(sent, shown, names, sum(len(data) for _, data in blobs.values())), dict(blobs.values())

    def tokens(self, scale: Scale, format: Format, recall_tool: bool) -> tuple[int, int]:
        """Of the system prompt, and of the tools."""
        if (scale.name, recall_tool) not in self._counts:
            tools = with_recall_tool(format, self.shown.tools) if recall_tool else self.shown.tools
            self._counts[scale.name, recall_tool] = scale.system(self.shown), scale.tools(tools)
        return self._counts[scale.name, recall_tool]

    def is_in(self, frame: ContextRecipe) -> bool:
        return self.names == {"head": frame.head, "system": frame.system, "tools": frame.tools}

    def holds(self, text: str) -> bool:
        system: list[Any] = [{"role": "system", "content": self.shown.system}] if self.shown.system else []
        return any(text in providers.readable(message) for message in self.shown.head + system)


@dataclass
class Live:
    state: TaskState
    fixed: Fixed
    draft: Draft
    """The live branch under the live view."""

    @property
    def size_bytes(self) -> int:
        return self.fixed.size_bytes + self.draft.logged_bytes

    def last_messages(self) -> list[Json] | None:
        """The last context, if it is the one that is held here."""
        last = self.state.last
        is_held = (last.frame.branch, last.frame.view) == (self.state.branch, self.state.view)
        if not is_held or not rendering.wants_messages(last) or last.outcome.mode == "shadow":
            return None
        return messages_of(last.frame, self.fixed, self.draft)


def messages_of(frame: ContextRecipe, fixed: Fixed, draft: Draft) -> list[Json]:
    body = draft.rendered()
    return rendering.assemble(frame, fixed.shown, body.messages, body.marked)


class Loader:
    """Reads one task from the store, reusing the messages that are in memory: a logged message never changes."""

    def __init__(self, records: Records, key: TaskKey, held: Live | None) -> None:
        self._records, self._key, self._held = records, key, held

    async def live(self) -> Live | None:
        state, held = await self._records.state(self._key), self._held
        if state is None:
            return None
        if held and held.state.epoch != state.epoch:
            held = self._held = None
        if held and held.state.steps == state.steps:
            return held
        frame = state.last.frame
        if held and held.fixed.is_in(frame):
            fixed = held.fixed
        else:
            fixed, _ = Fixed.of(await self._records.preamble(self._key, frame))
        if (
            held
            and held.state.view == state.view
            and state.branch.prefix(held.state.branch.length) == held.state.branch
        ):
            draft = held.draft.copy()
            draft.branch = state.branch
            for logged in await self._logged(state.branch.seqs(held.state.branch.length)):
                draft.append(logged)
            return Live(state, fixed, draft)
        view = await self._records.view(self._key, state.view)
        return Live(state, fixed, await self.draft(state, view, state.branch))

    async def draft(self, state: TaskState, view: View, branch: Branch) -> Draft:
        scale = scale_for(*state.scale)
        return Draft(state.terms.format, scale, view, branch, await self._logged(view.visible(branch)))

    async def view_for(self, state: TaskState, branch: Branch) -> View:
        """The latest view that shows nothing beyond this branch's end."""
        found = []
        for view_id in dict.fromkeys([state.view, state.last.frame.view]):
            while not (view := await self._records.view(self._key, view_id)).fits(branch):
                view_id = view.parent
            found.append(view)
        return max(found, key=lambda view: view.length)

    async def digests(self, seqs: Sequence[int]) -> list[str]:
        held = self._in_memory
        entries = {
            entry.seq: entry for entry in await self._records.entries(self._key, (s for s in seqs if s not in held))
        }
        return [(held[seq].entry if seq in held else entries[seq]).digest for seq in seqs]

    @property
    def _in_memory(self) -> Mapping[int, Logged]:
        return self._held.draft.logged if self._held else {}

    async def _logged(self, seqs: Sequence[int]) -> list[Logged]:
        held, read = self._in_memory, {}
        if missing := [seq for seq in seqs if seq not in held]:
            bodies = await self._records.bodies(self._key, missing)
            read = {e.seq: Logged.stored(e, bodies[e.seq]) for e in await self._records.entries(self._key, missing)}
        return [held.get(seq) or read[seq] for seq in seqs]
