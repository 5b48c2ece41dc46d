"""`floodmark wrap` as a process, around small programs of our own."""

import os
import pty
import re
import select
import signal
import subprocess
import sys

import pytest

from tests.support.commands import floodmark
from tests.support.provider import MockProvider
from tests.support.running import COMMAND

AGENT = """
import sys, httpx, os
history, number = [], 0
for key in ["first"] * 6 + ["renewed"] * 6:
    history.append({"role": "user", "content": " ".join(f"shelf {(number := number + 1)}" for _ in range(200))})
    url, request = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": history}
    reply = httpx.post(url, json=request, headers={"authorization": key}, timeout=60).raise_for_status()
    history.append(reply.json()["choices"][0]["message"])
request = {"model": "m", "max_tokens": 9, "messages": history[:1]}
httpx.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=request, timeout=60).raise_for_status()
print(input(), *sys.argv[1:])
sys.exit(7)
"""
LISTENER = """
import os, signal
heard = {signal.SIGINT, signal.SIGUSR1, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("process", os.getpid(), "terminals", sum(map(os.isatty, (0, 1, 2))), flush=True)
while True:
    print("heard", signal.sigwait(heard).name, flush=True)
"""


def test_a_command_runs_through_floodmark_with_its_own_providers_streams_and_status():
    with MockProvider(window=4000) as openai, MockProvider() as anthropic:
        own = {"OPENAI_BASE_URL": openai.openai_url, "ANTHROPIC_BASE_URL": anthropic.url}
        ours = {"FLOODMARK_API_KEYS": "a:key", "FLOODMARK_LOG_LEVEL": "DEBUG"}
        command = [*COMMAND, "wrap", "--window", "4k", "--", sys.executable, "-c", AGENT, "--window", "--help"]
        done = subprocess.run(command, env=os.environ | own | ours, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "typed --window --help\n"), done.stderr
    assert all(line.startswith("floodmark: ") for line in done.stderr.splitlines())
    assert (len(openai.requests), openai.refusals, len(anthropic.requests)) == (12, [], 1)
    assert openai.requests[-1].headers["authorization"] == "renewed"
    assert re.search(r"12 steps, [1-9]\d* compactions?\. The history reached", done.stderr)
    shown = floodmark(*re.search(r"To see it: floodmark (.*)", done.stderr)[1].split(), "--json")
    assert shown.json["steps"] == 12


def test_the_terminal_and_the_signals_are_the_agents():
    def read_until(text):
        nonlocal seen
        while text not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)

    terminal, far_end = pty.openpty()
    seen, command = b"", [*COMMAND, "wrap", sys.executable, "-c", LISTENER]
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", login, *command], stdin=far_end) as wrap:
        try:
            read_until(b"terminals 3")
            os.write(terminal, b"\x03")
            read_until(b"heard SIGINT")
            wrap.send_signal(signal.SIGUSR1)
            read_until(b"heard SIGUSR1")
            os.kill(int(re.search(rb"process (\d+)", seen)[1]), signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(wrap.pid, os.WUNTRACED)[1])
            wrap.send_signal(signal.SIGCONT)
            read_until(b"heard SIGCONT")
        finally:
            wrap.terminate()
        read_until(b"No model call was governed")
    os.close(terminal)
    os.close(far_end)
    assert (wrap.returncode, seen.count(b"heard SIGINT")) == (-signal.SIGTERM, 1)


@pytest.mark.parametrize(("name", "code", "cause"), [("absent", 127, "was not found"), ("notes", 126, "not a program")])
def test_a_command_that_cannot_run_is_named(tmp_path, name, code, cause):
    (tmp_path / "notes").touch()
    result = floodmark("wrap", "--", tmp_path / name)
    assert (result.code, name in result.err, cause in result.err) == (code, True, True)


def test_a_base_url_that_is_no_address_is_refused_unquoted(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "secret@example")
    result = floodmark("wrap", "--", "true")
    assert (result.code, "whole address" in result.err, "secret" in result.err) == (1, True, False)
