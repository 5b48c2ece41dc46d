"""Turns a decided step into its record, the task's next state, and the rows to commit."""

from datetime import UTC, datetime

from floodmark.history import ContextRecipe, StepRecord, TaskState, refs_of
from floodmark.providers.usage import output_tokens, prompt_tokens
from floodmark.tasks.records import Commit
from floodmark.telemetry import current_traceparent
from floodmark.wire import Action, Outcome, SummaryRequest, TaskStatus
from floodmark_meter import summaries
from floodmark_meter.choices import Decision
from floodmark_meter.draft import Draft
from floodmark_meter.ladder import Rung
from floodmark_meter.live import Live
from floodmark_meter.situation import Situation

_SET_ASIDE = (
    "The model refused the conversation as too long, so earlier history was set aside. "
    "The instructions and standing rules are kept, and the rest can be read back by its references."
)
_GROWTH_MEMORY = 0.8


def conclude(here: Situation, decision: Decision, latency_ms: float) -> tuple[Commit, Live, Draft]:
    """The rows, the task as it then stands, and the draft of this step's context."""
    work, before = decision.verdict.work, here.state
    # A compaction that ends in a pause is not kept: a larger window may not need it.
    draft = here.draft if decision.pause else work.draft
    has_ledger = decision.verdict.compacted or (
        here.is_shadow and decision.verdict.paused is not None and draft.changed
    )
    if has_ledger:
        draft.edit().ledger = here.number
    view = draft.seal(here.number)
    start, start_tokens, requests = _summary_requests(here, decision)
    record = StepRecord(
        outcome=_outcome(here, decision, requests, latency_ms),
        frame=_frame(here, decision, draft),
        pause=decision.pause,
        metadata=here.step.metadata,
    )
    if before and record.outcome.resumed_pause_id:
        record.waiting_reply_to = before.pause_reply_to
    held = here.live.draft if here.live and here.is_aside else draft
    adopted = {(block.first, block.last) for block in work.ready_blocks if block in work.ledger.blocks}
    newest = max((block.last for block in work.ledger.blocks), default=-1) if work.ledger.blocks_left else -1
    requested = [each for each in (before.requested if before else []) if each not in adopted and each[1] > newest]
    is_paused = record.outcome.task_status == "paused"
    state = TaskState(
        epoch=here.epoch,
        created_at=before.created_at if before else here.now,
        updated_at=here.now,
        status=record.outcome.task_status,
        pause=(decision.pause or (before.pause if before else None)) if is_paused else None,
        pause_reply_to=(here.step.reply_to or (before.pause_reply_to if before else None)) if is_paused else None,
        terms=here.terms,
        resumed=here.overrides,
        resume_pins=here.resume_pins,
        routed_model=decision.routed,
        learned=here.learned,
        scale=(held.scale.tokenizer, held.scale.family),
        emergency=decision.emergency,
        next_seq=record.outcome.appended[1],
        branch=held.branch,
        view=held.view.id,
        log_step=here.number if here.new or not before else before.log_step,
        growth_tokens=_growth(here, work.draft),
        unsummarised=start,
        summarised_tokens=start_tokens,
        requested=(requested + [(each.first, each.last) for each in requests])[-summaries.MOST_REQUESTS :],
        last=record,
    )
    commit = Commit(state, here.entries, here.bodies, here.blobs, view, work.ledger if has_ledger else None)
    return commit, Live(state, here.fixed, held), draft


def _status(here: Situation, decision: Decision) -> TaskStatus:
    if decision.pause:
        return "paused"
    if here.step.final:
        return "done"
    if decision.partial:
        return "partial"
    stays_done = here.state and here.state.status == "done" and here.is_aside and not here.step.resume
    return "done" if stays_done else "active"


def _running_tokens(here: Situation) -> int:
    last = here.new[-1].entry if here.new else here.kept
    return last.running_tokens if last else 0


