"""The chat, on a pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

import puppet
import pytest
import variants
from conftest import DATA

TEMPLATES = DATA / "templates"
TIMINGS = r"(\d+) tokens?([^,]*), [\d.]+ tok/s; prompt of (\d+), (\d+) reused"
ONLY_A = ["--logit-bias", "64+1000"]
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


class Chat:
    def __init__(self, trit, *args, env=None):
        self.fd, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.process = subprocess.Popen(
            [trit.path, "run", *map(str, args)],
            env=trit.env | (env or {}),
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        self.unread = b""

    def read(self):
        assert select.select([self.fd], [], [], 120)[0], f"silent after {self.unread[-500:]}"
        try:
            data = os.read(self.fd, 1 << 16)
        except OSError:
            data = b""
        self.unread += data
        return data

    def until(self, pattern):
        """Consumes and returns the output up to the end of the first match."""
        while not (match := re.search(pattern.encode(), self.unread)):
            assert self.read(), f"ended after {self.unread[-2000:]}"
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen.decode()

    def press(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.fd, data[:1024]) :]

    def ready(self):
        """Waits for the prompt, and returns what came before it."""
        return self.until(r"\x1b\[\?2004h> ")

    def say(self, keys):
        self.press(keys + "\r")
        return self.ready()

    def counts(self, keys):
        """The tokens of a message's prompt, and how many of them were reused."""
        return tuple(map(int, re.search(TIMINGS, self.say(keys)).groups()[2:]))

    def leave(self, keys=CTRL_D):
        self.press(keys)
        while self.read():
            pass
        assert self.process.wait() == 0, self.unread
        assert termios.tcgetattr(self.fd)[3] & termios.ECHO


@pytest.fixture
def chat(trit):
    """Opens chats, each at its first prompt."""
    opened = []

    def start(*args, env=None):
        opened.append(Chat(trit, *args, env=env))
        opened[-1].ready()
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.fd)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return variants.gguf().write(tmp_path_factory.mktemp("chat") / "model.gguf")


@pytest.fixture
def mirror(chat, model, tmp_path):
    """A chat whose template refuses every message, quoting it as JSON."""
    (tmp_path / "mirror.jinja").write_text("{{ raise_exception('got ' + messages[-1].content | tojson) }}")
    return lambda **env: chat(model, "--chat-template-file", tmp_path / "mirror.jinja", env=env)


@pytest.mark.parametrize("template", ["smollm2", "qwen3.5-small"])
@pytest.mark.parametrize("file", ["dense-1bit-Q1_0.gguf", "hybrid-1bit-Q1_0.gguf"])
def test_earlier_turns_are_not_computed_again(chat, fixtures, file, template):
    c = chat(fixtures / file, "--chat-template-file", TEMPLATES / f"{template}.jinja", *ONLY_A, "-n", 5)
    first, reused = c.counts("one")
    assert reused == 0
    # Qwen's template drops the empty thought from a finished turn; the other keeps all that was computed.
    change = 4 if template == "smollm2" else -len("<think>\n\n</think>\n\n")
    second, reused = c.counts("two")
    assert reused == first + change
    assert c.counts("six")[1] == second + change
    c.say("/clear")
    assert c.counts("ten")[0] == first
    c.leave("/exit\r")


def test_the_last_reply_is_computed_again_while_the_user_types(chat, fixtures):
    template = TEMPLATES / "qwen3.5-small.jinja"
    c = chat(fixtures / "hybrid-1bit-Q1_0.gguf", "--chat-template-file", template, *ONLY_A, "-n", 20)
    alone, _ = c.counts("one")
    for pause in (0.5, 1, 2, 4, 8):  # Nothing shows when the work is done.
        time.sleep(pause)
        prompt, reused = c.counts("two")
        if prompt - reused == alone:
            break
    assert prompt - reused == alone
    c.leave()


def test_an_image_goes_with_the_next_message_and_is_read_once(chat, fixtures, tmp_path):
    picture = tmp_path / "a picture.png"
    picture.write_bytes((fixtures / "vision" / "first.png").read_bytes())  # 320 by 224
    c = chat(fixtures / "vision" / "hf", *ONLY_A, "-n", 2, "--think", "off", env={"HOME": str(tmp_path)})
    plain, _ = c.counts("one")
    assert "missing.png" in c.say("/image missing.png") and "name a file" in c.say("/image")
    for spelling in (f"'{picture}' ", "~/a\\ picture.png"):
        c.say("/clear")
        assert "70 tokens" in c.say(f"/image {spelling}")
        assert c.counts("one")[0] == plain + 70 + 2  # with its two markers
    assert c.counts("two")[1] > 70
    c.leave()


