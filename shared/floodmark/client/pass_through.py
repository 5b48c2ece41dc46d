"""A context made without Floodmark, for a history that surely fits."""

import logging
from typing import Any

from floodmark import jsontext, providers
from floodmark.client.context import Context
from floodmark.client.fields import TERMS
from floodmark.client.session import Session
from floodmark.client.values import copied, plain
from floodmark.jsontext import Json
from floodmark.recall_tool import with_recall_tool
from floodmark.wire import Format

log = logging.getLogger("floodmark.client")

# The meter's defaults. Its own settings are out of reach, like the meter.
_SAFETY = 0.8
_RESERVE_TOKENS = 4096
_UNKNOWN_MODEL_SLOPE = 1.3
_TOKENS_PER_PART = 8


def passed_through(session: Session, history: list[Any], fields: Json) -> Context | None:
    """The last context and what is new, or else the whole history. None unless it is known to fit."""
    from floodmark.catalogue import find_model

    session.terms = terms = session.terms | copied({name: fields[name] for name in fields.keys() & TERMS})
    last = session.last or Context(status="ok")
    format: Format = terms.get("format") or last.format or "openai"
    model, cap = terms.get("model") or last.model, terms.get("max_output_tokens") or last.max_output_tokens
    system, tools = plain(terms.get("system", last.system)), plain(terms.get("tools", last.tools))
    if terms.get("recall_tool"):
        tools = with_recall_tool(format, tools)
    new = session.unsent(history)
    messages = plain(history) if new is None else copied(session.shown.messages) + plain(new)
    for position, message in enumerate(messages):
        providers.check_message(format, message, position)

    spec = find_model(model, {}) if model else None
    # The last budget holds what a provider's error or a resume has taught.
    known = last.budget.window if last.budget and model == last.model else None
    window = known or terms.get("window") or (spec.window if spec else 0)
    reserve = cap or min(_RESERVE_TOKENS, window // 8) or _RESERVE_TOKENS
    if terms.get("mode") != "shadow" and not last.shadow:
        room = min(window - reserve, (spec and spec.max_input_tokens) or window)
        slope, family = (spec.slope, spec.family) if spec else (_UNKNOWN_MODEL_SLOPE, "other")
        if not _within(_SAFETY * room / slope, messages, [system, tools], family):
            return None
        messages = jsontext.well_formed(messages)
        marked = [position for position, message in enumerate(messages) if providers.marker_count(message)]
        providers.keep_newest_markers(messages, marked, providers.marker_count([system, tools]))
    log.warning("Floodmark is out of reach; a history that fits was passed through.")
    return Context(
        status="ok",
        passed_through=True,
        task_id=session.task_id,
        format=format,
        model=model,
        max_output_tokens=reserve if format == "anthropic" else cap,
        messages=messages,
        system=system,
        tools=tools,
    )


def _within(tokens: float, messages: list[Json], preamble: list[Any], family: str) -> bool:
    from floodmark.tokens import media_tokens, tokenizer_named

    count = tokenizer_named("o200k_base").count
    tokens -= count(jsontext.well_formed(jsontext.to_text(preamble)))
    for message in messages:
        for part in providers.parts_of(message):
            text_tokens = media_tokens(part.block, family) if part.block else count(jsontext.well_formed(part.text))
            tokens -= _TOKENS_PER_PART + text_tokens + part.sealed_chars // 4
        if tokens < 0:
            return False
    return True
