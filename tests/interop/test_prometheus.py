"""The alert rules under promtool, and the metrics as a real Prometheus reads them."""

import json
import re
import subprocess

from harness import ROOT, Server, curl, free_port, wait_until

RULES = ROOT / "monitoring/alerts.yml"
CASES = ROOT / "monitoring/alerts.test.yml"
TENANT = 'a"} 1\\n<b>'


def test_the_rules_pass_their_cases_and_every_alert_has_one():
    subprocess.run(["promtool", "check", "rules", "--lint=all", "--lint-fatal", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", CASES], check=True)
    fired = re.findall(r"alertname: (\w+)\n +exp_alerts", CASES.read_text())
    assert set(fired) == set(re.findall(r"- alert: (\w+)", RULES.read_text()))


def test_prometheus_scrapes_every_metric_that_the_rules_use_and_raises_an_alert(
    busy_proxy, running, tmp_path
):
    port, dependency = free_port(), free_port()
    proxy = busy_proxy(
        "proxies = []\n"
        f"tenants = {{ quota = '1000/s', named = {{ {json.dumps(TENANT)} = {{}} }} }}\n"
        f"fleet.store = 'redis://127.0.0.1:{free_port()}'\n"
        f"[[dependencies]]\nname = 'partner'\nlisten = {dependency}\nupstream = 'http://127.0.0.1:{free_port()}'"
    )
    curl(f"http://127.0.0.1:{dependency}/")
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {"job_name": "shop", "static_configs": [{"targets": [f"127.0.0.1:{proxy.admin}"]}]}
        ],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    running(Server(["prometheus", *options, f"--web.listen-address=127.0.0.1:{port}"], port))
    wait_until(lambda: curl(f"http://127.0.0.1:{port}/-/ready").status == 200)

    def query(expression):
        reply = curl(f"http://127.0.0.1:{port}/api/v1/query", "--data-urlencode", f"query={expression}")
        return reply.json()["data"]["result"]

    wait_until(lambda: query("jettison_limit"))
    for name in set(re.findall(r"(?<!:)\bjettison_\w+", RULES.read_text())):
        assert query(name), f"{name} is not exported"
    assert not query("ALERTS{alertstate='firing'}")

    for _ in range(3):
        assert curl(proxy.url, "-H", f"jettison-tenant: {TENANT}").status == 503
        proxy.status()
    wait_until(lambda: query("ALERTS{alertname='JettisonProtectedWorkShed', level='critical'}"))
    wait_until(lambda: query("jettison_tenant_requests_total{outcome='shed'} == 3"))
    assert query("jettison_tenant_requests_total{outcome='shed'} == 3")[0]["metric"]["tenant"] == TENANT
    subprocess.run(["promtool", "check", "metrics"], input=curl(proxy.admin_url + "metrics").body, check=True)
    assert query("sum(jettison_queue_time_seconds_count) == sum(jettison_admitted_total)")
    assert query("histogram_quantile(0.5, jettison_service_time_seconds_bucket{level='critical'}) > 0")
