"""The image, the files that deploy it, and the workflow, as far as they can be tried without an engine."""

import json
import shlex
import shutil

import kubernetes_validate
import pytest
import yaml
from conftest import ANSWER, DIST, ROOT, VERSION, sh, tool

IMAGE = DIST / f"trit-{VERSION}-oci.tar"
KEY = {"TRIT_API_KEY": "a-long-key"}


@pytest.fixture(scope="module")
def config():
    return json.loads(sh("skopeo", "inspect", "--config", "--raw", f"oci-archive:{IMAGE}").stdout)["config"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    shutil.unpack_archive(IMAGE, folder / "layout")
    sh("umoci", "unpack", "--rootless", "--image", f"{folder}/layout:{VERSION}", folder / "bundle")
    return folder / "bundle/rootfs"


@pytest.fixture
def contained(root, config, greeter, tmp_path):
    """Runs a script as the image's user, on its read-only files, with a volume and a network of its own."""

    def run(script, env, status=0):
        user, group = config["User"].split(":")
        words = ["--unshare-all", "--die-with-parent", "--uid", user, "--gid", group, "--clearenv"]
        words += ["--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        words += ["--bind", tmp_path, *config["Volumes"], "--chdir", config["WorkingDir"]]
        for name, value in (dict(item.split("=", 1) for item in config["Env"]) | env).items():
            words += ["--setenv", name, value]
        return sh("bwrap", *words, "/bin/sh", "-ec", script, status=status, timeout=120)

    shutil.copy(greeter, tmp_path)
    return run


def assert_serves(contained, config, args):
    """The health check fails and then passes, a client with the key is answered, and SIGTERM stops it."""
    healthy = shlex.join(config["Healthcheck"]["Test"][1:])
    command = shlex.join(["greeter.gguf" if word == "bonsai2-2b" else word for word in config["Entrypoint"] + args])
    body = shlex.quote(json.dumps({"messages": [{"role": "user", "content": "Hi"}]}))
    script = f"""if {healthy}; then exit 1; fi
        {command} &
        until {healthy}; do kill -0 $!; sleep 0.1; done
        wget -qO- --header "Authorization: Bearer $TRIT_API_KEY" --header "Content-Type: application/json" \\
            --post-data {body} http://127.0.0.1:8080/v1/chat/completions
        kill $!; wait $!"""
    assert json.loads(contained(script, KEY).stdout)["choices"][0]["message"]["content"] == ANSWER


def test_the_image_serves(contained, config):
    assert_serves(contained, config, config["Cmd"])


def test_the_image_serves_nobody_without_a_key(contained, config):
    assert "--api-key" in contained(shlex.join(config["Entrypoint"] + config["Cmd"]), {}, status=2).stderr


def test_the_image_has_a_user_a_volume_and_certificates(contained, root, config):
    assert contained("id -un", {}).stdout == "trit\n" and not config["User"].startswith("0")
    listing = sh(
        "tar", "-tvf", max((root / "../../layout/blobs/sha256").iterdir(), key=lambda path: path.stat().st_size)
    ).stdout
    assert [line.split()[-1] for line in listing.splitlines() if " 65532/65532 " in line] == ["./data/"]
    bundle = root / "etc/ssl/certs/ca-certificates.crt"
    assert sh("openssl", "storeutl", "-noout", "-certs", bundle).stdout.count(": Certificate") > 100


def test_docker_can_read_the_image(tmp_path):
    sh("skopeo", "--insecure-policy", "copy", f"docker-archive:{IMAGE}:trit:{VERSION}", f"dir:{tmp_path}")


def test_the_compose_file(contained, config):
    command = [tool("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config"]
    assert "TRIT_API_KEY" in sh(*command, env={"TRIT_API_KEY": ""}, status=1).stderr
    *replicas, router = yaml.safe_load(sh(*command, env=KEY).stdout)["services"].values()
    assert [replica["image"] for replica in replicas] == [f"trit:{VERSION}"] * 3
    assert [port["host_ip"] for port in router["ports"]] == ["127.0.0.1"]
    assert all(f"${{{name}-" in (ROOT / "deploy/haproxy.cfg").read_text() for name in router["environment"])
    assert_serves(contained, config, replicas[0]["command"])


def test_the_kubernetes_manifests(contained, config):
    objects = list(yaml.safe_load_all(sh(tool("kubectl"), "kustomize", ROOT / "deploy").stdout))
    for item in objects:
        kubernetes_validate.validate(item, "1.34", strict=True)
    named = {item["metadata"]["name"]: item for item in objects}
    replica, router = (
        named[name]["spec"]["template"]["spec"]["containers"][0] for name in ("trit-replica", "trit-router")
    )
    assert replica["image"].endswith(f"/trit:{VERSION}")
    assert [named[item["value"].split(":")[0]]["kind"] for item in router["env"][1:]] == ["Service"] * 3
    assert_serves(contained, config, replica["args"])


def test_the_workflow():
    sh(tool("actionlint"), *ROOT.glob(".github/workflows/*.yml"))
