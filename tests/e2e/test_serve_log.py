"""What `serve` logs with -v, and --log-file."""

import pytest
from clients import PATHS, body_for, oracle, write_puppet


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_puppet(tmp_path_factory.mktemp("model") / "puppet.gguf", "qwen2.5", "Hello.")


def quoted(lines):
    return "\n".join(line[2:] for line in lines if line.startswith("| "))


def test_verbose_logs_each_prompt_whole(serve, model, tmp_path):
    path, text = tmp_path / "log", "A long line. " * 100 + "\nready\n\x1b[2J\0é"
    path.write_text("earlier\n")
    server = serve(model, "-v", "--log-file", path)
    for protocol, route in PATHS.items():
        server.ask(route, **body_for(protocol, text))
    server.ask("/completion", prompt=["Raw", 0], n_predict=1)
    assert server.post(PATHS["chat"], {"messages": 7}).status == 400
    server.stop()
    prompt = oracle("qwen2.5")([{"role": "user", "content": text}]).translate({0x1B: "␛", 0: "␀"})
    assert quoted(server.log) == "\n".join([prompt] * 3 + ["Raw!", '{"messages":7}'])
    assert server.log.count("ready") == 1
    assert path.read_text().split("\n") == ["earlier", *server.log, ""]


def test_a_refused_body_is_logged_without_credentials(serve, model):
    server = serve(model, "-v")
    tool = {"type": "mcp", "authorization": "secret", "headers": {"X-Key": "secret"}}
    body = {"input": 7, "tools": [tool], "api_key": "secret"}
    for more in {}, {"mcp_servers": [{"authorization_token": "secret"}]}:
        assert server.post(PATHS["responses"], body | more).status == 400
    server.stop()
    assert quoted(server.log) == '{"input":7,"tools":[{"type":"mcp"}]}'


def test_the_file_is_private_and_by_default_has_no_prompt(serve, model, tmp_path):
    server = serve(model, "--log-file", tmp_path / "log")
    server.ask(PATHS["chat"], **body_for("chat", "A secret"))
    server.stop()
    text = (tmp_path / "log").read_text()
    assert PATHS["chat"] in text and "secret" not in text
    assert (tmp_path / "log").stat().st_mode & 0o777 == 0o600


def test_failures(trit, model, tmp_path):
    assert "--log-file" in trit.refuses("serve", model, "--port", 0, "--log-file", tmp_path / "none/log")
    error = trit.refuses("serve", tmp_path / "none.gguf", "--port", 0, "--log-file", tmp_path / "log")
    assert error.removeprefix("trit: ") in (tmp_path / "log").read_text()
