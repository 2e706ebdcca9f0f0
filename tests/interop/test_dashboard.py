"""The dashboard, in Chromium."""

import signal
import subprocess

import pytest
from harness import JETTISON, PATIENCE, Server, curl, free_port, wait_until
from playwright.sync_api import expect

MARKUP = '<img src=x onerror=alert(1)></script><b>"it\'s" &amp; é'
SETTINGS = "budget_window = '15m'\n"


def refuse(proxy, level, tenant="acme"):
    reply = curl(proxy.url, "-H", f"criticality: {level}", "-H", f"jettison-tenant: {tenant}")
    assert reply.status == 503


def test_an_idle_proxy_claims_nothing(page, proxy, gunicorn):
    page.goto(proxy(gunicorn).admin_url)
    expect(page.locator("h1")).to_contain_text("No requests have arrived")
    expect(page).to_have_title("Idle · Jettison")
    expect(page.locator("#demand")).to_contain_text("Capacity not measured yet")
    for card in ["tenants", "dependencies", "unlabelled", "refusals"]:
        expect(page.locator(f"#{card} .empty")).to_be_visible()
    expect(page.locator("#buffers tbody th")).to_have_text(["queue", "streams", "connections"])


def test_the_verdict_follows_the_traffic_and_nothing_else_is_loaded(page, busy_proxy):
    proxy, fetched = busy_proxy(SETTINGS), set()
    page.on("request", lambda request: fetched.add((request.method, request.url)))
    page.goto(proxy.admin_url)
    expect(page.locator("h1")).to_contain_text("Nothing was shed")
    refuse(proxy, "sheddable")
    expect(page.locator("h1")).to_contain_text("Only agreed work was shed: 100% of sheddable")
    refuse(proxy, "critical_plus")
    expect(page.locator("h1")).to_contain_text("critical_plus lost 100%")
    expect(page).to_have_title("Investigate · Jettison")
    expect(page.locator("#sheddable .badge")).to_have_text("Expected")
    assert fetched == {("GET", proxy.admin_url)}


def test_markup_in_names_stays_text(page, busy_proxy):
    proxy = busy_proxy(SETTINGS + "levels.sheddable.means = '<i>late</i>'")
    page.goto(proxy.admin_url)
    # First as the script swaps it in, and then as the browser loads it.
    for _ in range(2):
        wait_until(lambda: refuse(proxy, "sheddable", MARKUP) or MARKUP in tenant_names(proxy))
        expect(page.locator("#tenants tbody th").get_by_text(MARKUP, exact=True)).to_be_visible()
        expect(page.locator("#refusals")).to_contain_text(MARKUP)
        expect(page.locator("#sheddable")).to_contain_text("<i>late</i>")
        assert page.locator("main img, main b, main i, main script").count() == 0
        page.reload()


def tenant_names(proxy):
    return [tenant["name"] for tenant in proxy.status()["top_tenants"]]


def test_it_says_when_it_is_disconnected_and_recovers(page, proxy, gunicorn, running):
    proxy = proxy(gunicorn)
    page.goto(proxy.admin_url)
    expect(page.locator("#connection")).to_have_text("Live")
    # A process that hangs gives no error, only silence.
    proxy.server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    finally:
        proxy.server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_have_text("Live")

    proxy.server.__exit__()
    expect(page).to_have_title("Disconnected · Jettison")
    running(Server([JETTISON, "proxy", "--config", str(proxy.config)], proxy.admin))
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page).to_have_title("Idle · Jettison")


def test_a_paused_page_holds_still_and_reads_out_its_charts(page, busy_proxy):
    proxy = busy_proxy(SETTINGS)
    page.goto(proxy.admin_url)
    expect(page.locator("#limit .plot")).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    refuse(proxy, "critical")
    page.wait_for_timeout(2500)
    expect(page.locator("h1")).to_contain_text("Nothing was shed")
    page.locator("#limit .plot").hover()
    expect(page.locator("#limit .legend output").last).to_have_text("1")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1")).to_contain_text("critical lost")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_follows_the_theme(page, busy_proxy, scheme):
    proxy = busy_proxy(SETTINGS)
    refuse(proxy, "sheddable", "x" * 300)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(proxy.admin_url)
    expect(page.locator("#limit .plot")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = "parseInt(getComputedStyle(document.querySelector('{}')).{}.slice(4))".format
    page_red, line_red = (
        page.evaluate(red(*part)) for part in [("body", "backgroundColor"), ("#limit polyline", "stroke")]
    )
    assert (page_red > 200, line_red > 200) == (scheme == "light", scheme == "dark")


def test_a_failing_dependency_shows_its_open_breaker(page, proxy, gunicorn):
    port, dead = free_port(), free_port()
    dependency = f"[[dependencies]]\nname = 'partner'\nlisten = {port}\nupstream = 'http://127.0.0.1:{dead}'"
    page.goto(proxy(gunicorn, dependency).admin_url)
    wait_until(lambda: curl(f"http://127.0.0.1:{port}/").headers.get("jettison-refused") == ["breaker"])
    expect(page.locator("#verdict")).to_contain_text("A breaker is holding back calls to partner")
    expect(page.locator("#dependencies .badge")).to_contain_text("open", ignore_case=True)


def test_the_demo_keeps_running_with_it_until_interrupted(page):
    command = [JETTISON, "demo", "--dashboard", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert demo.stdout
            page.goto(demo.stdout.readline().split()[1])
            expect(page.locator("#tenants")).to_contain_text("globex")
            expect(page.locator("#unlabelled")).to_contain_text("GET /orders/{id}")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(PATIENCE) == 0
        finally:
            demo.kill()
