"""`make soak`: many mixed clients against one server on loopback, with tiny models. Needs Linux's /proc.

The run is cut into rounds. After each the clients pause, every request must end, and the server is measured at rest,
always in the same state. The main model is never unloaded on purpose, so that what it might gather stays to be seen.
It fails on any 5xx but 503, a silent request, a seeded reply that changes, or growth in threads, files or memory.
"""

import argparse
import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from conftest import Trit
from served import PATIENCE, RUNNING, WAITING, Server
from soak_clients import ACTIONS, CONTEXT, MAIN, MODELS, Client, write_models

# Each is tight enough to be reached: the queue fills, models make way, and both caches evict.
LIMITS = ["-np", 8, "--max-queue", 16, "--models-max", 4, "--cache-ram", 2, "--cache-disk", 16]
SETTINGS = ["-t", 2, "-c", CONTEXT, "--image-min-tokens", 1, "--image-max-tokens", 64, "--timeout", 600]
ROOMY_MIB, TIGHT_MIB = 100, 34  # within the second, requests are set aside and the main model too must make way
ROUND_SECONDS = 10
MOST_GROWTH_MIB = 2


@dataclass
class Rest:
    memory: float  # MiB, resident and not of a file
    threads: int
    descriptors: int


def measure(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    memory, threads = (int(re.search(rf"{name}:\s*(\d+)", status)[1]) for name in ("RssAnon", "Threads"))
    return Rest(memory / 1024, threads, len(os.listdir(f"/proc/{pid}/fd")))


class Soak:
    """Any fault is an exception."""

    def __init__(self, trit, folder, fixtures, n_clients, memory_limit, seed=0):
        (folder / "models").mkdir()
        write_models(folder / "models", fixtures)
        places = [
            folder / "models" / f"{MAIN}.gguf",
            "--models-root",
            folder / "models",
            "--cache-dir",
            folder / "cache",
        ]
        self.server = Server(trit, *places, *LIMITS, *SETTINGS, "--memory-limit", memory_limit)
        known = {}
        self.clients = [Client(self.server.port, f"{seed} {i}", known) for i in range(n_clients)]
        self.rests = []
        self.rests.append(self.rest())

    def close(self):
        for client in self.clients:
            client.connection.close()
        self.server.stop()

    def crowd(self, work):
        with ThreadPoolExecutor(len(self.clients)) as pool:
            list(pool.map(work, self.clients))

    def round(self, seconds):
        deadline = time.monotonic() + seconds

        def work(client):
            with contextlib.closing(client.connection):
                while time.monotonic() < deadline:
                    client.step()

        self.crowd(work)
        self.rests.append(self.rest())

    def do_what_is_missing(self):
        """For a run so short that some action has not had its turn."""
        for action in ACTIONS:
            if not self.total("done")[action.__name__]:
                self.clients[0].run(action)
        self.clients[0].connection.close()

    def rest(self):
        """With only the main model loaded. Threads and descriptors must come back to what they first were."""
        server = self.server
        for gauge in (RUNNING, WAITING):
            server.wait_for_metric(gauge, 0)
        server.ask("/models/load", model=MAIN)
        for name in MODELS[1:]:
            server.ask("/models/unload", model=name)
        server.wait_for_metric("trit:cache_unsaved", 0)
        failed = [line for line in server.log if re.match(r"\w+ \S+ 5(?!03)\d\d |- - 5|skipping a cache", line)]
        assert not failed, failed[:5]
        deadline = time.monotonic() + PATIENCE
        while True:
            time.sleep(0.05)  # the last connection is closing
            now = measure(server.process.pid)
            first = self.rests[0] if self.rests else now
            if now.threads <= first.threads and now.descriptors <= first.descriptors:
                return now
            assert time.monotonic() < deadline, f"{now} at rest, and at first {first}"

    def total(self, name):
        return sum((getattr(client, name) for client in self.clients), Counter())


def growth(memory):
    """From the second quarter of the run to the last, and how much is allowed. The first quarter fills the caches.
    A reading is off by whatever the allocator happens to keep, so growth must also pass three standard errors."""
    quarter = len(memory) // 4
    early, late = memory[quarter : 2 * quarter], memory[-quarter:]
    error = ((statistics.variance(early) + statistics.variance(late)) / quarter) ** 0.5
    return statistics.mean(late) - statistics.mean(early), max(MOST_GROWTH_MIB, 3 * error)


def report(soak):
    metrics, log = soak.server.metrics(), soak.server.log
    rows = {
        "Actions": dict(soak.total("done").most_common()),
        "Statuses in the log": dict(Counter(m[1] for line in log if (m := re.match(r"[A-Z]+ \S+ (\d+) ", line)))),
        "Slowest request, seconds": round(max(client.slowest for client in soak.clients), 1),
        "Models loaded": sum(line.startswith("loaded ") for line in log),
        "Of those, the main one": sum(line.startswith(f"loaded {MAIN} ") for line in log),
        "Replies cut short for memory": sum("; context full" in line for line in log),
        "Requests set aside": int(metrics["trit:set_aside_total"]),
        "Tokens generated": int(metrics["llamacpp:tokens_predicted_total"]),
        "Tokens restored from disk": int(metrics["trit:prompt_tokens_restored_total"]),
        "Tokens drafted": int(metrics["trit:draft_tokens_total"]),
    }
    for name, value in rows.items():
        print(f"{name}: {value}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--memory-limit", default=ROOMY_MIB, metavar="MIB", help=f"{TIGHT_MIB} is tight")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rounds = max(round(args.seconds / ROUND_SECONDS), 8)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        soak = Soak(Trit(folder), folder, Path(os.environ["TRIT_FIXTURES"]), args.clients, args.memory_limit, args.seed)
        with contextlib.closing(soak):
            for number in range(1, rounds + 1):
                soak.round(args.seconds / rounds)
                rest = soak.rests[-1]
                print(
                    f"Round {number} of {rounds}: {len(soak.server.log)} lines of log; at rest {rest.memory:.1f} MiB, "
                    f"{rest.threads} threads, {rest.descriptors} descriptors",
                    flush=True,
                )
            report(soak)
    grown, allowed = growth([rest.memory for rest in soak.rests[1:]])
    print(f"Memory grew by {grown:.2f} MiB, and may by {allowed:.2f}")
    sys.exit(grown > allowed)


if __name__ == "__main__":
    main()
