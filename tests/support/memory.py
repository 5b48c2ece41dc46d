"""For the archiver's tests: real S3 and ChromaDB servers on free loopback ports, and a short way to run a task."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx

from floodmark.wire import RecallQuery
from tests.support.servers import START_SECONDS, free_port, missing
from tests.support.waiting import until

SERVICES = ("meter", "archiver")


class _Server:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="floodmark-server-")
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command(), env=os.environ | self.env, cwd=self.folder, **quiet)
        deadline = time.monotonic() + 2 * START_SECONDS
        with httpx.Client(trust_env=False, verify=False) as http:
            while time.monotonic() < deadline and self.process.poll() is None:
                try:
                    http.get(self.url + self.probe)
                    return self
                except httpx.TransportError:
                    time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"{type(self).__name__} did not start on port {self.port}.")

    def kill(self):
        self.process.kill()
        self.process.wait()


class S3Server(_Server):
    """SeaweedFS: `weed` from the PATH."""

    probe = "/status"
    env = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "tester-secret"}

    def command(self):
        if not shutil.which("weed"):
            missing("Tests on S3 need SeaweedFS's `weed` on the PATH (conda-forge or brew: seaweedfs).")
        ports = [
            f"-{name}.port{kind}={free_port()}" for name in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports += [f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        sockets = [f"-{name}.localSocket={self.folder}/{name}.sock" for name in ("filer", "s3")]
        sizes = ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-volume.minFreeSpace=0"]
        place = [f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        return ["weed", "server", "-s3", "-master.peers=none", *place, *sizes, *ports, *sockets]

    def point_at(self, monkeypatch):
        """Leaves boto3 nowhere else to look for an endpoint or for credentials."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        nothing = f"{self.folder}/none"
        variables = {"AWS_ENDPOINT_URL": self.url, "AWS_DEFAULT_REGION": "us-east-1", **self.env}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": nothing, "NO_PROXY": "127.0.0.1"}
        for name, value in (variables | {"AWS_SHARED_CREDENTIALS_FILE": nothing}).items():
            monkeypatch.setenv(name, value)

    def client(self):
        import boto3

        return boto3.Session().client("s3", endpoint_url=self.url)

    def new_bucket(self):
        self.client().create_bucket(Bucket=(name := f"b{uuid.uuid4().hex}"))
        # SeaweedFS makes a bucket's volumes at its first write, and stalls if several come at once.
        self.client().put_object(Bucket=name, Key="first", Body=b"first")
        return name


class ChromaServer(_Server):
    probe = "/api/v2/heartbeat"
    env = {"ANONYMIZED_TELEMETRY": "False"}

    def command(self):
        program = shutil.which("chroma", path=Path(sys.executable).parent) or missing("Needs the `memory` extra.")
        return [program, "run", "--path", self.folder, "--host", "127.0.0.1", "--port", str(self.port)]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def exchange(number, result=None):
    call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": f'{{"page":{number}}}'}}
    result = result or f"Ledger page marker{number}x. " + "Nothing unusual was recorded on this page. " * 12
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


class Run:
    """One task, sent step by step."""

    def __init__(self, runtime, task_id="t", tenant="default", **fields):
        self.runtime, self.task_id, self.messages = runtime, task_id, []
        self.fields = {"task_id": task_id, "tenant": tenant, "model": "gpt-4o", **fields}

    @property
    def tasks(self):
        return self.runtime.tasks(self.fields["tenant"])

    @property
    def key(self):
        return self.tasks.key(self.task_id)

    async def send(self, *messages, **fields):
        context = await self.runtime.step(
            self.fields | {"offset": len(self.messages), "messages": [*messages]} | fields
        )
        assert context["status"] == "ok", context
        self.messages += messages
        return context

    async def work(self, steps):
        if not self.messages:
            await self.send(user("Audit the ledger."))
        for _ in range(steps):
            context = await self.send(*exchange(len(self.messages) // 2))
        return context

    async def indexed(self, seconds=60):
        async def caught_up():
            info = await self.tasks.info(self.task_id)
            archived = (await self.runtime.records.cursor(self.key, "archiver")).step
            return info.indexed == info.next_offset and archived == info.steps

        await until(caught_up, seconds)

    async def recall(self, query, **terms):
        await self.indexed()
        return await self.tasks.recall(self.task_id, RecallQuery(query=query, **terms))
