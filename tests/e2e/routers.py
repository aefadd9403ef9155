"""The routers of deploy/, run from the shipped files, with every listener on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from served import Endpoint, until

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def reserve_port(stack):
    """Bound and not listening, so that only a process that names the port can have it."""
    sock = stack.enter_context(socket.socket())
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", 0))
    return sock.getsockname()[1]


class Router(Endpoint):
    """Ready once constructed. It is killed when `stack` closes, and its output is the test's."""

    def start(self, stack, command, env):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        self.process = stack.enter_context(subprocess.Popen(command, env={"PATH": path} | env))
        stack.callback(self.process.kill)
        self.url = f"http://127.0.0.1:{self.port}"

        def ready():
            assert self.process.poll() is None
            with contextlib.suppress(ConnectionError):
                return self.is_ready()

        until(ready)

    def listeners(self):
        """The addresses that it listens at, as Linux writes them: 127.0.0.1 is 0100007F."""
        own = set()
        for fd in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                own.add(os.readlink(fd))
        rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
        return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


class Gateway(Router):
    def __init__(self, stack, replicas, folder, round_robin=False, key=None):
        self.port, self.count = reserve_port(stack), len(replicas)
        options = ["--port", self.port, "--prometheus-port", reserve_port(stack), "--log-level", "warn"]
        options += ["--policy", "round_robin"] * round_robin + ["--api-key", key] * bool(key)
        command = [DEPLOY / "sglang-router.sh", *(replica.url for replica in replicas), *map(str, options)]
        self.start(stack, command, {"HOME": str(folder), "HF_HUB_OFFLINE": "1"})

    def is_ready(self):
        return self.get("/readiness").json.get("healthy_workers") == self.count


class HAProxy(Router):
    def __init__(self, stack, replicas, folder, round_robin=False, key=None):
        self.port = reserve_port(stack)
        config = Path(shutil.copy(DEPLOY / "haproxy.cfg", folder))
        if round_robin:
            config.write_text(config.read_text().replace("leastconn", "roundrobin").replace("stick on", "#"))
        env = {f"TRIT_REPLICA_{i}": f"127.0.0.1:{replica.port}" for i, replica in enumerate(replicas, 1)}
        self.start(stack, ["haproxy", "-db", "-f", config], env | {"TRIT_LISTEN": f"127.0.0.1:{self.port}"})

    def is_ready(self):
        return self.get("/health").status == 200
