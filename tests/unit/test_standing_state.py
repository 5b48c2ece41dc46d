"""Plans, to-do lists and the like stay word for word until something takes their place."""

import pytest

from tests.support.histories import assistant, exchange, user
from tests.support.stepping import Bench, long_run, prose, shown

STEPS = [f"Move the {name} table to the new store, then check its totals" for name in ("first", "second", "third")]
OLD = "Ask which store is to be used"
NUMBERED = "\n".join(f"{n}. {step}" for n, step in enumerate(STEPS, 1))
BOXES = "\n".join(f"- [ ] {step}" for step in STEPS)
GUIDE = "\n".join(["# House style", *STEPS])


def call(tool, arguments, result="Saved."):
    return exchange("openai", tool, arguments, result)


def items(texts, wording="content", **fields):
    return [{wording: text, **(fields or {"status": "pending"})} for text in texts]


CASES = {
    "todo list": call("todowrite", {"todos": items([OLD])}) + call("todowrite", {"todos": items(STEPS)}),
    "steps": call("update_plan", {"plan": items([OLD], "step")}) + call("update_plan", {"plan": items(STEPS, "step")}),
    "unknown tool": call("board", {"cards": items([OLD], "title", done=False)})
    + call("board", {"cards": items(STEPS, "title", done=False)}),
    "chinese": call("记录", {"事项": items(STEPS, "内容", 状态="待办")}),
    "merged": call("todo_write", {"todos": items(STEPS)})
    + call("todo_write", {"merge": True, "todos": [{"id": "1", "status": "in_progress"}]}),
    "item by item": call("TaskCreate", {"subject": OLD}, "Task #1 created")
    + [m for n, step in enumerate(STEPS, 2) for m in call("TaskCreate", {"subject": step}, f"Task #{n} created")],
    "checklist argument": call("run", {"command": "ls", "task_progress": f"- [ ] {OLD}\n- [ ] Rest"})
    + call("run", {"command": "ls", "task_progress": BOXES}),
    "list in a result": call("todoread", {}, BOXES),
    "approved plan": call("exit_plan_mode", {"plan": f"1. {OLD}\n2. Then stop"}, "The user rejected this.")
    + call("exit_plan_mode", {"plan": NUMBERED}, "The user approved the plan."),
    "plan file": call("write", {"path": "PLAN.md", "content": f"# Plan\n\n{OLD}\n"})
    + call("write", {"path": "PLAN.md", "content": NUMBERED}),
    "plan in a reply": [assistant("", f"Here is my plan:\n{NUMBERED}"), user("", "Go ahead.")],
    "goal": call("create_goal", {"objective": "; ".join(STEPS)}),
    "skill": call("Skill", {"skill": "migrations"}, GUIDE),
    "guide": call("read", {"path": "AGENTS.md"}, GUIDE),
    "answer": call("AskUserQuestion", {"question": "What next?"}, f"The user answered: {'; '.join(STEPS)}"),
}


def contexts(early, **fields):
    history, ends = long_run(exchanges=30, tokens=600)
    history[1:1] = early
    with Bench({"ledger_share": 0.02}, window=6000, **fields) as bench:
        return [shown(context) for context in bench.walk(history, [end + len(early) for end in ends])]


@pytest.mark.parametrize("case", CASES)
def test_it_is_in_every_context(case):
    texts = contexts(CASES[case])
    assert all(step in text for text in texts for step in STEPS)
    assert "<floodmark-ledger" in texts[-1]
    assert OLD not in texts[-1] or case in ("item by item", "approved plan")


def test_a_closed_item_no_longer_stands():
    closed = call("TaskUpdate", {"taskId": "1", "status": "completed"})
    standing = f"gave TaskCreate: {OLD} → Task #1 created\n"
    assert standing in contexts(CASES["item by item"])[-1]
    assert standing not in contexts(CASES["item by item"] + closed)[-1]


LIST = call("todowrite", {"todos": [{"id": n, **item} for n, item in enumerate(items(STEPS))]})
PLAN = call("exit_plan_mode", {"plan": NUMBERED}, "Approved.")
OTHER = "1. Drop the table\n2. Drop the backup\n3. Go home"
LOOK_ALIKES = {
    "a pull request": LIST + call("bash", {"command": "gh pr create", "body": "- [x] Tested\n- [ ] Reviewed"}),
    "orders": LIST + call("update_orders", {"orders": [{"id": 1, "item": "Blue mug", "status": "pending"}]}),
    "a queue": LIST + call("list_tasks", {}, '[{"id": "a1", "state": "active"}]'),
    "a phone plan": PLAN + call("change_plan", {"plan": "Unlimited Plus 5G Family Saver"}),
    "a refusal": PLAN + call("exit_plan_mode", {"plan": OTHER}, "错误：用户拒绝了该计划"),
    "a bad call": PLAN + call("exit_plan_mode", {"plan": OTHER}, "failed to parse function arguments"),
    "another folder": call("write", {"path": "api/TODO.md", "content": NUMBERED})
    + call("write", {"path": "web/TODO.md", "content": OTHER}),
    "a pointer": call("read", {"path": "PLAN.md"}, NUMBERED)
    + call("read", {"path": "PLAN.md"}, "<system-reminder>\nUnchanged since the last read.\n</system-reminder>"),
}


@pytest.mark.parametrize("case", LOOK_ALIKES)
def test_a_look_alike_evicts_nothing(case):
    last = contexts(LOOK_ALIKES[case])[-1]
    assert [last.count(step) for step in STEPS] == [1, 1, 1]


def test_an_emptied_list_is_gone():
    assert STEPS[0] not in contexts(LIST + call("todowrite", {"todos": []}))[-1]


def test_an_update_stays_for_as_long_as_the_item_does():
    last = contexts(LIST + call("todo_update", {"id": 1, "status": "completed"}))[-1]
    assert last.index(STEPS[1]) < last.index("id: 1\nstatus: completed")
    changed = call("TaskUpdate", {"taskId": "2", "description": "EU only, not US"})
    assert "EU only, not US" in contexts(CASES["item by item"] + changed)[-1]


def test_a_caller_names_tools_to_keep_always_or_never():
    policy, secret = prose(900, "policy"), "The door code is 4417-ALPHA."
    early = call("policy", {}, policy) + call("vault", {"door": "east"}, secret)
    texts = contexts(early, tool_limits={"policy": {"keep": "always"}, "vault": {"keep": "never"}})
    assert all(policy in text for text in texts)
    assert not any("4417" in text for text in texts if "<floodmark-ledger" in text)
    assert policy not in contexts(early)[-1]
