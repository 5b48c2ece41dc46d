"""What one step has decided so far, and the means to try a context on a model."""

from dataclasses import dataclass, field, replace

from floodmark.history import Summary, View, rendering
from floodmark.history.state import Emergency
from floodmark.tasks.records import Records
from floodmark.wire import Action, Diagnosis, Pause, RecallStats, Resume
from floodmark_meter.budget import Gauge, Limits
from floodmark_meter.governing import Governor, Runner, Verdict
from floodmark_meter.intake import Clamper
from floodmark_meter.ledger import Ledger
from floodmark_meter.recovery import Measure
from floodmark_meter.situation import Situation
from floodmark_meter.terms import chosen_model
from floodmark_meter.work import Work


@dataclass
class Decision:
    verdict: Verdict = field(init=False)
    emergency: Emergency = field(default_factory=Emergency)
    routed: str | None = None
    partial: str | None = None
    pause: Pause | None = None
    diagnosis: Diagnosis | None = None
    degraded: Measure | None = None
    recall: RecallStats | None = None


def _carried_over(here: Situation) -> Decision:
    """What still holds of the last step's decision."""
    decision, state, resume = Decision(), here.state, here.step.resume or Resume()
    if state is None:
        return decision
    if not here.changes_context:
        decision.emergency = state.emergency
    if here.draft.branch == state.last.frame.branch and not here.step.rewind:
        decision.partial = state.last.frame.partial
    is_same_model = chosen_model(here.terms, resume) == chosen_model(state.terms, resume)
    if state.routed_model in here.policy.route and is_same_model and not (resume.model or resume.window):
        decision.routed = state.routed_model
    return decision


class Choices:
    def __init__(self, here: Situation, records: Records, run: Runner) -> None:
        self.here, self._records, state = here, records, here.state
        self.decision = _carried_over(here)
        # A pause or a finish stores no view, so what came in with it has not been through intake.
        settled = state if state and state.last.outcome.status == "ok" and not state.last.frame.final else None
        has_same_pins = settled is not None and here.terms.pins == settled.terms.pins and not here.step.resume
        self.govern = Governor(
            run,
            self._read_ledger,
            first_unseen=settled.next_seq if settled else 0,
            pins_in_doubt=not (has_same_pins and here.extends_last_context),
            growth_tokens=state.growth_tokens if state and here.new else 0,
        ).govern

    def limits(self) -> Limits:
        limits, lowered = self.here.limits(self.decision.routed), self.decision.emergency.reserve
        return replace(limits, reserve=min(lowered, limits.reserve)) if lowered else limits

    def work(self, limits: Limits) -> Work:
        here, scale, terms = self.here, limits.scale, self.here.terms
        system, tools = here.fixed.tokens(scale, terms.format, terms.recall_tool)
        pending = sum(map(scale.message, rendering.continuation(self.decision.partial)))
        pins = dict.fromkeys(terms.pins + here.resume_pins)
        return Work(
            draft=here.draft.on_scale(scale),
            gauge=Gauge(limits, here.policy, system, tools, pending),
            clamper=Clamper(here.policy.tool_limits | terms.tool_limits, terms.recall_tool),
            pins=[pin for pin in pins if pin.strip() and not here.fixed.holds(pin)],
            fixed_bytes=here.fixed.size_bytes,
            may_clamp_instruction=bool(here.overrides.clamp),
            may_pause_for_thrashing=not here.step.resume,
            has_summary_model=bool(here.settings.summary_model),
        )

    async def route_up(self, current: Limits) -> Verdict | None:
        for model in self.here.policy.route:
            if model != current.model and (limits := self.here.limits(model)).window > current.window:
                verdict = await self.govern(self.work(limits))
                if not verdict.paused:
                    return self._routed(verdict, model)
        return None

    async def route_back(self) -> Verdict | None:
        home = await self.govern(self.work(self.here.limits()), must_compact=True)
        has_room = not home.paused and home.work.draft.tokens <= home.work.gauge.start
        return self._routed(home, None) if has_room else None

    def _routed(self, verdict: Verdict, model: str | None) -> Verdict:
        verdict.work.actions.append(Action(kind="routed", detail=verdict.work.gauge.limits.model))
        self.decision.routed = model
        return verdict

    async def _read_ledger(self, view: View) -> tuple[Ledger, list[Summary]]:
        key, state = self.here.key, self.here.state
        ledger = await self._records.ledger(key, view.ledger, Ledger) if view.ledger else Ledger()
        return ledger, await self._records.blocks(key, state.requested) if state and state.requested else []
