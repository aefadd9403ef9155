"""Turns Python's values into the library's structs and back. What ctypes would silently cut, wrap
round or ignore is refused."""

from __future__ import annotations

import json
import operator
import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import c_char_p, c_void_p
from dataclasses import fields
from typing import Any, cast

from . import _library as c
from ._types import Call, Error, Info, Message, Path, Reply, Tool


def checked(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is the error."""
    error = c.trit_error()
    if status := function(*arguments, error):
        raise Error(decode(error.message), c.STATUS[-status])


def decode(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def text(value: str | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError("a text may not hold a NUL character")
    return value.encode()


def path(value: Path | None) -> bytes | None:
    if value is not None and b"\0" in os.fsencode(value):
        raise ValueError("a path may not hold a NUL character")
    return None if value is None else os.fsencode(value)


def json_text(value: object) -> bytes | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


def count(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 1 << 64:
        raise ValueError(f"{name} must be a count of up to 64 bits, not {value}")
    return value


def member(name: str, value: str, members: Sequence[str]) -> int:
    if value not in members:
        raise ValueError(f"{name} must be one of {', '.join(members)}, not {value!r}")
    return members.index(value)


def array(kind: Any, items: Iterable[object]) -> tuple[Any, int]:
    """A pointer's value, and the count that follows it in a struct."""
    items = list(items)
    return (kind * len(items))(*items), len(items)


def texts(values: str | Iterable[str]) -> tuple[Any, int]:
    """A lone string is one text, and not a text for each of its characters."""
    values = [values] if isinstance(values, str) else list(values)
    if None in values:
        raise TypeError("expected a string, not None")
    return array(c_char_p, map(text, values))


def check_keys(value: Mapping[str, object], shape: type, required: str) -> None:
    known = shape.__annotations__
    if not isinstance(value, Mapping) or not value.get(required) or value.keys() - known:
        raise ValueError(f"a {shape.__name__} is a dict with {required!r}, and no keys but {', '.join(known)}")


def tool(value: Tool) -> c.trit_tool:
    check_keys(value, Tool, "name")
    parameters = json_text(value.get("parameters"))
    return c.trit_tool(text(value["name"]), text(value.get("description")), parameters, value.get("strict"))


def call(value: Call) -> c.trit_call:
    check_keys(value, Call, "name")
    return c.trit_call(text(value["name"]), json_text(value.get("arguments", {})))


def image(value: bytes | Path, model: c_void_p, cleanup: ExitStack) -> c.trit_image:
    data, loaded = value if isinstance(value, bytes) else pathlib.Path(value).read_bytes(), c.trit_image()
    checked(c.lib.trit_image_load, loaded, model, data, len(data), 0)
    cleanup.callback(c.lib.trit_image_free, loaded)
    return loaded


def message(value: Message, model: c_void_p, cleanup: ExitStack) -> c.trit_message:
    """Its images last until `cleanup` closes."""
    check_keys(value, Message, "role")
    return c.trit_message(
        text(value["role"]),
        text(value.get("content")),
        text(value.get("reasoning")),
        *array(c.trit_call, map(call, value.get("calls", ()))),
        *array(c.trit_image, (image(item, model, cleanup) for item in value.get("images", ()))),
        text(value.get("name")),
    )


def reply(made: c.trit_reply) -> Reply:
    calls = made.message.calls[: made.message.n_calls]
    return Reply(
        text=decode(made.message.text),
        reasoning=decode(made.message.reasoning),
        calls=[{"name": decode(item.name), "arguments": json.loads(item.arguments)} for item in calls],
        finish=cast(Any, c.FINISH[made.finish]),
        prompt_tokens=made.prompt_tokens,
        reused_tokens=made.reused_tokens,
        tokens=made.tokens,
        thought_cut=made.thought_cut,
        notices=decode(made.notices).splitlines(),
    )


def info(made: c.trit_model_info) -> Info:
    values: list[Any] = [getattr(made, field.name) for field in fields(Info)]
    values = [value if isinstance(value, int) else decode(value) for value in values]
    return Info(*values)
