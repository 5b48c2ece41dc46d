"""The real Claude Code, Codex and opencode, started by `floodmark wrap`, against the strict mock. Run `make agents`."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from floodmark.recall_tool import RECALL_TOOL
from tests.agents.programs import KEY, Claude, Codex, Opencode, write
from tests.support.commands import floodmark
from tests.support.gateway import log
from tests.support.prompt_cache import cache_hit
from tests.support.provider import Call, MockProvider, Reply
from tests.support.provider_counting import count_text, messages_of
from tests.support.running import COMMAND
from tests.support.servers import free_port

PROGRAMS = os.environ.get("AGENTS_BIN")
pytestmark = [pytest.mark.skipif(not PROGRAMS, reason="Run `make agents`."), pytest.mark.timeout(1800)]

WINDOW = int(os.environ.get("AGENTS_WINDOW", 128_000))
LINES = WINDOW // 1000
LOGS = 5 * WINDOW // count_text(log(100, LINES)) + 1
SUB_AGENT_LOGS = LOGS // 5
ERRAND = "Audit the logs of the cellar."
SECRET = "the heron sleeps by the weir"


class Model:
    """Reads every log, hands some more to a sub-agent, and at last reads back a line from one of the first."""

    def __init__(self, agent, folder):
        self.agent, self.folder, self.turns = agent, folder, Counter()
        self.provider = MockProvider(
            script=self.answer, window=WINDOW, api_key=KEY, unique_call_ids=True, **agent.rules
        )
        self.was_folded = False

    def thread_of(self, received):
        """None for a side request."""
        has_tools = received.body.get("tools") or "tools" in messages_of(received.format, received.body)[0]
        return received.headers.get(self.agent.thread_header, "main") if has_tools else None

    def answer(self, request):
        thread = self.thread_of(next(each for each in reversed(self.provider.requests) if each.body is request))
        if thread is None:
            return "A title"
        self.turns[thread] += 1
        history = request.get("messages") or request["input"]
        turn, is_main = self.turns[thread], thread == next(iter(self.turns))
        if not is_main:
            assert ERRAND in json.dumps([each for each in history if each.get("type") != "function_call"])
            return self.calling(self.reading(LOGS + turn)) if turn <= SUB_AGENT_LOGS else "All is in order."
        if turn == 10:
            return self.calling(self.agent.delegate(ERRAND))
        if turn <= LOGS + 1:
            return self.calling(self.reading(turn - (turn > 10)))
        if turn == LOGS + 2:
            self.was_folded = SECRET not in json.dumps(request)
            return self.calling(Call(RECALL_TOOL, {"query": "where the heron sleeps"}))
        answer = json.dumps(history[-1])
        if turn == LOGS + 3:
            return self.calling(Call(RECALL_TOOL, {"ref": re.search(r"fm:\d+", answer)[0]}))
        return f"Read back: {SECRET}." if SECRET in answer else "Nothing more."

    def reading(self, number):
        lines = log(number, LINES).splitlines()
        if number == 3:
            lines[LINES // 2] += f" and {SECRET}"
        return self.agent.read(write(self.folder / f"{number}.log", "\n".join(lines)))

    @staticmethod
    def calling(call):
        return Reply(thinking="On to the next.", calls=[call])


def wrapped(agent, home, folder, arguments):
    """Whatever the agent would send past loopback goes to a proxy that is not there."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    path = [Path(PROGRAMS).resolve(), Path(shutil.which("node")).parent, "/usr/bin", "/bin"]
    environment = {"HOME": str(home), "PATH": os.pathsep.join(map(str, path)), **agent.variables}
    environment |= {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1"}
    environment |= {name: os.environ[name] for name in ("PYTHONPATH", "FLOODMARK_DATA_DIR") if name in os.environ}
    command = [*COMMAND, "wrap", "--window", str(WINDOW), "--", path[0] / agent.name, *arguments]
    return subprocess.run(command, env=environment, cwd=folder, input="", capture_output=True, text=True)


@pytest.mark.parametrize("agent", [Claude(), Codex(), Opencode()], ids=lambda agent: agent.name)
def test_an_agent_carries_five_windows_as_one_task(agent, tmp_path, capsys):
    model = Model(agent, folder := tmp_path / "work")
    folder.mkdir()
    with model.provider as provider:
        own_file = agent.configure(tmp_path / "home", provider)
        settings = own_file.read_text()
        done = wrapped(agent, tmp_path / "home", folder, agent.arguments("Audit the logs. Never delete a file."))
    assert (done.returncode, provider.refusals) == (0, []), done.stdout[-500:] + done.stderr[-1000:]
    tasks = floodmark("tasks", "list", "--json").json
    reached = int(re.search(r"The history reached ([\d,]+)", done.stderr)[1].replace(",", ""))
    hit = cache_hit(provider.requests)
    with capsys.disabled():
        print(f"\n{agent.name}: {len(provider.requests)} requests, {reached / WINDOW:.1f} windows, cache hit {hit:.1%}")
        print(*re.findall(r"^floodmark: proxy-.*", done.stderr, re.MULTILINE), sep="\n")
    assert len(tasks) == len(model.turns) == 2
    assert reached >= 5 * WINDOW and hit >= 0.9
    assert model.was_folded and f"Read back: {SECRET}." in done.stdout
    assert own_file.read_text() == settings
