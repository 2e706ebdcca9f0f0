//! Every kind of store, and every way to lose one.

use std::path::PathBuf;
use std::process::Command;

use jettison::{FleetState, Gate, Outcome, Policy, Work};

use crate::servers::*;

fn policy(fleet: &str) -> Policy {
    jettison::policy_file::parse(&format!("proxies = []\ntenants.quota = '10/day'\n[fleet]\n{fleet}"))
        .unwrap()
}

fn pair(fleet: &str) -> [Gate; 2] {
    [(); 2].map(|()| Gate::from_policy(&policy(fleet)))
}

fn all_become(gates: &[Gate], state: FleetState) {
    eventually(&format!("every gate is {state:?}"), || {
        gates.iter().filter_map(|gate| gate.snapshot().fleet).filter(|fleet| fleet.state == state).count()
            == gates.len()
    });
}

fn admits(gate: &Gate, tenant: u64) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime
        .block_on(async { gate.admit(Work { tenant, ..Work::default() }).await })
        .map(|slot| slot.finish(Outcome::Served))
        .is_ok()
}

/// A tenant uses up its quota on one gate, and the other, which has never seen it, refuses it.
#[track_caller]
fn assert_shared(gates: &[Gate; 2], first_tenant: u64) -> u64 {
    // Usage is lost if the exchange stalls just then, so each try has a tenant of its own.
    let shared = (first_tenant..first_tenant + 20).find(|&tenant| {
        all_become(gates, FleetState::Sharing);
        assert_eq!((0..12).filter(|_| admits(&gates[0], tenant)).count(), 10);
        std::thread::sleep(std::time::Duration::from_millis(600));
        !admits(&gates[1], tenant)
    });
    shared.expect("the quota is shared")
}

#[test]
fn keys_carry_a_version_and_expire_and_other_fleets_are_apart() {
    let redis = Redis::start(&[]);
    let gates = pair(&format!("store = '{}'\nname = 'shop'", redis.url()));
    let other = [Gate::from_policy(&policy(&format!("store = '{}'", redis.url())))];
    let tenant = assert_shared(&gates, 0);
    all_become(&other, FleetState::Sharing);
    assert!(admits(&other[0], tenant));
    eventually("usage is saved", || redis.run(&["EXISTS", "jettison:v1:{shop}:saved"]) == "1");
    for key in redis.run(&["KEYS", "*"]).lines() {
        assert!(key.starts_with("jettison:v1:{shop}:") || key.starts_with("jettison:v1:{default}:"), "{key}");
        assert_ne!(redis.run(&["PTTL", key]), "-1", "{key}");
    }
}

#[test]
fn usage_outlives_the_instances_whose_exchange_ends_with_them() {
    let redis = Redis::start(&[]);
    let fleet = format!("store = '{}'", redis.url());
    let gates = pair(&fleet);
    let tenant = assert_shared(&gates, 0);
    redis.run(&["DEL", "jettison:v1:{default}:saved"]);
    eventually("usage is saved", || redis.run(&["STRLEN", "jettison:v1:{default}:saved"]) != "0");
    drop(gates);
    eventually("only saved usage is left", || redis.run(&["DBSIZE"]) == "1");
    let gates = pair(&fleet);
    all_become(&gates, FleetState::Sharing);
    assert!(!admits(&gates[0], tenant));
}

#[test]
fn shares_are_held_while_the_store_is_paused_or_dead_and_resume_when_it_is_back_or_flushed() {
    let redis = Redis::start(&[]);
    let gates = pair(&format!("store = '{}'", redis.url()));
    let tenant = assert_shared(&gates, 0);

    redis.process.signal("STOP");
    all_become(&gates, FleetState::Holding);
    assert!(admits(&gates[1], 1000));
    redis.process.signal("CONT");
    assert_shared(&gates, 100);

    redis.run(&["FLUSHALL"]);
    assert_shared(&gates, 200);

    let port = redis.port;
    drop(redis);
    all_become(&gates, FleetState::Holding);
    assert!(admits(&gates[1], 1000));
    assert!(!admits(&gates[1], tenant), "its last share was nothing");
    let _redis = Redis::start_on(port, &[]);
    assert_shared(&gates, 300);
    assert!(!admits(&gates[1], tenant), "an empty store hands out no fresh allowance");
}

