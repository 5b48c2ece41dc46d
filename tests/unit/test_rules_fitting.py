import pytest

from floodmark_meter.ledger.fitting import Allowance, fit
from floodmark_meter.ledger.state import Line
from floodmark_meter.ledger.wording import notes_of
from floodmark_meter.rules import find_rules, revision_index


def count(text):
    return len(text.encode()) // 4 + 1


def chat(turns):
    return [f"Thanks, that was really helpful. What do you think of idea {n}?" for n in range(turns)]


def fitted(texts, max_tokens, rules_tokens=None):
    turns = [Line(seq, 0, "user", "user:", 7, text, count(text)) for seq, text in enumerate(texts)]
    allowance = Allowance(max_tokens, max_tokens, 0, 0, max_tokens, rules_tokens or max_tokens, 0, max_tokens, 0)
    [note] = notes_of([fit(turns, [], allowance, {}, count).shown])
    return note


def test_an_excerpt_names_its_turn_and_marks_what_is_left_out():
    assert "\nfm:1 user: … Never merge without a review. …\n" in fitted(
        ["Hi!", "Thanks, that worked! Never merge without a review. What next?", *chat(50)], 18
    )


def test_a_rule_said_again_is_kept_once_at_its_latest_place():
    shown = fitted(["Never use tabs.", "Forget what I said about tabs.", "never use tabs", *chat(50)], 60)
    assert shown.lower().count("never use tabs") == 1
    assert shown.index("Forget") < shown.index("never use tabs")


@pytest.mark.parametrize(
    "sayings",
    [
        ("I don't drink coffee.", "I'm back on coffee, by the way."),
        ("Do not use the company van.", "The van is available again."),
        ("课固定在周三。", "课调到周六上午了。"),
        ("Don't suggest cycling.", "I got a bike, so cycling is back on the table."),
    ],
)
def test_a_change_that_reads_like_chat_stays_with_its_rule(sayings):
    others = [f"Always water plant {n} on Mondays." for n in range(3)]
    shown = fitted([sayings[0], *chat(20), sayings[1], *others, *chat(20)], 100)
    assert shown.index(sayings[0]) < shown.index(sayings[1])


def test_spare_room_goes_to_likely_rules_and_to_nothing_else():
    rules = [f"Always water plant {n} on Mondays." for n in range(20)]
    tight, roomy = (fitted([*rules, *chat(50)], 100, rules_tokens) for rules_tokens in (100, 1000))
    assert not all(rule in tight for rule in rules)
    assert roomy.splitlines()[2:-1] == [
        *(f"fm:{seq} user: {rule}" for seq, rule in enumerate(rules)),
        "…",
    ]


def test_a_rule_outlasts_the_reason_given_for_it():
    rule = "It would be great if you could always name the branch, since I got really confused by that yesterday."
    assert find_rules(rule)[0].weight > 0.5


@pytest.mark.parametrize(
    "typed",
    [
        "thanks that was a really nice read I don't eat beef.",
        "取消预订之前一定要先告诉我 what do you think of this one?",
        "哈哈这个真好看啊 陌生人发来的附件不要打开",
    ],
)
def test_a_rule_run_into_chat_with_no_full_stop_is_likely_and_is_not_cut(typed):
    [rule] = find_rules(typed)
    assert rule.text == typed
    assert rule.weight > 0.5


def test_comparisons_grow_no_faster_than_the_turns(monkeypatch):
    compared = []
    monkeypatch.setattr(revision_index, "revises", lambda *pair: compared.append(pair))
    fitted([f"Always label crate {n} in blue." for n in range(2_000)], 15_000)
    assert 0 < len(compared) < 2_000 * 50
