"""Walks the request types of the official clients, and makes examples of them."""

import itertools
import types
import typing

import typing_extensions
from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_message_create_params
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import response_create_params

BODIES = [
    ("chat", chat_create_params.CompletionCreateParamsStreaming),
    ("completions", completion_create_params.CompletionCreateParamsStreaming),
    ("responses", response_create_params.ResponseCreateParamsStreaming),
    ("messages", message_create_params.MessageCreateParamsStreaming),
    ("messages", beta_message_create_params.MessageCreateParamsStreaming),
]


def fields(typed_dict):
    return typing_extensions.get_type_hints(typed_dict)


def alternatives(hint):
    """The members of a union, but for None."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return [leaf for member in typing.get_args(hint) for leaf in alternatives(member)]
    return [] if hint is type(None) else [hint]


def is_list(hint):
    origin = typing.get_origin(hint)
    return origin is not None and origin is not dict and len(typing.get_args(hint)) == 1 and not is_literal(hint)


def is_literal(hint):
    return typing.get_origin(hint) in (typing.Literal, typing_extensions.Literal)


def objects(hint):
    """The types of object that a field holds, by itself or in a list."""
    found = []
    for leaf in alternatives(hint):
        if is_list(leaf):
            found += objects(typing.get_args(leaf)[0])
        elif typing_extensions.is_typeddict(leaf):
            found.append(leaf)
    return found


class Examples:
    """Each string that it makes is unique. `strings` maps it to the key that it stands under."""

    def __init__(self):
        self.strings, self.numbers = {}, itertools.count()

    def make(self, hint, key="", depth=0):
        leaf = alternatives(hint)[0]
        if is_literal(leaf):
            return typing.get_args(leaf)[-1]
        if typing_extensions.is_typeddict(leaf):
            return {name: self.make(inner, name, depth + 1) for name, inner in fields(leaf).items() if depth < 6}
        if is_list(leaf):
            return [self.make(typing.get_args(leaf)[0], key, depth)]
        if leaf in (bool, int, float):
            return {bool: True, int: 2, float: 0.5}[leaf]
        text = f"<{key} {next(self.numbers)}>"
        self.strings[text] = key
        return text if leaf is str else {"k": text}
