import json
import subprocess

import pytest
from harness import JETTISON, ROOT

MARKUP = "</script><img src=x onerror=alert(1)>"


def open_report(page, path):
    """Fails on anything that the page loads, runs or complains of."""
    events, requests = [], []
    page.on("request", lambda request: requests.append(request.url))
    for name in ["dialog", "pageerror", "console"]:
        page.on(name, lambda event: events.append(event))
    page.goto(path.as_uri())
    assert (events, requests) == ([], [path.as_uri()])
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_a_comparison_shows_the_jsons_counts_and_keeps_names_as_text(page, tmp_path, width):
    (tmp_path / "policy.toml").write_text(f"levels.sheddable.means = '\">{MARKUP}'")
    (tmp_path / "s.toml").write_text(
        f"['{MARKUP}']\nabout = '{MARKUP}'\nseconds = 20\nworkers = 4\ncost_ms = {{ a = 20 }}\n"
        f"streams = [{{ rate = 100 }}, {{ level = 'sheddable', rate = 500, tenant = '{MARKUP}' }}]"
    )
    command = [JETTISON, "simulate", "s.toml", "--config", "policy.toml", "--json", "--html", "r.html"]
    result = json.loads(subprocess.check_output(command, cwd=tmp_path))[MARKUP]
    page.set_viewport_size({"width": width, "height": 900})
    open_report(page, tmp_path / "r.html")

    assert page.locator("h1").inner_text() == result["verdict"]
    assert page.locator("h2").first.inner_text() == MARKUP
    for title, run in [("With Jettison", result), ("Without Jettison", result["unprotected"])]:
        card = page.locator("section", has=page.get_by_role("heading", name=title, exact=True))
        cells = card.locator("tr", has_text="sheddable").locator("td").all_inner_texts()
        row = run["levels"]["sheddable"]
        assert cells[:4] == [f"{row[key]:,}" for key in ["offered", "served", "refused", "failed"]]
        boxes = [chart.bounding_box() for chart in card.locator(".plot svg").all()]
        assert len(boxes) == 3 and all(box["width"] > 200 and box["height"] > 50 for box in boxes)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_several_scenarios_open_with_a_list(page, tmp_path):
    command = [JETTISON, "simulate", f"{ROOT}/examples/scenarios/faults.toml", "pages", "noisy_tenant"]
    subprocess.run([*command, "--html", tmp_path / "r.html"], capture_output=True)
    open_report(page, tmp_path / "r.html")
    page.get_by_role("link", name="pages").click()
    assert page.locator(":target h2").inner_text() == "pages"


def test_a_drill_over_tls_is_reported_even_when_it_fails(page, tmp_path, nginx, authority):
    command = [JETTISON, "drill", "--duration=500ms", "--ca", authority, "--html", tmp_path / "r.html"]
    done = subprocess.run([*command, nginx("ssl http2") + "/missing"], capture_output=True, text=True)
    assert done.returncode == 1 and "loss budget broken" in done.stderr
    open_report(page, tmp_path / "r.html")
    assert "HTTP 404" in page.get_by_text("Not served:").inner_text()
