"""Real servers for tests, on free loopback ports. Each is a context manager."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from importlib.util import find_spec

import pytest

START_SECONDS = 60


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(what):
    """Skip for want of a server; in CI, fail."""
    if os.environ.get("CI"):
        pytest.fail(what, pytrace=False)
    pytest.skip(what)


class RedisServer:
    """`redis-server` from the PATH, or in a container when SERVERS=docker. It keeps its port when restarted.

    `options` are further command-line arguments. With `persistent`, acknowledged writes outlive `kill()`.
    `files` is a folder that the options refer to, such as one with certificates.
    """

    def __init__(self, *options, password=None, persistent=False, files=None):
        self.port = free_port()
        self.password = password
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        self._options = ["--save", "", "--appendonly", "yes" if persistent else "no", "--appendfsync", "always"]
        self._options += map(str, options)
        self._options += ["--requirepass", password] if password else []
        self._files = files
        self._folder = self._process = self._container = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._folder = self._folder or tempfile.mkdtemp(prefix="floodmark-redis-")
        if os.environ.get("SERVERS") == "docker":
            self._start_container()
        elif shutil.which("redis-server"):
            place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self._folder]
            self._process = subprocess.Popen(["redis-server", *place, *self._options], stdout=subprocess.DEVNULL)
        else:
            missing("Tests on Redis need redis-server on the PATH (apt or brew install redis), or SERVERS=docker.")
        self._wait_until_ready()
        return self

    def kill(self):
        """Like `kill -9`. `start()` brings it back."""
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._container:
            self._container.stop()
        self._process = self._container = None

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing is answered."""
        box = self._container.get_wrapped_container() if self._container else None
        box.pause() if box else self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            box.unpause() if box else self._process.send_signal(signal.SIGCONT)

    def restart(self, *, empty=False):
        """Kill and start. Data is kept only by a `persistent` server, and not if `empty`."""
        self.stop() if empty else self.kill()
        self.start()

    def stop(self):
        self.kill()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None

    def client(self, **options):
        import redis

        return redis.Redis.from_url(self.url, **options)

    def _start_container(self):
        if not find_spec("testcontainers"):
            missing("SERVERS=docker needs a Docker engine and `pip install testcontainers`.")
        from docker.errors import DockerException
        from testcontainers.core.container import DockerContainer

        # A cluster's nodes must reach each other at the addresses that they give to clients.
        clustered = "--cluster-enabled" in self._options
        options = {"user": f"{os.getuid()}:{os.getgid()}"} | ({"network_mode": "host"} if clustered else {})
        try:
            container = DockerContainer(os.environ.get("REDIS_IMAGE", "redis:7"), **options)
        except DockerException as error:
            missing(f"SERVERS=docker needs a running Docker engine ({error}). Or unset it, and install redis-server.")
        place = ["--bind", "127.0.0.1"] if clustered else ["--protected-mode", "no"]
        container.with_command(["redis-server", *place, "--port", str(self.port), "--dir", "/data", *self._options])
        container.with_volume_mapping(self._folder, "/data", "rw")
        if self._files:
            container.with_volume_mapping(str(self._files), str(self._files), "ro")
        ports = [self.port]
        if "--tls-port" in self._options:
            ports.append(int(self._options[self._options.index("--tls-port") + 1]))
        for port in () if clustered else ports:
            container.with_bind_ports(port, ("127.0.0.1", port))
        self._container = container.start()

    def _wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and not (self._process and self._process.poll() is not None):
            try:
                with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
                    connection.sendall(b"PING\r\n")
                    if connection.recv(64).startswith((b"+PONG", b"-NOAUTH")):
                        return
            except OSError:
                pass
            time.sleep(0.01)
        self.stop()
        raise RuntimeError(f"redis-server did not start on port {self.port}.")


class RedisClusterServer:
    """Three primaries that share the slots. Each of `nodes` is a persistent `RedisServer`."""

    def __init__(self, password=None):
        options = ("--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
        self._gossip_ports = [free_port() for _ in range(3)]
        self.nodes = [
            RedisServer(*options, "--cluster-port", port, "--appendfsync", "no", password=password, persistent=True)
            for port in self._gossip_ports
        ]
        self.url = self.nodes[0].url.replace("redis://", "redis+cluster://")

    def __enter__(self):
        with ExitStack() as started:
            for number, node in enumerate(self.nodes):
                with started.enter_context(node).client() as client:
                    slots = (number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
                    client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
                    for other, port in zip(self.nodes[:number], self._gossip_ports, strict=False):
                        client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, port)
            self.wait_until_whole()
            self._started = started.pop_all()
        return self

    def __exit__(self, *_):
        self._started.close()

    def wait_until_whole(self):
        deadline = time.monotonic() + START_SECONDS
        for node in self.nodes:
            with node.client(protocol=2) as client:
                while b"cluster_state:ok" not in client.execute_command("CLUSTER", "INFO"):
                    if time.monotonic() > deadline:
                        raise RuntimeError("The Redis Cluster did not form.")
                    time.sleep(0.05)


# It ends when its standard input closes, so it cannot outlive the tests. The Python binding lacks these calls.
_MOCK_CLUSTER = """
import sys
from ctypes import CDLL, c_char_p, c_void_p, create_string_buffer
from confluent_kafka import cimpl
brokers, advertised_port = map(int, sys.argv[1:])
rd, error = CDLL(cimpl.__file__), create_string_buffer(512)
rd.rd_kafka_conf_new.restype = rd.rd_kafka_new.restype = rd.rd_kafka_mock_cluster_new.restype = c_void_p
rd.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
conf = c_void_p(rd.rd_kafka_conf_new())
rd.rd_kafka_conf_set(conf, b"log_level", b"0", error, 512)
cluster = c_void_p(rd.rd_kafka_mock_cluster_new(c_void_p(rd.rd_kafka_new(0, conf, error, 512)), brokers))
rd.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
if advertised_port:
    rd.rd_kafka_mock_broker_set_host_port(cluster, 1, b"127.0.0.1", advertised_port)
print(rd.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
sys.stdin.read()
"""


class KafkaServer:
    """librdkafka's mock cluster, in a process of its own. It speaks Kafka's protocol over TCP, groups included.

    It makes a topic of four partitions on first use, and keeps about 5 MB in each. It picks its own ports, so
    `url` changes when it is started again. With `advertised_port`, it sends clients there: to a relay.
    """

    def __init__(self, brokers=1, *, advertised_port=0):
        self._arguments = [str(brokers), str(advertised_port)]
        self._process = self.address = self.url = self.port = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if not (find_spec("confluent_kafka") and find_spec("aiokafka")):
            missing("Tests on Kafka need `pip install confluent-kafka 'floodmark[kafka]'`.")
        command = [sys.executable, "-c", _MOCK_CLUSTER, *self._arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.address = self._process.stdout.readline().strip()
        if not self.address:
            self.stop()
            raise RuntimeError("The mock Kafka cluster did not start.")
        self.url, self.port = f"kafka://{self.address}", int(self.address.rpartition(":")[2])
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


@asynccontextmanager
async def fronted_kafka(**options):
    """The mock cluster behind a `KafkaFront`, which it yields."""
    port = free_port()
    with KafkaServer(advertised_port=port) as server:
        from tests.support.kafka_front import KafkaFront

        async with KafkaFront(server.port, port=port, **options) as front:
            yield front
