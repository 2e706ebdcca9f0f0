import json
import re
import subprocess
import tomllib

import jsonschema
import pytest
from harness import JETTISON, ROOT

EXAMPLE = ROOT / "examples/jettison.toml"
SCHEMA = json.loads((ROOT / "docs/jettison.schema.json").read_text())
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
BLOCKS = re.findall("```toml\n(.*?)```", MANUAL, re.S)
SCENARIOS = [block for block in BLOCKS if "streams" in tomllib.loads(block)]


def check(argument, **environment):
    return subprocess.run([JETTISON, "check", argument], capture_output=True, text=True, env=environment)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "jettison.toml"


def test_the_published_schema_is_current():
    advice = "run: cargo run -- check --schema > docs/jettison.schema.json"
    assert json.loads(check("--schema").stdout) == SCHEMA, advice


def test_every_key_is_in_the_docs():
    keys = {key for table in [SCHEMA, *SCHEMA["definitions"].values()] for key in table.get("properties", {})}
    assert {key for key in keys if not re.search(rf"[`.\[]{key}[`.\] ]|\b{key} =", MANUAL)} == set()


@pytest.mark.parametrize("text", SCENARIOS)
def test_the_manuals_scenarios_reach_what_they_want(file, text):
    file.write_text(text)
    subprocess.run([JETTISON, "simulate", "--protected", file], check=True)


@pytest.mark.parametrize("text", [EXAMPLE.read_text(), *(it for it in BLOCKS if it not in SCENARIOS)])
def test_examples_satisfy_both_the_schema_and_the_check(file, text):
    jsonschema.validate(tomllib.loads(text), SCHEMA)
    file.write_text(text)
    assert check(file, PARTNER_KEY="key").returncode == 0


@pytest.mark.parametrize("text", ["lisen = 80", "limit.min = 0", "[[routes]]\ntimeout = 5", "tls.cert = 'a'"])
def test_mistakes_satisfy_neither(file, text):
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(tomllib.loads(text))
    file.write_text(text)
    assert check(file).returncode == 1


def test_each_mistake_is_shown_at_its_line_without_secrets(file):
    file.write_text("upstream = 'http://me:${KEY}@a'\nlisen = 80\n\n[upstream_tls]\nca = 'missing.pem'")
    report = check(file, KEY="hunter2").stderr
    assert re.findall(r"jettison.toml:(\d+):", report) == ["1", "2", "5"]
    assert "did you mean `listen`?" in report
    assert "hunter2" not in report


def test_a_key_that_is_no_key_fails_the_check(file, authority):
    file.write_text("upstream = 'http://127.0.0.1:1'\ntls = { cert = 'cert.pem', key = 'ca.pem' }")
    assert "no private key" in check(file).stderr


def test_buffers_are_listed_with_the_files_bounds(file):
    file.write_text("limit = { fixed = 7, queue = 1234 }")
    report = check(file).stdout
    assert re.search(r"^Queue +1,234 requests +the least valuable is refused", report, re.M)
    assert re.search(r"^Slots +7 ", report, re.M)
