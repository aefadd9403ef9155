"""Times streamed replies as a client of the server sees them."""

import contextlib
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from results import BenchError
from scaling_rig import Server


def send(server: Server, prompt_tokens: int, reply_tokens: int) -> HTTPConnection:
    """Asks for a stream, after a prompt that shares nothing with any other."""
    prompt = [random.randrange(1000, 30000) for _ in range(prompt_tokens)]
    body = {"prompt": prompt, "n_predict": reply_tokens, "ignore_eos": True, "stream": True}
    connection = server.connect()
    connection.request("POST", "/completion", json.dumps(body))
    return connection


def first_and_last(connection: HTTPConnection) -> tuple[float, float]:
    """When the stream's first and last events arrived."""
    with contextlib.closing(connection):
        reply = connection.getresponse()
        if reply.status != 200:
            raise BenchError(f"the server answered {reply.status}: {reply.read().decode()}")
        times = [time.monotonic() for line in reply if line.startswith(b"data:")]
    return times[0], times[-1]


def rate(server: Server, streams: int, tokens: int, queued: int = 0) -> float:
    """Tokens a second of the streams together, from the earliest first token to the last.
    `queued` long prompts wait behind them, if the server has no more places than streams."""
    with ThreadPoolExecutor(streams) as pool, contextlib.ExitStack() as waiting:
        running = [pool.submit(first_and_last, send(server, 1, tokens + 1)) for _ in range(streams)]
        while queued and not json.loads(server.ask("/slots"))[0]["is_processing"]:
            time.sleep(0.001)
        for _ in range(queued):
            waiting.callback(send(server, 2000, 1).close)
        firsts, lasts = zip(*(stream.result() for stream in running), strict=True)
    return float(streams * tokens / (max(lasts) - min(firsts)))
