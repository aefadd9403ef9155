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


def arrivals(connection: HTTPConnection) -> list[float]:
    """When each of the stream's events arrived."""
    with contextlib.closing(connection):
        reply = connection.getresponse()
        if reply.status != 200:
            raise BenchError(f"the server answered {reply.status}: {reply.read().decode()}")
        return [time.monotonic() for line in reply if line.startswith(b"data:")]


def rate(server: Server, streams: int, tokens: int, queued: int = 0) -> float:
    """Tokens a second of the streams together, while all of them decode, which is what `trit bench` times.
    `queued` long prompts wait behind them, if the server has no more places than streams."""
    with ThreadPoolExecutor(streams) as pool, contextlib.ExitStack() as waiting:
        running = [pool.submit(arrivals, send(server, 16, tokens + 1)) for _ in range(streams)]
        while queued and not json.loads(server.ask("/slots"))[0]["is_processing"]:
            time.sleep(0.001)
        for _ in range(queued):
            waiting.callback(send(server, 2000, 1).close)
        times = [stream.result() for stream in running]
    start = max(own[0] for own in times)
    # A token that is only part of a character has no event, so a stream's events are scaled to its tokens.
    decoded = sum(tokens * sum(at > start for at in own) / (len(own) - 1) for own in times)
    return decoded / (max(own[-1] for own in times) - start)
