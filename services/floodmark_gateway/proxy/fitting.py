"""Whether a request fits its model so plainly that it needs no meter to say so."""

from itertools import accumulate

from floodmark import jsontext
from floodmark.catalogue import ModelSpec, find_model
from floodmark.errors import Rejected
from floodmark.providers import Part
from floodmark.settings import Settings
from floodmark.tokens.counter import counter_for
from floodmark_gateway.proxy.options import Options
from floodmark_gateway.proxy.reading import Reading
from floodmark_gateway.standings import Standing

# The smallest limit of the large providers is Gemini's.
_BODY_BYTES = 20_000_000
# No count has been corrected by reported usage, so even a close tokenizer is doubted.
_LEAST_ESTIMATED_SLOPE = 1.3
# Text at more than this is not worth counting.
_CHARACTERS_PER_TOKEN = 16


def evidently_fits(reading: Reading, options: Options, standing: Standing | None, settings: Settings) -> bool:
    request, provider, policy = reading.envelope.request, reading.envelope.provider, settings.policy(options.task_type)
    spec = find_model(request.model, settings.models) if request.model else None
    stated = options.window or (spec.window if spec else 0)
    heard = standing.window if standing and standing.model == request.model else None
    window = min(stated, heard or stated)
    if not window or (options.assumes_window and window == stated) or len(reading.body) > _BODY_BYTES:
        return False
    spec = spec or ModelSpec(window=window)
    # Its thinking is signed for the context that it was shown, and would be refused after any other.
    if spec.binds_thinking and standing and standing.is_altered:
        return False
    reserve = request.output_tokens or min(policy.reserve_tokens, window // 8)
    slope = spec.slope if spec.exact else max(spec.slope, _LEAST_ESTIMATED_SLOPE)
    room = policy.safety * min(window - reserve, spec.max_input_tokens or window) / slope
    counter = counter_for("o200k_base" if not spec.exact else spec.tokenizer, spec.family)

    def tokens(parts: list[Part]) -> float:
        is_vast = sum(len(part.text) for part in parts) > _CHARACTERS_PER_TOKEN * room
        return room + 1 if is_vast else counter.message(parts)

    messages = jsontext.well_formed(reading.messages(0))
    try:
        for position, message in enumerate(messages):
            provider.check(message, position)
    except Rejected:
        return False
    fixed = counter.count(jsontext.to_text([request.system, request.tools]))
    totals = accumulate((tokens(provider.parts(message)) for message in messages), initial=fixed)
    return all(total <= room for total in totals)
