"""A step that has been checked and placed in its task's log, before any weighing."""

import time
import uuid
from dataclasses import dataclass, field, replace

from floodmark.history import Branch, ContextRecipe, Entry, StepRecord, TaskKey, TaskOptions, TaskState, View, rendering
from floodmark.history.rendering import Preamble
from floodmark.history.state import Learned
from floodmark.settings import Policy, Settings
from floodmark.tasks.records import Records
from floodmark.wire import Resume, Step
from floodmark_meter.alignment import Arrival, Incoming, check_place, read_incoming
from floodmark_meter.budget import Limits
from floodmark_meter.counting import Logged
from floodmark_meter.draft import Draft
from floodmark_meter.governing import Runner
from floodmark_meter.live import Fixed, Live
from floodmark_meter.placing import Placer
from floodmark_meter.terms import chosen_model, updated_overrides, updated_terms


@dataclass
class Situation:
    key: TaskKey
    step: Step
    live: Live | None
    settings: Settings
    terms: TaskOptions
    overrides: Resume
    learned: dict[str, Learned]
    epoch: str
    now: float
    parent: StepRecord | None = None
    fixed: Fixed = field(init=False)
    draft: Draft = field(init=False)
    """The context before this step's ladder, new messages included."""
    kept: Entry | None = None
    """The message that the new ones follow."""
    new: list[Logged] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    bodies: dict[int, bytes] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)

    @property
    def state(self) -> TaskState | None:
        return self.live.state if self.live else None

    @property
    def number(self) -> int:
        return self.state.steps + 1 if self.state else 1

    @property
    def context_id(self) -> str:
        return f"{self.epoch}-{self.number}"

    @property
    def at(self) -> float:
        return self.step.at.timestamp() if self.step.at else self.now

    @property
    def policy(self) -> Policy:
        return self.settings.policy(self.terms.task_type)

    @property
    def has_history(self) -> bool:
        return bool(self.step.messages or self.step.offset)

    @property
    def is_shadow(self) -> bool:
        inherited = self.state.mode if self.state and not self.has_history else self.policy.mode
        return (self.step.mode or inherited) == "shadow"

    @property
    def is_aside(self) -> bool:
        """The history stops short of the log, which stays as it is."""
        return self.state is not None and not self.new and self.draft.branch != self.state.branch

    @property
    def may_be_late(self) -> bool:
        """Nothing tells this short history from an earlier step that has come again."""
        step = self.step
        says_more = step.step_id or step.parent or step.rewind or step.resume or step.provider_error or step.final
        return self.is_aside and self.has_history and not says_more

    @property
    def abandoned(self) -> list[int]:
        """The messages that this step branches away from."""
        return self.state.branch.seqs(self.draft.branch.length - len(self.new)) if self.state and self.new else []

    @property
    def resume_pins(self) -> list[str]:
        pins = self.state.resume_pins if self.state else []
        added = self.step.resume.instruction if self.step.resume else None
        return [*pins, added] if added and added.strip() and added not in pins else pins

    @property
    def changes_context(self) -> bool:
        if self.live is None or self.new or self.step.resume:
            return True
        state = self.live.state
        same = (
            self.fixed is self.live.fixed and self.terms == state.terms and self.draft.branch == state.last.frame.branch
        )
        return not same or self.is_shadow != (state.mode == "shadow")

    @property
    def extends_last_context(self) -> bool:
        if self.live is None or self.fixed is not self.live.fixed:
            return False
        return self._extends(self.live.state.last.frame) and self.draft.base.id == self.live.state.last.frame.view

    @property
    def reports_usage(self) -> bool:
        """Usage is an old report, sent again, if it comes with a repeated history or with no reply and no parent."""
        step, parent = self.step, self.parent
        if not step.usage or not parent or not rendering.wants_messages(parent):
            return False
        if not step.messages or (step.parent and self.new):
            return True
        return any(logged.entry.side == "assistant" for logged in self.new) and self._extends(parent.frame)

    @property
    def reports_error(self) -> bool:
        """An error is a repeat if it is for a context that has been answered already, or was never given out."""
        if not self.step.provider_error or not self.parent or not self.state:
            return False
        is_answered = self.parent is not self.state.last and self.state.last.outcome.diagnosis is not None
        return rendering.wants_messages(self.parent) and not is_answered

    @property
    def changes_anything(self) -> bool:
        step, state = self.step, self.state
        if state and state.last.frame.final and not self.has_history:
            return False
        if state and state.pause and self.may_be_late:
            return False
        if state is None or self.changes_context or self.reports_usage or self.reports_error:
            return True
        if state.pause and step.reply_to not in (None, state.pause_reply_to):
            return True
        return step.final != state.last.frame.final or (step.rewind and state.last.frame.partial is not None)

    def _extends(self, frame: ContextRecipe) -> bool:
        return frame.branch.tip == (self.kept.seq if self.kept else -1)

    def limits(self, routed: str | None = None) -> Limits:
        model, window = (routed, None) if routed else chosen_model(self.terms, self.overrides)
        return Limits.resolve(
            model,
            window,
            self.terms.max_output_tokens,
            learned=self.learned,
            models=self.settings.models,
            policy=self.policy,
            is_callers_model=model == self.terms.model,
        )


