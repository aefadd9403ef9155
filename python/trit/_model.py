"""A model, and what can be asked of it."""

from __future__ import annotations

import logging
import os
import secrets
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, c_float, c_int32, c_size_t, c_void_p, pointer, string_at
from dataclasses import astuple
from typing import Any, Literal

from . import _convert as convert
from . import _library as c
from ._convert import checked
from ._jobs import Handle, Job
from ._program import probe_cache, program, pull
from ._types import Info, Message, Path, Piece, Reply, Sampling, Thinking, Tool

logger = logging.getLogger("trit")


class Stream(Iterator[Piece]):
    """A reply as it is written. Closing or dropping the stream cancels the rest."""

    def __init__(self, job: Job[Reply]) -> None:
        self._job = job
        weakref.finalize(self, job.cancelled.set)

    def __next__(self) -> Piece:
        if piece := self._job.next_piece():
            return piece
        self._job.result()  # This raises what the call failed with.
        raise StopIteration

    @property
    def reply(self) -> Reply:
        """Waits for the whole reply, and skips the pieces that were not read."""
        return self._job.result()

    def close(self) -> None:
        self._job.cancel()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Model:
    """Opens a GGUF file, a safetensors folder, or a name that `trit pull` takes. The options are those
    of trit_model_options, where 0 is a default. Threads may share a model, and are computed in one batch."""

    info: Info

    def __init__(
        self,
        model: Path,
        *,
        device: str = "auto",
        gpu_layers: int = 0,
        threads: int = 0,
        context: int = 0,
        batch: int = 0,
        parallel: int = 0,
        no_quantize: bool = False,
        key_type: Literal["f16", "q8_0", "q4_0"] = "f16",
        value_type: Literal["f16", "q8_0", "q4_0"] = "f16",
        speculation: Literal["auto", "off", "ngram", "mtp", "dspark", "dflash"] = "auto",
        drafter: Path | None = None,
        mmproj: Path | None = None,
        loras: Mapping[Any, float] | None = None,
        cache_ram: int = 0,
        cache_dir: Path | None = None,
        cache_disk: int = 0,
        template: Path | None = None,
    ) -> None:
        self._handle = handle = Handle()
        self._close = weakref.finalize(self, handle.close)
        self._template = convert.path(template)
        handle.log.line = c.Line(lambda user, line: logger.warning("%s", convert.decode(line)))
        counts = {"gpu_layers": gpu_layers, "threads": threads, "context": context, "batch": batch}
        counts |= {"parallel": parallel, "cache_ram": cache_ram, "cache_disk": cache_disk}
        options = c.trit_model_options(
            **{name: convert.count(name, value) for name, value in counts.items()},
            device=convert.text(device),
            no_quantize=no_quantize,
            key_type=convert.member("key_type", key_type, c.KV_TYPE),
            value_type=convert.member("value_type", value_type, c.KV_TYPE),
            speculation=convert.member("speculation", speculation, c.SPECULATION),
            drafter=convert.path(drafter),
            mmproj=convert.path(mmproj),
            cache_dir=convert.path(cache_dir),
            probe_program=convert.path(program()),
            probe_cache=convert.path(probe_cache()),
            log=handle.log,
        )
        adapters = (c.trit_lora(convert.path(file), scale) for file, scale in (loras or {}).items())
        options.loras, options.n_loras = convert.array(c.trit_lora, adapters)
        path = convert.path(pull(model) if isinstance(model, str) and not os.path.exists(model) else model)

        def work(job: Job[Info]) -> Info:
            options.progress = job.progress
            checked(c.lib.trit_model_open, handle.model, path, options)
            return convert.info(c.lib.trit_model_info(handle.model).contents)

        self.info = handle.start(work).result()
        if self.info.notice:
            logger.warning("%s", self.info.notice)

    def close(self) -> None:
        """Cancels the calls that are running, and frees the model."""
        self._close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def chat(
        self,
        messages: str | Iterable[Message],
        *,
        tools: Iterable[Tool] = (),
        schema: Mapping[str, Any] | None = None,
        thinking: Thinking = "default",
        max_tokens: int = 0,
        stop: str | Iterable[str] = (),
        sampling: Sampling | None = None,
        seed: int | None = None,
    ) -> Reply:
        """The assistant's next message. A string stands for one message of the user's."""
        limits: dict[str, Any] = {"thinking": thinking, "max_tokens": max_tokens, "stop": stop}
        return self.stream(messages, tools=tools, schema=schema, sampling=sampling, seed=seed, **limits).reply

    def stream(
        self,
        messages: str | Iterable[Message],
        *,
        tools: Iterable[Tool] = (),
        schema: Mapping[str, Any] | None = None,
        thinking: Thinking = "default",
        max_tokens: int = 0,
        stop: str | Iterable[str] = (),
        sampling: Sampling | None = None,
        seed: int | None = None,
    ) -> Stream:
        """As `chat`, but it returns at once, with the pieces to come."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        request = c.trit_request(
            schema=convert.json_text(schema),
            thinking=convert.member("thinking", thinking, c.THINKING),
            max_tokens=convert.count("max_tokens", max_tokens),
            sampling=sampling and pointer(c.trit_sampling(*astuple(sampling))),
            seed=secrets.randbits(64) if seed is None else convert.count("seed", seed),
        )
        request.tools, request.n_tools = convert.array(c.trit_tool, map(convert.tool, tools))
        request.stop, request.n_stop = convert.texts(stop)
        conversation = [message.copy() if isinstance(message, dict) else message for message in messages]
        return Stream(self._handle.start(lambda job: self._reply(job, request, conversation)))

    def _reply(self, job: Job[Reply], request: c.trit_request, messages: Sequence[Message]) -> Reply:
        def write(user: None, text: int, size: int, reasoning: bool) -> bool:
            if size:
                job.pieces.put(Piece(convert.decode(string_at(text, size)), reasoning))
            return not job.cancelled.is_set()

        model, chat, reply = self._handle.model, c_void_p(), POINTER(c.trit_reply)()
        with ExitStack() as cleanup:
            converted = (convert.message(message, model, cleanup) for message in messages)
            request.messages, request.n_messages = convert.array(c.trit_message, converted)
            request.progress, request.stream = job.progress, c.trit_stream(c.Write(write))
            checked(c.lib.trit_chat_new, chat, model, self._template)
            cleanup.callback(c.lib.trit_chat_free, chat)
            checked(c.lib.trit_chat_reply, chat, request, reply)
            cleanup.callback(c.lib.trit_reply_free, reply)
            return convert.reply(reply.contents)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        pooling: Literal["default", "last", "mean"] = "default",
        truncate: bool = False,
    ) -> list[list[float]]:
        """A vector of unit length for each text."""
        request = c.trit_embed_request(*convert.texts(texts), convert.member("pooling", pooling, c.POOLING), truncate)

        def work(job: Job[list[list[float]]]) -> list[list[float]]:
            vectors = ((c_float * self.info.embedding) * request.n_texts)()
            request.progress = job.progress
            if vectors:
                checked(c.lib.trit_embed, self._handle.model, request, vectors[0])
            return [list(vector) for vector in vectors]

        return self._handle.start(work).result()

    def tokenize(self, text: str, *, special: bool = False) -> list[int]:
        """No BOS is added. With `special`, the spellings of control tokens become those tokens."""

        def work(job: Job[list[int]]) -> list[int]:
            data, tokens, count = text.encode(), POINTER(c_int32)(), c_size_t()
            checked(c.lib.trit_tokenize, self._handle.model, data, len(data), special, tokens, count)
            ids: list[int] = tokens[: count.value]
            c.free(tokens)
            return ids

        return self._handle.start(work).result()

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The tokens' text. Bytes that make no whole character become U+FFFD."""
        ids = list(tokens)
        if unknown := [token for token in ids if not 0 <= token < self.info.vocabulary]:
            raise ValueError(f"{unknown[0]} is not one of the model's {self.info.vocabulary} tokens")

        def spell(token: int) -> bytes:
            size = c_size_t()
            start = c.lib.trit_token_text(self._handle.model, token, size)
            return string_at(start, size.value)

        return self._handle.start(lambda job: convert.decode(b"".join(map(spell, ids)))).result()
