import pytest
import trustme
from harness import curl, h2load

BOTH_SIDES = "tls = { cert = 'cert.pem', key = 'key.pem' }\nupstream_tls.ca = 'ca.pem'"


@pytest.mark.parametrize(("client", "version"), [("--http1.1", "1.1"), ("--http2", "2")])
@pytest.mark.parametrize(("listen", "seen"), [("ssl", b"HTTP/1.1 https"), ("ssl http2", b"HTTP/2.0 https")])
def test_tls_on_both_sides(proxy, nginx, authority, client, version, listen, seen):
    url = f"https://{proxy(nginx(listen), BOTH_SIDES).address}"
    reply = curl(client, "--cacert", authority, f"{url}/protocol")
    assert (reply.version, reply.body) == (version, seen)
    body = bytes(range(256)) * 4000
    assert curl(client, "--cacert", authority, f"{url}/app/echo", body=body).body == body
    assert curl(client, "--cacert", authority, f"{url}/app/").json()["HTTP_X_FORWARDED_PROTO"] == "https"
    assert h2load("-n500", "-c4", "-m10", f"{url}/protocol") == 500


@pytest.mark.parametrize(
    ("verification", "status"),
    [
        ("{ ca = 'ca.pem', server_name = 'service.test' }", 200),
        ("{ ca = 'ca.pem', server_name = 'other.test' }", 502),
        ("{ ca = 'stranger.pem' }", 502),
        ("{}", 502),
    ],
)
def test_the_upstreams_certificate_is_verified(proxy, nginx, tmp_path, verification, status):
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")
    assert curl(f"{proxy(nginx('ssl'), f'upstream_tls = {verification}').url}/protocol").status == status