def test_a_reply_streams_and_ctrl_c_stops_only_the_reply(chat, fixtures):
    c = chat(fixtures / "hybrid-1bit-Q1_0.gguf", *ONLY_A)
    for _ in range(2):
        c.press("go\r")
        c.until("aaaaaaaa")
        c.press(CTRL_C)
        timings = re.search(TIMINGS, c.ready())
        assert timings[2] == " (stopped)"
    assert int(timings[4]) > 8
    c.leave()


def test_ctrl_c_stops_a_prefill_and_drops_its_message(chat, fixtures):
    c = chat(fixtures / "hybrid-1bit-Q1_0.gguf", *ONLY_A, "-n", 1, "-b", 8, "--system", "s")
    short = c.counts("hi")[0]
    c.say("/clear")
    c.press("\x1b[200~" + "y" * 30000 + "\x1b[201~\r")
    c.until(r"reading .* of \d+ tokens")
    c.press(CTRL_C)
    assert "the message was dropped" in c.ready()
    assert c.counts("hi")[0] == short
    c.leave()


def test_ctrl_c_drops_what_was_typed(mirror):
    c = mirror()
    for _ in range(50):  # also while the editor is still busy with the keys before it
        c.press("never mind" + CTRL_C)
        c.ready()
    assert 'got "kept"' in c.say("kept")
    c.leave()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("a \x1b[200~one\r\ttwo\r\n/exit\n\x04é\x1b[201~ z", r"a one\n\ttwo\n/exit\n\u0004é z"),
        ("one\x1b\rtwo", r"one\ntwo"),
        ("one\\\rtwo", r"one\ntwo"),
        ("日本誤\x7f語🌳\x01¡", "¡日本語🌳"),
        ("/usr/bin is full", "/usr/bin is full"),
    ],
    ids=["paste", "alt-enter", "backslash", "editing", "path"],
)
def test_keys_make_one_message(mirror, keys, message):
    c = mirror(LC_ALL="C")
    assert re.findall('got "(.*)"', c.say(keys)) == [message]
    c.leave()


def test_history_is_private_and_outlives_the_chat(mirror, tmp_path):
    state = tmp_path / "state"
    first, second = mirror(XDG_STATE_HOME=str(state)), mirror(XDG_STATE_HOME=str(state))
    first.say("grüße\x1b\r日本")
    second.say("later")
    first.leave()
    second.leave()
    assert [(p.name, p.stat().st_mode & 0o777) for p in state.rglob("*")] == [("trit", 0o700), ("history", 0o600)]
    assert r'got "grüße\n日本"' in mirror(XDG_STATE_HOME=str(state)).say(UP + UP)


def test_a_history_that_cannot_be_saved_is_said_once(mirror, model):
    c = mirror(XDG_STATE_HOME=str(model))
    assert "the history is not saved" in c.say("one")
    again = c.say(UP)
    assert 'got "one"' in again and "not saved" not in again


def test_a_message_too_long_is_refused_and_the_chat_goes_on(chat, model):
    c = chat(model, *ONLY_A, "-n", 2, "-c", 200, "--system", "s")
    first = c.counts("hi")[0]
    assert re.search("trit: the prompt is too long: .*/clear", c.say("x" * 200))
    second, reused = c.counts("hi")
    assert reused > first and second < 2 * first
    c.leave()


def test_thinking_is_dimmed_and_the_model_cannot_command_the_terminal(chat, tmp_path):
    script = "Hmm\x1b[2J.\n</think>\n\nYes\x1b]0;title\x07 \x9b31m\rno\x7f"
    puppet.write(tmp_path / "p.gguf", TEMPLATES / "qwen3.5.jinja", script, after_think="Quickly.")
    c = chat(tmp_path / "p.gguf")
    shown = c.say("hi")
    assert "".join(re.findall(r"\x1b\[2m(.*?)\x1b\[0m", shown, re.DOTALL)).startswith("Hmm␛[2J.")
    assert "\r\nYes␛]0;title␇ \ufffd31mno\ufffd\r\n" in shown
    assert "thinking: off" in c.say("/think off")
    shown = c.say("hi")
    assert "Quickly." in shown and "Hmm" not in shown

    plain = chat(tmp_path / "p.gguf", env={"NO_COLOR": "1"}).say("hi")
    assert "Hmm␛[2J." in plain and not re.search(r"\x1b\[[\d;]*m", plain)


def test_commands(mirror):
    c = mirror()
    assert all(command in c.say("/help") for command in ("/clear", "/think", "/exit"))
    assert "thinking: auto" in c.say("/think")
    assert "trit: /think: " in c.say("/think hard")
    assert "trit: /nope: no such command" in c.say("/nope")
    assert "trit: " not in c.say("   ")
    c.leave("/exit\r")