async def situate(
    key: TaskKey, step: Step, live: Live | None, settings: Settings, records: Records, run: Runner
) -> Situation:
    """Raises `Rejected`, and changes nothing that `live` holds."""
    state = live.state if live else None
    check_place(step, state)
    here = Situation(
        key,
        step,
        live,
        settings,
        terms=updated_terms(state.terms if state else None, step, settings.models),
        overrides=state.resumed if state else Resume(),
        learned=state.learned if state else {},
        epoch=state.epoch if state else uuid.uuid4().hex[:12],
        now=time.time(),
    )
    if step.resume:
        _resume(here, step.resume)
    format, scale = here.terms.format, here.limits().scale
    sent = live.fixed.sent if live else Preamble([])
    incoming = (
        await run(read_incoming, format, step, sent.head) if here.has_history else Incoming(sent.head, 0, [], [], 0)
    )
    given = {name: getattr(step, name) for name in ("system", "tools") if name in step.model_fields_set}
    if live and (preamble := replace(sent, head=incoming.head, **given)) == sent:
        here.fixed = live.fixed
    else:
        here.fixed, here.blobs = Fixed.of(preamble if live else replace(sent, head=incoming.head, **given))
    if live:
        placer = Placer(records, key, live)
        here.parent = await placer.parent(step)
        continued = None if here.has_history else _continued(live.state, here.parent, step)
        here.draft = (await placer.place(incoming, step, continued)).copy()
    else:
        here.draft = Draft(format, scale, View(), Branch(), [])
    await run(_log, here, incoming)
    return here


def _continued(state: TaskState, parent: StepRecord | None, step: Step) -> ContextRecipe:
    """A resume is for the live branch, unless it was a shorter history that paused."""
    if step.resume and not step.parent and state.last.outcome.status != "paused":
        return state.last.frame.model_copy(update={"branch": state.branch, "view": state.view})
    return (parent or state.last).frame


def _resume(here: Situation, resume: Resume) -> None:
    here.overrides = updated_overrides(here.overrides, resume)
    model = chosen_model(here.terms, here.overrides)[0] or ""
    if resume.window and model in here.learned:
        # A person's word on the window outranks what was inferred from errors.
        doubted = dict.fromkeys(["window", "calibration"] if here.state and here.state.emergency.tried else ["window"])
        here.learned = here.learned | {model: here.learned[model].model_copy(update=doubted)}


def _log(here: Situation, incoming: Incoming) -> None:
    draft, step = here.draft, here.step
    arrival = Arrival(draft.format, draft.scale, here.number, here.at)
    # The first system prompt is logged too, so that a message's `seq` is its index until the task branches.
    head = [] if here.state else [arrival.log(message, "", seq, None) for seq, message in enumerate(incoming.head)]
    first_seq, exchange = here.state.next_seq if here.state else len(head), draft.last_exchange()
    ends_here = step.final or not here.has_history
    observations = [position - (step.offset or 0) for position in step.observations or ()]
    body = arrival.admit(incoming, exchange, first_seq, observations, final=ends_here)
    here.kept, here.new = exchange[-1].entry if exchange else None, [logged for logged, _ in body]
    here.entries = [logged.entry for logged, _ in head + body]
    here.bodies = {logged.seq: data for logged, data in head + body}
    draft.branch = draft.branch.extended(first_seq, first_seq + len(body))
    for logged in here.new:
        draft.append(logged)
