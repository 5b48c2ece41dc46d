"""A made-up coding run for `floodmark demo`: an agent moves a billing service from floats to decimals."""

import json
import random
from collections.abc import Iterator

from floodmark.jsontext import Json
from floodmark.providers import PROVIDERS
from floodmark_host.replay.readers.run import Run, model_calls

RULE = "Never edit anything under migrations/: those files have already run in production."
CHINESE_RULE = "以后所有提交信息都必须用英文写，不要用中文。"
OUTLIER = "INV-20417"

_MODULES = (
    "invoices", "refunds", "taxes", "discounts", "proration", "payouts", "credits", "dunning", "exchange", "statements",
    "usage", "coupons", "receipts", "disputes",
)  # fmt: skip
_VERBS = ("total", "split", "settle", "apply", "estimate", "reverse", "allocate", "reconcile", "preview", "close")
_FIELDS = ("amount", "unit_price", "fee", "balance", "rate", "subtotal")
_TOOLS = {
    "read_file": ("Read a file of the repository.", ("path",)),
    "edit_file": ("Replace one passage of a file.", ("path", "old", "new")),
    "shell": ("Run a shell command.", ("command",)),
    "query": ("Run read-only SQL on the staging database, and get CSV.", ("sql",)),
}


def sample_run() -> Run:
    messages = list(_Story().messages())
    return Run("openai", messages, model_calls(messages), "a made-up coding run", tools=_schemas(), model="gpt-4o")


def _schemas() -> list[Json]:
    def parameters(names: tuple[str, ...]) -> Json:
        return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}

    return [PROVIDERS["openai"].tool(name, about, parameters(names)) for name, (about, names) in _TOOLS.items()]


class _Story:
    def __init__(self) -> None:
        self._random, self._calls = random.Random(7), 0

    def messages(self) -> Iterator[Json]:
        yield {"role": "system", "content": "You are a careful coding agent. Read before you edit, and run the tests."}
        yield _user("Some invoices are off by a cent or more. Find out why, and move billing/ from float to Decimal.")
        yield from self._call(
            "First, how large the errors are.",
            "query",
            self._invoices(),
            sql="SELECT id, customer, currency, total, total - sum_of_lines AS drift FROM invoices",
        )
        yield _assistant("The drift comes from rounding floats line by line. I will convert one module at a time.")
        yield _user(f"Go ahead. {RULE}")
        for number, module in enumerate(_MODULES):
            yield from self._convert(module, fails=number % 3 == 1)
            if number == 4:
                yield _assistant("Five modules are converted, and their tests pass. Shall I go on?")
                yield _user(f"继续，把剩下的模块也改完。{CHINESE_RULE}")
        yield _assistant("所有模块都已改用 Decimal，测试全部通过。")
        yield _user("Good. Which invoice had by far the largest drift? Finance wants to reissue it.")

    def _convert(self, module: str, *, fails: bool) -> Iterator[Json]:
        path, tests = f"billing/{module}.py", f"pytest -v tests/test_{module}.py"
        yield from self._call(f"Next is {path}.", "read_file", self._source(module), path=path)
        edit = {"old": "round(float(total), 2)", "new": "Decimal(total).quantize(CENT)"}
        yield from self._call("It adds floats, then rounds.", "edit_file", f"Edited {path}.", path=path, **edit)
        if fails:
            yield from self._call("Now its tests.", "shell", self._test_log(module, fails=True), command=tests)
            edit = {"old": "quantize(CENT)", "new": "quantize(CENT, ROUND_HALF_UP)"}
            yield from self._call("Halves must round up.", "edit_file", f"Edited {path}.", path=path, **edit)
        yield from self._call("Running the tests.", "shell", self._test_log(module, fails=False), command=tests)
        subject = f"Use Decimal in {module}"
        committed = f"[decimal {self._random.getrandbits(28):07x}] {subject}\n 1 file changed"
        yield from self._call("They pass.", "shell", committed, command=f"git commit -am '{subject}'")

    def _call(self, thought: str, tool: str, result: str, **arguments: str) -> Iterator[Json]:
        self._calls += 1
        call_id, function = f"call_{self._calls}", {"name": tool, "arguments": json.dumps(arguments)}
        yield _assistant(thought) | {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}
        yield {"role": "tool", "tool_call_id": call_id, "content": result}

    def _invoices(self) -> str:
        rows = ["id,customer,currency,total,drift"]
        for number in range(20_000, 20_600):
            invoice = f"INV-{number}"
            drift = 48.73 if invoice == OUTLIER else self._random.choice([0, 0, 0.01, -0.01, 0.02])
            customer, currency = self._random.randrange(100, 999), self._random.choice(["USD", "EUR", "CNY"])
            rows.append(f"{invoice},C{customer},{currency},{self._random.uniform(80, 900):.2f},{drift:.2f}")
        return "\n".join(rows)

    def _source(self, module: str) -> str:
        functions = [
            f"def {verb}_{module}(account: Account, period: Period) -> float:\n"
            f'    """{verb.capitalize()} the account\'s {module} for one billing period."""\n'
            f"    rows = repository.{module}(account.id, since=period.start, until=period.end)\n"
            f"    if len(rows) > {self._random.randrange(2, 50) * 100}:\n"
            f'        log.warning("Account %s has many {module}", account.id)\n'
            f"    total = sum(row.{self._random.choice(_FIELDS)} * row.quantity for row in rows if not row.voided)\n"
            f"    return round(float(total), 2)\n"
            for verb in self._random.sample(_VERBS, self._random.randrange(6, len(_VERBS)))
        ]
        return "\n\n".join(
            ["from billing import log, repository\nfrom billing.types import Account, Period\n", *functions]
        )

    def _test_log(self, module: str, *, fails: bool) -> str:
        names = [f"test_{verb}_{module}[{currency}]" for verb in _VERBS for currency in ("USD", "EUR", "CNY")]
        broken = self._random.choice(names) if fails else None
        lines = [f"tests/test_{module}.py::{name} {'FAILED' if name == broken else 'PASSED'}" for name in names]
        if broken:
            lines += [f"____ {broken} ____", "E   AssertionError: assert Decimal('12.34') == Decimal('12.35')"]
        verdict = f"1 failed, {len(names) - 1} passed" if broken else f"{len(names)} passed"
        return "\n".join([*lines, f"==== {verdict} in {self._random.uniform(0.4, 3):.2f}s ===="])


def _user(text: str) -> Json:
    return {"role": "user", "content": text}


def _assistant(text: str) -> Json:
    return {"role": "assistant", "content": text}
