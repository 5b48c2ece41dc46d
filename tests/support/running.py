"""Floodmark itself, for tests: in the test's own event loop, or as real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from floodmark.settings import load_settings
from floodmark_host.bootstrap import CONSUMERS, SERVICES, open_host
from tests.support.servers import START_SECONDS, free_port

COMMAND = [sys.executable, "-m", "floodmark_host"]


@asynccontextmanager
async def hosted(services=CONSUMERS, *, eager=False, **settings):
    """`async with hosted(("meter", "archiver"), bus=redis_url) as runtime`."""
    async with open_host(load_settings(**settings), services, eager=eager) as host:
        yield host


@asynccontextmanager
async def hosted_gateway(services=SERVICES, **settings):
    """`async with hosted_gateway(("meter", "gateway")) as (runtime, url)`: real HTTP, in this event loop."""
    from floodmark_host.listening import listen, serving, url_of
    from floodmark_host.probes import Probes

    async with open_host(load_settings(**settings), dict.fromkeys([*services, "gateway"])) as host:
        with listen(host.settings, "127.0.0.1", 0, gateway=True) as listener:
            async with serving(Probes(host), listener, drain_seconds=1):
                yield host, url_of(listener)


class Floodmark:
    """`with Floodmark("up") as up`, or `with Floodmark("run", "meter", env={"FLOODMARK_BUS": url}) as meter`.

    It keeps its port and its data when restarted. With `ready=False`, `start()` waits only for /healthz.
    """

    def __init__(self, *arguments, env=None, port=None, ready=True):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.process = None
        self._command = [*COMMAND, *map(str, arguments), "--host", "127.0.0.1", "--port", str(self.port)]
        self._probe = "/readyz" if ready else "/healthz"
        self._folder = Path(tempfile.mkdtemp(prefix="floodmark-"))
        self._last_logs = ""
        self.env.setdefault("FLOODMARK_DATA_DIR", os.environ.get("FLOODMARK_DATA_DIR", str(self._folder / "data")))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        self._last_logs = self.logs
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def logs(self):
        """All that it has printed, over every start."""
        path = self._folder / "log"
        return path.read_text(errors="replace") if path.exists() else self._last_logs

    @property
    def log_events(self):
        return [json.loads(line) for line in self.logs.splitlines()]

    def start(self, *, wait=True):
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=os.environ | self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        deadline = time.monotonic() + 2 * START_SECONDS
        with httpx.Client(trust_env=False, verify=False) as http:
            while time.monotonic() < deadline and self.process.poll() is None:
                try:
                    if http.get(self.url + self._probe).is_success:
                        return self
                except httpx.TransportError:
                    pass
                time.sleep(0.05)
        raise RuntimeError(f"floodmark {' '.join(self._command[3:])} did not get ready:\n{self.logs}")

    def kill(self):
        """`kill -9`."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM; waits for it to drain, and returns its exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(2 * START_SECONDS)

    def restart(self):
        self.kill()
        return self.start()


def run_cli(*arguments, env=None, stdin=""):
    """One `floodmark` command, to its end."""
    variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=variables, input=stdin, capture_output=True, text=True, timeout=240)