#[test]
fn a_wrong_password_leaves_each_gate_alone_until_a_reload_mends_it() {
    let user = ["--user", "app", "on", ">p@ss", "~jettison:*", "+@all", "-@dangerous", "-cluster"];
    let redis = Redis::start(&[&user[..], &["--user", "default", "on", "nopass", "+acl", "+ping"]].concat());
    let fleet = |password| format!("store = 'redis://app:{password}@127.0.0.1:{}'", redis.port);
    let gates = pair(&fleet("wrong"));
    eventually("the password is rejected", || redis.run(&["ACL", "LOG"]).contains("auth"));
    all_become(&gates, FleetState::Alone);
    assert!(gates.iter().all(|gate| (0..12).filter(|_| admits(gate, 99)).count() == 10));
    gates.iter().for_each(|gate| gate.reload(&policy(&fleet("p%40ss"))));
    assert_shared(&gates, 0);
}

/// Options for a server that also speaks TLS on `port`, and the folder with `ca.pem` and an unrelated `other.pem`.
fn with_tls(port: u16) -> (Vec<String>, PathBuf) {
    let files = directory(port);
    let subject = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test";
    for rest in [
        "-keyout ca.key -out ca.pem",
        "-keyout other.key -out other.pem",
        "-keyout store.key -out store.pem -CA ca.pem -CAkey ca.key -subj /CN=store \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        output(Command::new("openssl").args(subject.split(' ')).args(rest.split(' ')).current_dir(&files));
    }
    let file = |name| files.join(name).display().to_string();
    let options = [
        ["--tls-port", &port.to_string()],
        ["--tls-cert-file", &file("store.pem")],
        ["--tls-key-file", &file("store.key")],
        ["--tls-ca-cert-file", &file("ca.pem")],
        ["--tls-auth-clients", "no"],
    ]
    .map(|option| option.map(String::from));
    (options.concat(), files)
}

#[test]
fn a_cluster_with_tls_and_a_password_is_shared() {
    let port = free_port();
    let ((tls, files), bus) = (with_tls(port), free_port().to_string());
    let cluster = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--tls-cluster", "yes"];
    let options: Vec<_> = tls.iter().map(String::as_str).chain(cluster).collect();
    let redis = Redis::start(&[&options[..], &["--cluster-announce-ip", "127.0.0.1"]].concat());
    redis.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    assert_eq!(redis.run(&["CONFIG", "SET", "requirepass", "sesame"]), "OK");
    let ca = files.join("ca.pem");
    let fleet = |login| format!("store = 'rediss://{login}127.0.0.1:{port}'\nca = '{}'", ca.display());
    let strangers = pair(&fleet(""));
    assert_shared(&pair(&fleet(":sesame@")), 0);
    all_become(&strangers, FleetState::Alone);
}

#[test]
fn tls_verifies_the_store() {
    let port = free_port();
    let (tls, files) = with_tls(port);
    let _redis = Redis::start(&tls.iter().map(String::as_str).collect::<Vec<_>>());
    let fleet = |ca| format!("store = 'rediss://127.0.0.1:{port}'\nca = '{}'", files.join(ca).display());
    let doubting = pair(&fleet("other.pem"));
    assert_shared(&pair(&fleet("ca.pem")), 0);
    all_become(&doubting, FleetState::Alone);
}

#[test]
fn a_cluster_is_found_from_any_node_and_survives_the_loss_of_that_node_and_of_the_keys_owner() {
    let start = || {
        let bus = free_port().to_string();
        Redis::start(&[
            "--cluster-enabled",
            "yes",
            "--cluster-port",
            &bus,
            "--cluster-require-full-coverage",
            "no",
        ])
    };
    let [named, owner, replica] = [start(), start(), start()];
    owner.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    let bus = owner.run(&["CONFIG", "GET", "cluster-port"]);
    let id = owner.run(&["CLUSTER", "MYID"]);
    for node in [&named, &replica] {
        node.run(&["CLUSTER", "MEET", "127.0.0.1", &owner.port.to_string(), bus.lines().last().unwrap()]);
    }
    eventually("the replica knows the owner", || replica.run(&["CLUSTER", "REPLICATE", &id]) == "OK");
    eventually("the nodes know each other", || named.run(&["CLUSTER", "NODES"]).contains("slave"));
    let gates = pair(&format!("store = '{}'", named.url()));
    assert_shared(&gates, 0);

    drop((named, owner));
    all_become(&gates, FleetState::Holding);
    replica.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    assert_shared(&gates, 100);
}
