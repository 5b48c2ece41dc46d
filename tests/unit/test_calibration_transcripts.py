"""The correction, replayed on recorded runs that carry the provider's own counts."""

import json
import statistics

import pytest

from floodmark.catalogue import ModelSpec, find_model
from floodmark.tokens import Calibration, tokenizer_named
from floodmark_meter.step.calibration import observe


def texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts(item)
    elif isinstance(value, dict):
        for name in ("content", "text", "thinking", "reasoning_content", "tool_calls", "function", "arguments"):
            yield from texts(value.get(name))
        if "input" in value:
            yield json.dumps(value["input"], ensure_ascii=False)


def runs(folder):
    """Each run's model, and the counted and reported size of each of its calls."""
    count = tokenizer_named("o200k_base").count
    for path in sorted(folder.glob("*.json")):
        run = json.loads(path.read_bytes())
        if run.get("usage"):
            sizes = [sum(map(count, texts(run.get("system"))))]
            for message in run["messages"][: run["usage"][-1]["index"]]:
                sizes.append(sizes[-1] + 4 + sum(map(count, texts(message))))
            yield run["model"], [(sizes[call["index"]], call["prompt_tokens"]) for call in run["usage"]]


def errors(folder):
    """From each run's third call on: the estimate made before the call, relative to what was reported for it."""
    for model, calls in runs(folder):
        calibration = Calibration(slope=(find_model(model, {}) or ModelSpec(window=1)).slope)
        for number, (counted, reported) in enumerate(calls, start=1):
            if number >= 3:
                yield calibration.corrected(counted) / reported - 1
            calibration = observe(calibration, counted, reported)


@pytest.mark.parametrize("folder", ["openai", "anthropic"])
def test_corrected_counts_are_close_and_rarely_far_under(shared_dir, folder):
    measured = list(errors(shared_dir / "data/transcripts" / folder))
    assert len(measured) > 1000
    assert statistics.median(map(abs, measured)) <= 0.03
    assert sum(error < -0.2 for error in measured) < len(measured) / 100


def test_the_catalogue_knows_every_recorded_model_of_its_families(shared_dir):
    paths = shared_dir.glob("data/transcripts/*/*.json")
    models = {json.loads(path.read_bytes()).get("model") for path in paths} - {None}
    assert {model for model in models if find_model(model, {}) is None} == set()
