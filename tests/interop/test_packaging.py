import json
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from harness import JETTISON, ROOT, curl

KUBERNETES = ROOT / "packaging/kubernetes"
OBJECTS = {it["kind"]: it for it in yaml.safe_load_all((KUBERNETES / "sidecar.yaml").read_text())}


def run(*command):
    return subprocess.check_output(command, text=True)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's packaging tools")
def test_the_deb_is_repeatable_and_holds_a_working_service(tmp_path):
    first, second = (run(ROOT / "packaging/deb/build", JETTISON, tmp_path / name).strip() for name in "ab")
    run("cmp", first, second)
    assert "libc6" in run("dpkg-deb", "--field", first, "Depends")
    run("dpkg-deb", "--extract", first, tmp_path)
    unit = (tmp_path / "lib/systemd/system/jettison.service").read_text()
    binary, config = re.findall(r"^ExecStart=/(\S+) proxy --config /(\S+)$", unit, re.M)[0]
    assert "is valid" in run(tmp_path / binary, "check", tmp_path / config)
    assert (
        (tmp_path / "usr/share/zsh/vendor-completions/_jettison").read_text().startswith("#compdef jettison")
    )
    for page in (tmp_path / "usr/share/doc/jettison/docs").glob("*.md"):
        for link in re.findall(r"\]\((\.\./(?:examples|monitoring|packaging)/[^)#]*)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_dockers_files_are_a_workspace_in_which_one_package_has_a_binary(tmp_path):
    """With more than one, `cargo install --git` would ask for a package's name."""
    for pattern in re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.M):
        for path in ROOT.glob(pattern):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / path.relative_to(ROOT))
    manifest = f"--manifest-path={tmp_path}/Cargo.toml"
    run("cargo", "tree", "--locked", "--depth=0", manifest)
    packages = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", manifest))["packages"]
    kinds = [(it["name"], target["kind"]) for it in packages for target in it["targets"]]
    assert [name for name, kind in kinds if kind == ["bin"]] == ["jettison-cli"]


@pytest.mark.parametrize(
    ("words", "offered"), [("jettison dr", "drill"), ("jettison advise --la", "--lasts")]
)
def test_bash_completes(words, offered):
    *_, before, last = words.split()
    script = f'source <("$0" completions bash); COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}'
    script += f"; _jettison jettison {last} {before}; echo ${{COMPREPLY[@]}}"
    assert run("bash", "-c", script, JETTISON).strip() == offered


@pytest.mark.parametrize("kind", OBJECTS)
def test_the_kubernetes_objects_fit_the_apis_schema(kind):
    kubernetes_validate.validate(OBJECTS[kind], kubernetes_validate.latest_version(), strict=True)


def test_the_sidecars_ports_and_times_agree_with_its_policy(tmp_path):
    text = OBJECTS["ConfigMap"]["data"]["jettison.toml"]
    (tmp_path / "jettison.toml").write_text(text)
    run(JETTISON, "check", tmp_path / "jettison.toml")
    policy, pod = tomllib.loads(text), OBJECTS["Deployment"]["spec"]["template"]["spec"]
    service, sidecar = pod["containers"]
    ports = [int(policy[key].split(":")[1]) for key in ["listen", "internal_listen", "probes"]]
    assert [port["containerPort"] for port in sidecar["ports"]] == ports
    shutdown = sum(int(time.removesuffix("s")) for time in policy["shutdown"].values())
    assert (
        shutdown <= service["lifecycle"]["preStop"]["sleep"]["seconds"] < pod["terminationGracePeriodSeconds"]
    )


def test_the_autoscalers_gauge_is_exported(proxy, gunicorn):
    name = OBJECTS["HorizontalPodAutoscaler"]["spec"]["metrics"][0]["pods"]["metric"]["name"]
    metrics = curl(f"http://127.0.0.1:{proxy(gunicorn).admin}/metrics").body.decode()
    assert f"# TYPE {name} gauge" in metrics
    rule = yaml.safe_load((KUBERNETES / "prometheus-adapter.yaml").read_text())["rules"]["custom"][0]
    assert re.fullmatch(re.findall('=~"(.*?)"', rule["seriesQuery"])[0], name)