def _outcome(here: Situation, decision: Decision, requests: list[SummaryRequest], latency_ms: float) -> Outcome:
    work, before, status = decision.verdict.work, here.state, _status(here, decision)
    gauge, draft, is_paused = work.gauge, work.draft, bool(decision.pause or decision.verdict.paused)
    first_seq = before.next_seq if before else 0
    branched = [Action(kind="branched", refs=refs_of(abandoned))] if (abandoned := here.abandoned) else []
    usage = here.step.usage if here.reports_usage else None
    return Outcome(
        id=here.context_id,
        tenant=here.key.tenant,
        task_id=here.key.task_id,
        step=here.number,
        step_id=here.step.step_id,
        at=here.step.at or datetime.fromtimestamp(here.now, UTC),
        task_type=here.terms.task_type,
        stage=here.terms.stage,
        model=gauge.limits.model,
        mode="shadow" if here.is_shadow else "govern",
        status="paused" if is_paused else "ok",
        task_status=status,
        level=Rung.PAUSE if is_paused else draft.view.level,
        budget=gauge.budget(draft.tokens, draft.current_tokens()),
        marks=gauge.marks(),
        ungoverned_tokens=gauge.corrected(_running_tokens(here)),
        appended=(first_seq, first_seq + len(here.entries)),
        actions=branched + ([] if decision.pause else _merged(work.actions)),
        compacted=decision.verdict.compacted,
        input_tokens=prompt_tokens(usage) if usage else None,
        output_tokens=output_tokens(usage) if usage else None,
        diagnosis=decision.diagnosis,
        degraded=decision.degraded,
        pause_id=decision.pause.id if decision.pause else None,
        resumed_pause_id=before.pause.id if before and before.pause and status != "paused" else None,
        recall=decision.recall,
        summary_requests=requests,
        latency_ms=latency_ms,
        duration_ms=here.step.duration_ms,
        traceparent=current_traceparent() or here.step.traceparent,
    )


def _merged(actions: list[Action]) -> list[Action]:
    """One entry for each kind and tool, however many results were clamped."""
    groups: dict[tuple[str, str | None], list[Action]] = {}
    for action in actions:
        groups.setdefault((action.kind, action.detail), []).append(action)
    return [
        Action(
            kind=kind,
            detail=detail,
            refs=list(dict.fromkeys(ref for each in group for ref in each.refs)),
            tokens=sum(each.tokens for each in group),
        )
        for (kind, detail), group in groups.items()
    ]


def _frame(here: Situation, decision: Decision, draft: Draft) -> ContextRecipe:
    gauge, terms, is_shadow = decision.verdict.work.gauge, here.terms, here.is_shadow
    return ContextRecipe(
        format=terms.format,
        branch=draft.branch,
        view=draft.view.id,
        head=here.fixed.names["head"],
        system=here.fixed.names["system"],
        tools=here.fixed.names["tools"],
        head_length=len(here.fixed.sent.head),
        model=terms.model if is_shadow else gauge.limits.model,
        max_output_tokens=terms.max_output_tokens if is_shadow else gauge.limits.reserve,
        recall_tool=terms.recall_tool and not is_shadow,
        partial=decision.partial,
        notice=_SET_ASIDE if decision.degraded == "minimal" else None,
        final=here.step.final,
        counted_tokens=gauge.fixed + (_running_tokens(here) if is_shadow else draft.tokens),
        size_bytes=here.fixed.size_bytes + draft.rendered().size_bytes,
    )


def _growth(here: Situation, draft: Draft) -> float:
    """A first step is a whole history, and no sign of the pace."""
    if not here.state or not here.new:
        return here.state.growth_tokens if here.state else 0
    added = draft.size(logged for logged in here.new if logged.seq in draft.logged)
    return round(_GROWTH_MEMORY * here.state.growth_tokens + (1 - _GROWTH_MEMORY) * added, 1)


def _summary_requests(here: Situation, decision: Decision) -> tuple[int, int, list[SummaryRequest]]:
    """With the position on the branch, and its running count, from which none has then been asked for."""
    before, branch, work = here.state, here.draft.branch, decision.verdict.work
    start, tokens = (before.unsummarised, before.summarised_tokens) if before else (0, 0)
    if here.new and start > (kept := branch.length - len(here.new)):
        start, tokens = kept, here.kept.running_tokens if here.kept else 0
    will_fold = work.draft.view.level > 0 or work.draft.tokens > work.gauge.target
    stage = before.terms.stage if before else here.terms.stage
    ended = stage is not None and stage != here.terms.stage
    if not here.new or here.step.final or decision.pause or here.policy.max_level < Rung.SUMMARISE or not will_fold:
        return start, tokens, []
    if _running_tokens(here) - tokens < summaries.least_range_tokens(work.gauge, ended):
        return start, tokens, []
    finished = [e for e in here.draft.exchanges()[:-1] if branch.count_below(e[-1].seq) >= start]
    requests = summaries.requests_for(finished, branch, start, tokens, work.gauge, stage, ended)
    if requests:
        last = here.draft.logged[requests[-1].last].entry
        start, tokens = branch.count_below(last.seq) + 1, last.running_tokens
    return start, tokens, requests
