import json

from benchmarks.rules_training import MODEL, train, training_sets

# Scores are rounded to 0.01, and those under 0.04 left out. Another processor may round a few the other way.
MOST_ROUNDED_OTHERWISE = 10


def test_the_shipped_model_is_what_its_training_sets_give():
    shipped, trained = json.loads(MODEL.read_text("utf-8"))["scores"], train(*training_sets())
    gaps = [abs(shipped.get(name, 0) - trained.get(name, 0)) for name in shipped | trained]
    is_current = max(gaps) < 0.045 and sum(map(bool, gaps)) <= MOST_ROUNDED_OTHERWISE
    assert is_current, "Run: python benchmarks/rules.py train"
