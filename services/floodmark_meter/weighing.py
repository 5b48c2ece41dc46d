"""Decides a step: which model, which rungs, which emergency measure, or a pause."""

from floodmark.errors import Unavailable
from floodmark.tasks.ports import Recall
from floodmark.tasks.records import Records
from floodmark.wire import Action, Pause, RecallQuery, RecallRequest, RecallStats
from floodmark_meter.backfill import backfill
from floodmark_meter.choices import Choices, Decision
from floodmark_meter.degrading import degrade, take_error, take_usage
from floodmark_meter.governing import Runner, Verdict, drop_unbound_thinking
from floodmark_meter.ladder import Rung, Signal
from floodmark_meter.pausing import pause_for, restore_summary
from floodmark_meter.situation import Situation
from floodmark_meter.work import Work

_QUERY_CHARACTERS = 2000
_RECALLED_PASSAGES = 3
_PAUSE_REASONS = {Signal.CANNOT_FIT: "cannot_fit", Signal.THRASHING: "thrashing", Signal.REFUSED: "provider_refused"}


async def weigh(here: Situation, records: Records, recall: Recall, run: Runner) -> Decision:
    choices = Choices(here, records, run)
    decision, error = choices.decision, here.step.provider_error
    take_usage(choices)
    remedy, was_streamed = take_error(choices), bool(error and error.streamed)
    decision.pause = None if here.step.final else _standing_pause(here)
    if here.step.final or decision.pause or (remedy and not remedy.measures and not was_streamed):
        decision.verdict = Verdict(choices.work(choices.limits()))
        return decision
    degraded = await degrade(choices, remedy, here.parent.frame) if remedy and here.parent else None
    verdict = decision.verdict = degraded or await _govern(choices)
    if verdict.paused and not here.is_shadow:
        pause_id = here.state.pause.id if here.state and here.state.pause else here.context_id
        decision.pause = pause_for(_PAUSE_REASONS[verdict.paused], pause_id, here.draft, verdict.work)
        return decision
    _end_pause(here, verdict.work)
    wants_recall = verdict.compacted or any(logged.is_request for logged in here.new)
    if verdict.work.draft.view.level == Rung.RECALL and wants_recall and not degraded:
        decision.recall = await _recall(here, verdict.work, recall)
    if verdict.work.gauge.limits.spec.binds_thinking:
        drop_unbound_thinking(here.draft, verdict.work.draft)
    if decision.diagnosis:
        decision.diagnosis.retry = degraded is not None and not was_streamed
    return decision


def _standing_pause(here: Situation) -> Pause | None:
    """The task's pause, unless this step may end it."""
    pause = here.state.pause if here.state and not here.step.resume and not here.is_shadow else None
    return pause if pause and (pause.reason == "thrashing" or not here.changes_context) else None


async def _govern(choices: Choices) -> Verdict:
    limits = choices.limits()
    verdict = await choices.govern(choices.work(limits))
    if verdict.paused is Signal.CANNOT_FIT:
        return await choices.route_up(limits) or verdict
    if choices.decision.routed and verdict.compacted:
        return await choices.route_back() or verdict
    return verdict


def _end_pause(here: Situation, work: Work) -> None:
    if here.state and here.state.pause and not here.is_shadow:
        work.actions.append(Action(kind="resumed"))
        if here.step.resume and work.draft.logged:
            restore_summary(work, here.state.pause, here.state.created_at, here.now)


async def _recall(here: Situation, work: Work, recall: Recall) -> RecallStats | None:
    if (instruction := work.draft.instruction()) is None:
        return None
    shown = [seq for seq in work.draft.logged if seq not in work.draft.view.faces]
    request = RecallRequest(
        tenant=here.key.tenant,
        task_id=here.key.task_id,
        search=RecallQuery(query=instruction.words[:_QUERY_CHARACTERS], limit=_RECALLED_PASSAGES),
        relevant_only=True,
        exclude=shown + [turn.seq for turn in work.ledger.turns if turn.text is not None],
        # The index knows nothing yet of a branch that this step makes.
        before=here.kept.seq + 1 if here.kept else 0,
    )
    try:
        reply = await recall(request, timeout_seconds=here.policy.recall_deadline_seconds)
    except Unavailable:
        return RecallStats(hits=0, tokens=0, timed_out=True)
    return backfill(work, here.key.task_id, reply.hits)
