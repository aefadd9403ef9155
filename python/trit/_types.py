"""The values that the module takes and returns. trit.h says what each field means."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Union

Path = Union[str, "os.PathLike[str]"]
Thinking = Literal["default", "off", "low", "medium", "high", "on"]


class Error(Exception):
    """A failure of the library. `status` is its trit_status in lower case, such as "not_found"."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class Call(TypedDict):
    name: str
    arguments: dict[str, Any]


class Message(TypedDict, total=False):
    """The results of an assistant's calls follow it as "tool" messages, in the order of the calls."""

    role: str
    content: str | None
    reasoning: str | None
    calls: Sequence[Call]
    images: Sequence[bytes | Path]
    name: str | None


class Tool(TypedDict, total=False):
    name: str
    description: str | None
    parameters: Mapping[str, Any] | None
    strict: bool


@dataclass(frozen=True)
class Sampling:
    """In every field 0 turns that step off, so Sampling() always picks the likeliest token."""

    temperature: float = 0
    top_p: float = 0
    min_p: float = 0
    top_k: int = 0
    repeat_penalty: float = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0


@dataclass(frozen=True)
class Info:
    architecture: str
    packing: str
    kernels: str
    device: str
    speculation: str
    notice: str
    vocabulary: int
    context: int
    threads: int
    batch: int
    parameters: int
    embedding: int


@dataclass(frozen=True)
class Piece:
    """A part of a reply as it is written: of the thought if `reasoning`, and else of the text."""

    text: str
    reasoning: bool


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    calls: list[Call]
    finish: Literal["stop", "calls", "length", "cancelled"]
    prompt_tokens: int
    reused_tokens: int
    tokens: int
    thought_cut: bool
    notices: list[str]

    @property
    def message(self) -> Message:
        """The reply, fit to be added to the conversation."""
        return {"role": "assistant", "content": self.text, "reasoning": self.reasoning, "calls": self.calls}
