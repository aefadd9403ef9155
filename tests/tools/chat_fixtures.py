#!/usr/bin/env python3
"""Write the models of the library's chat tests, and the prompts that Python's Jinja makes for them.

    chat_fixtures.py FOLDER

tests/unit/chat/conversations.h holds the same conversations as C.
"""

import argparse
import json
from pathlib import Path
from unittest import mock

import fixtures
import jinja2.sandbox
import puppet
import synth
import vision_fixture

TEMPLATES = synth.DATA / "templates"
THOUGHT, ANSWER = "Look it up.", "Il pleut à Paris ☂"
CALLS = {
    "qwen3": '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris", "days": 2}}\n</tool_call>',
    "qwen3.6": "<tool_call>\n<function=weather>\n<parameter=city>\nParis\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "A forecast", "parameters": SCHEMA}}]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Paris", "days": 2}}}
TOOL_ROUND = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": "", "reasoning_content": THOUGHT, "tool_calls": [CALL]},
    {"role": "tool", "content": "rain"},
]
LOOK = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What is it?"}]}]


def render(template: str, **variables: object) -> bytes:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    compiled = environment.from_string((TEMPLATES / f"{template}.jinja").read_text())
    return compiled.render(add_generation_prompt=True, **variables).encode()


def write_tiny(out: Path) -> None:
    """A random hybrid that is quick to run, under a template that is quick to render."""
    spec = fixtures.Spec(
        "qwen35",
        ("Q1_0",),
        (),
        ff=128,
        layers=2,
        interval=2,
        heads=2,
        kv_heads=1,
        head_dim=64,
        key_heads=1,
        value_heads=1,
    )
    template = (
        "{% for t in tools or [] %}{{ t | tojson }}{% endfor %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.content is string %}{{ m.content | trim }}{% else %}<|image_pad|>{{ m.content[-1].text }}{% endif %}"
        "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    own = {"tokenizer.chat_template": template}
    with mock.patch.object(fixtures, "vocabulary", lambda *args: vision_fixture.vocabulary(*args) | own):
        model = fixtures.Model("tiny", spec)
        model.write_gguf(out / "tiny.gguf", "Q1_0")
        model.write_mlx(out / "tiny-mlx")
    vision_fixture.add_tokens(out / "tiny-mlx")
    (out / "tiny-mlx" / "chat_template.jinja").write_text(template)


def write(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for template, call in CALLS.items():
        opened = template != "qwen3"  # by the prompt
        asking = ("" if opened else "<think>\n") + f"{THOUGHT}\n</think>\n\n{call}"
        lines = asking, None, (f"Good.</think>{ANSWER}" if opened else ANSWER)
        puppet.write(out / f"{template}.gguf", TEMPLATES / f"{template}.jinja", *lines)
        (out / f"{template}.prompt").write_bytes(render(template, messages=TOOL_ROUND, tools=TOOLS))
    (out / "look.prompt").write_bytes(render("qwen3.6", messages=LOOK, enable_thinking=False))
    (out / "small.png").write_bytes(vision_fixture.png(vision_fixture.picture(64, 32)))
    write_tiny(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    write(parser.parse_args().out)
