"""Takes in what a provider said of the last context, and carries out the emergency measures."""

from dataclasses import replace

from floodmark.history import ContextRecipe
from floodmark.history.state import Emergency, Learned
from floodmark.providers.failures import diagnose
from floodmark.wire import Action, Diagnosis
from floodmark_meter import recovery
from floodmark_meter.budget import Limits
from floodmark_meter.choices import Choices
from floodmark_meter.governing import Verdict
from floodmark_meter.ladder import Signal
from floodmark_meter.recovery import Measure, Remedy
from floodmark_meter.work import Work


def take_usage(choices: Choices) -> None:
    here = choices.here
    if here.reports_usage and here.parent and here.step.usage:
        model, start = here.parent.frame.model or "", choices.limits().calibration
        learned = recovery.learn_from_usage(here.learned.get(model, Learned()), start, here.step.usage, here.parent)
        here.learned = here.learned | {model: learned}


def take_error(choices: Choices) -> Remedy | None:
    """None unless the step is the retry of a failed context."""
    here, decision, error = choices.here, choices.decision, choices.here.step.provider_error
    if not error or not here.parent or not here.reports_error:
        return None
    finding, model = diagnose(error.status, error.body), here.parent.frame.model or ""
    decision.diagnosis = Diagnosis(kind=finding.kind, retry=False, limit=finding.limit)
    if here.is_shadow:
        return None
    if error.streamed and not here.new:
        decision.partial = (decision.partial or "") + error.streamed
        # The provider took the request, so a failure with no stated cause was no overflow.
        finding = replace(finding, opaque=False)
    learned, start = here.learned.get(model, Learned()), choices.limits().calibration
    remedy = recovery.remedy_for(finding, here.parent, learned, start, decision.emergency)
    here.learned, decision.emergency = here.learned | {model: remedy.learned}, remedy.emergency
    decision.diagnosis.kind = remedy.kind
    return None if here.changes_context else remedy


async def degrade(choices: Choices, remedy: Remedy, failed: ContextRecipe) -> Verdict | None:
    """None if no measure helped, and the failure gives no cause to pause."""
    decision, limits = choices.decision, choices.limits()
    for measure in remedy.measures:
        if verdict := await _try(choices, measure, limits, remedy, failed):
            taken = {"tried": [*decision.emergency.tried, measure], "reserve": verdict.work.gauge.limits.reserve}
            decision.emergency, decision.degraded = decision.emergency.model_copy(update=taken), measure
            wants_window = measure == "pause" and remedy.kind != "payload_too_large"
            if wants_window and (routed := await choices.route_up(limits)):
                verdict, decision.degraded, decision.emergency = routed, "route", Emergency()
            return verdict
    return None


async def _try(
    choices: Choices, measure: Measure, limits: Limits, remedy: Remedy, failed: ContextRecipe
) -> Verdict | None:
    if measure == "reserve":
        work = choices.work(replace(limits, reserve=remedy.reserve or limits.reserve))
        work.actions.append(Action(kind="reserve_lowered", detail=f"{work.gauge.limits.reserve} tokens"))
        return Verdict(work)
    work = choices.work(limits)
    if measure != "media":
        work.max_tokens = max(min(work.draft.tokens // 2, work.gauge.target), 1) if measure == "half" else 0
    verdict = await choices.govern(work)
    if measure == "pause":
        return replace(verdict, paused=Signal.REFUSED, compacted=False)
    if measure == "minimal":
        verdict.work.actions.append(Action(kind="set_aside"))
    return verdict if not verdict.paused and _is_smaller(verdict.work, remedy, failed) else None


def _is_smaller(work: Work, remedy: Remedy, failed: ContextRecipe) -> bool:
    if remedy.kind == "payload_too_large":
        most_bytes = min(failed.size_bytes, work.gauge.limits.max_bytes or 0)
        return work.fixed_bytes + work.draft.rendered().size_bytes < most_bytes
    return work.gauge.fixed + work.draft.tokens < failed.counted_tokens
