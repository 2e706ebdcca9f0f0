import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import trustme
from harness import JETTISON, PATIENCE, Proxy, Server, curl, free_port, wait_until
from playwright.sync_api import expect, sync_playwright

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_max_body_size 0;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  ssl_certificate cert.pem; ssl_certificate_key key.pem;
  server {{
    listen 127.0.0.1:{port} {listen}; root .; {settings}
    location /protocol {{ return 200 "$server_protocol $scheme"; }}
    location /app/ {{ proxy_pass http://127.0.0.1:{application}/; }}
  }}
}}
"""


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def authority(tmp_path):
    """Writes ca.pem, and the cert.pem and key.pem that it signs."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    leaf = authority.issue_cert("127.0.0.1", "service.test")
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    leaf.private_key_pem.write_to_path(tmp_path / "key.pem")
    return str(tmp_path / "ca.pem")


@pytest.fixture
def proxy(running, tmp_path):
    def start(upstream, settings=""):
        port, admin = free_port(), free_port()
        config = tmp_path / f"{port}.toml"
        config.write_text(
            f"listen = {port}\nadmin = {admin}\nupstream = '{upstream}'\nshutdown.grace = '0s'\n{settings}"
        )
        return Proxy(running(Server([JETTISON, "proxy", "--config", str(config)], port)), admin, config)

    return start


def run_gunicorn(*options):
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--log-level=warning", *options]
    return Server([*command, f"--bind=127.0.0.1:{port}", "--graceful-timeout=1", "wsgi_service"], port)


@pytest.fixture(scope="session")
def threaded_gunicorn():
    with run_gunicorn("--threads=8") as server:
        yield server


@pytest.fixture
def gunicorn(threaded_gunicorn):
    return f"http://127.0.0.1:{threaded_gunicorn.port}"


@pytest.fixture
def sync_gunicorn(running):
    return f"http://127.0.0.1:{running(run_gunicorn('--workers=2')).port}"


@pytest.fixture
def nginx(running, tmp_path, authority, threaded_gunicorn):
    """Serves the test's folder, and gunicorn's application under /app/."""

    def start(listen="", settings=""):
        port = free_port()
        text = NGINX.format(port=port, listen=listen, settings=settings, application=threaded_gunicorn.port)
        (tmp_path / "nginx.conf").write_text(text)
        running(Server(["nginx", "-e", "stderr", "-p", str(tmp_path), "-c", "nginx.conf"], port))
        return f"{'https' if 'ssl' in listen else 'http'}://127.0.0.1:{port}"

    return start


@pytest.fixture
def grpcio(running):
    def start(workers=8):
        port = free_port()
        running(Server([sys.executable, "grpc_service.py", str(port), str(workers)], port))
        return f"http://127.0.0.1:{port}"

    return start


@pytest.fixture
def release(tmp_path):
    """A request that the service holds is answered once this file exists."""
    path = tmp_path / "release"
    yield path
    path.touch()


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium, or name it in CHROMIUM"
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    """A browser tab. The test fails if a script throws, opens a dialog or breaks the security policy."""
    faults = []

    def note_dialog(dialog):
        faults.append(dialog.message)
        dialog.dismiss()

    def note_violation(line):
        if "Content Security Policy" in line.text:
            faults.append(line.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", note_dialog)
        page.on("console", note_violation)
        yield page
    assert not faults


@pytest.fixture
def busy_proxy(proxy, gunicorn, release):
    """A proxy whose one slot is taken and which has no queue, so that it refuses every request."""
    callers = []

    def start(settings=""):
        busy = proxy(gunicorn, f"trust = ['127.0.0.1']\nlimit = {{ fixed = 1, queue = 0 }}\n{settings}")
        # One quick answer shows that the route is no stream, so the next call keeps its slot.
        release.touch()
        curl(f"{busy.url}/hold?{release}")
        release.unlink()
        callers.append(subprocess.Popen(["curl", "-qs", "--noproxy", "*", f"{busy.url}/hold?{release}"]))
        wait_until(lambda: busy.status()["in_flight"] == 1)
        return busy

    yield start
    release.touch()
    for caller in callers:
        caller.wait(PATIENCE)
