"""A tiny hybrid puppet for long prompts and scripts of many turns.

puppet.py's model reads the conversation itself, and is too wide and too wasteful of tokens for a coding agent's
prompt. Here the template chooses each reply, and ends the prompt with a token that cues it. The layers add nothing
to the stream, so each token follows from the one before. All else is as in a real hybrid: the template, the
checkpoints, the files of the cache, and a vocabulary in which English takes about three bytes a token.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import fixtures
import numpy as np
import tokenizers
from packing import write_gguf
from puppet import CONTROL, TAGS, spell

WIDTH, PIECE = 128, 100
THOUGHT = "Thought {}.\n</think>\n\n"

CHOOSING = """
{%- set heard = namespace(news='') %}
{%- for message in messages %}
    {%- set heard.news = '' if message.role == 'assistant' else heard.news ~ message.content %}
{%- endfor %}
{%- set news = heard.news %}
{%- set cue = '<|say_' if enable_thinking is false else '<|think_' %}
{%- if not add_generation_prompt %}
"""


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    merges: list[str]
    pre: str = "qwen2"


@functools.cache
def english() -> Vocabulary:
    """Learnt from the text of Python's help."""
    learner = tokenizers.ByteLevelBPETokenizer()
    learner.train_from_iterator(sorted(topics.values()), vocab_size=8000, show_progress=False)
    model = json.loads(learner.to_str())["model"]
    return Vocabulary(sorted(model["vocab"], key=model["vocab"].get), [" ".join(pair) for pair in model["merges"]])


class Script:
    """The vocabulary, with tokens of their own for the replies, and the token that follows each of those."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        known = set(vocabulary.tokens)
        self.tokens = vocabulary.tokens + [token for token in CONTROL + TAGS if token not in known]
        self.following: dict[int, int] = {}

    def add(self, token: str, following: int) -> int:
        self.tokens.append(token)
        self.following[len(self.tokens) - 1] = following
        return len(self.tokens) - 1

    def add_reply(self, number: int, text: str) -> tuple[int, int]:
        """Gives the reply's first token with a thought, and without."""
        first, data = self.tokens.index("<|im_end|>"), text.encode()
        for start in reversed(range(0, len(data), PIECE)):
            first = self.add(spell(data[start : start + PIECE]), first)
        return self.add(spell(THOUGHT.format(number).encode()), first), first


def token_type(token: str) -> int:
    return 3 if token.startswith("<|") and token.endswith("|>") else 4 if token in TAGS else 1


def write(path: Path, template: Path, replies: dict[str, str], vocabulary: Vocabulary | None = None) -> None:
    """`replies` maps Jinja conditions to texts, and the first that holds is said; if none does, "Done." is. Beside
    the template's variables a condition has `news`, the text of all the messages since the model last spoke."""
    vocabulary = vocabulary or english()
    script, choosing = Script(vocabulary), CHOOSING.strip()
    for number, (condition, text) in enumerate(replies.items(), 1):
        for kind, first in zip(("think", "say"), script.add_reply(number, text), strict=True):
            script.add(f"<|{kind}_{number}|>", first)
        choosing += f"{{%- elif {condition} %}}{{{{- cue ~ '{number}|>' }}}}"
    # Without a cue, a prompt ends with one newline if a thought is open, and with two if it is closed.
    for end, first in zip((b"\n", b"\n\n"), script.add_reply(0, "Done."), strict=True):
        script.following[script.tokens.index(spell(end))] = first
    if len(script.following) >= WIDTH:
        raise ValueError("the script is too long")

    embedding, head = np.zeros((2, len(script.tokens), WIDTH), np.float32)
    embedding[:, -1] = 1
    head[script.tokens.index("<|im_end|>"), -1] = 16
    for slot, (token, following) in enumerate(script.following.items()):
        embedding[token, [slot, -1]] = 1, 0
        head[following, slot] = 16

    shape = {"embd": WIDTH, "ff": WIDTH, "heads": 1, "kv_heads": 1, "head_dim": 64, "key_heads": 1, "value_heads": 1}
    metadata, tensors = fixtures.Model("puppet", fixtures.Spec("qwen35", ("Q1_0",), (), **shape)).gguf("Q1_0")  # type: ignore[arg-type]
    for name, (tensor, _) in tensors.items():
        if name.endswith(("attn_output.weight", "ssm_out.weight", "ffn_down.weight")):
            tensors[name] = np.zeros(tensor.shape, np.float32), "F16"
    tensors |= {"token_embd.weight": (embedding, "F16"), "output.weight": (head, "F16")}
    metadata = {key: value for key, value in metadata.items() if not key.startswith("tokenizer.")} | {
        "qwen35.context_length": 131072,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": vocabulary.pre,
        "tokenizer.ggml.tokens": script.tokens,
        "tokenizer.ggml.token_type": [token_type(token) for token in script.tokens],
        "tokenizer.ggml.merges": vocabulary.merges,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.eos_token_id": script.tokens.index("<|im_end|>"),
        "tokenizer.chat_template": template.read_text() + choosing + "{%- endif %}",
    }
    write_gguf(path, metadata, tensors)
