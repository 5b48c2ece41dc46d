"""How the time to clamp a result grows with its size, for ordinary and awkward shapes.

python benchmarks/clamp.py [MEGABYTES [SHAPE…]]
"""

import json
import random
import sys
import time
from collections.abc import Callable

from floodmark.tokens import tokenizer_named
from floodmark_meter.clamp import shorten_result

_RANDOM = random.Random(0)


def _repeated(unit: str, start: str = "", end: str = "") -> Callable[[int], str]:
    return lambda size: start + unit * (size // len(unit.encode())) + end


def _rows(row: Callable[[int], str], start: str = "", between: str = "\n", end: str = "") -> Callable[[int], str]:
    return lambda size: start + between.join(map(row, range(size // (len(row(99_999).encode()) + 1)))) + end


def _record(at: int) -> str:
    return json.dumps({"id": f"ORD-{at}", "amount": round(_RANDOM.uniform(90, 130), 2), "status": "ok"})


SHAPES = {
    "csv": _rows(lambda at: f"ORD-{at},Oslo,{_RANDOM.uniform(90, 130):.2f},ok", "id,city,amount,status\n"),
    "markdown": _rows(lambda at: f"| ORD-{at} | {_RANDOM.uniform(90, 130):.2f} |", "| id | amount |\n|--|--|\n"),
    "json": _rows(_record, "[", ",", "]"),
    "json-lines": _rows(_record),
    "json-numbers": _rows(lambda at: str(at % 10), "[", ",", "]"),
    "json-keys": _rows(lambda at: f'"k{at}":{at}', "{", ",", "}"),
    "json-empties": _repeated("[],", "[", "[]]"),
    "json-string": _repeated("a line of text\\n", '{"text":"', '"}'),
    "json-strings": _rows(lambda at: json.dumps(f"line {at} of text\n" * 40), "[", ",", "]"),
    "log": _rows(lambda at: f"12:00:01 INFO request {at} served in {at % 97} ms"),
    "errors": _rows(lambda at: f"ERROR job {_RANDOM.randbytes(6).hex()} failed: no route"),
    "code": _rows(lambda at: f"def f{at}(x):\n    return g(x, {at})"),
    "chinese": _rows(lambda at: f"第{at}号订单已发货，金额{at % 89}元，没有异常。"),
    "base64": lambda size: _RANDOM.randbytes(size // 2).hex(),
    **{repr(unit): _repeated(unit) for unit in (*" \na1[\\错", "1,", "1\n", "err", "a.", "a b\n")},
}


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _measure(text: str) -> float:
    count = tokenizer_named("o200k_base").count
    return _seconds(lambda: shorten_result(text, max_tokens=2000, count=count, ref="fm:1"))


def main() -> None:
    size = int(float(sys.argv[1]) * 1e6) if sys.argv[1:] else 30_000_000
    _measure("warm up")
    print(f"{'shape':14}{'clamp s':>9}{'× a tenth':>11}")
    for name in sys.argv[2:] or SHAPES:
        small, large = (_measure(SHAPES[name](each)) for each in (size // 10, size))
        print(f"{name:14}{large:9.2f}{large / small:11.1f}")


if __name__ == "__main__":
    main()
