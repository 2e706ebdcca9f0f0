use std::time::Duration;

use jettison_core::Level;
use proptest::prelude::*;

use super::*;

const SECRET: &str = "hunter2";

fn parse_with_secret(text: &str) -> Result<Policy, LoadError> {
    let variables = |name: &str| (name == "SECRET").then(|| SECRET.to_owned());
    reader::read(text, &variables, |_| Vec::new()).map_err(|problems| LoadError::new("f", text, problems))
}

/// Checks that the lines marked `#! words` have a mistake with those words, and that no other line has one.
fn assert_marked(text: &str) {
    let report = parse_with_secret(text).unwrap_err().to_string();
    let marks: Vec<_> =
        (1..).zip(text.lines()).filter_map(|(n, line)| Some((n, line.split_once("#! ")?.1))).collect();
    assert_eq!(report.lines().count(), marks.len(), "{report}");
    for (problem, (line, words)) in report.lines().zip(marks) {
        assert!(problem.starts_with(&format!("f:{line}:")) && problem.contains(words), "{line}: {problem}");
    }
}

#[test]
fn an_empty_file_is_the_default_policy() {
    assert_eq!(parse("").unwrap(), Policy::default());
}

#[test]
fn values_are_read_as_people_write_them() {
    let policy = parse(
        "\u{feff}admin = 9901\r\nproxies = []\ntrust = ['10.0.0.1']\ndefault_criticality = 'Batch'
         limit.fixed = 20
         levels.sheddable_plus = { name = 'batch', may_lose = '0.5 %', max_wait = '1.5s' }
         routes = [{ path = '/a' }, { path = '/b', criticality = 'CRITICAL-PLUS' }]",
    )
    .unwrap();
    assert_eq!(policy.admin, Some(([127, 0, 0, 1], 9901).into()));
    assert_eq!(policy.proxies, Some(Vec::new()));
    assert!(policy.trust[0].contains([10, 0, 0, 1].into()));
    assert_eq!((policy.limit.min, policy.limit.max), (20, 20));
    let batch = &policy.levels[Level::SheddablePlus];
    assert_eq!((batch.may_lose, batch.max_wait), (Some(0.005), Some(Duration::from_millis(1500))));
    let levels: Vec<_> = policy.routes.iter().map(|route| policy.level_of(route)).collect();
    assert_eq!(levels, [Level::SheddablePlus, Level::CriticalPlus]);
}

#[test]
fn every_mistake_is_reported_once_at_its_line() {
    assert_marked(
        r#"
        lisen = "127.0.0.1:80"        #! did you mean `listen`?
        upstream = "localhost:3000"   #! starts with http://
        upstream_protocol = "h2"      #! the choices are `auto`, `http1`, `http2`
        proxies = "10.0.0.0/8"        #! a list
        trust = [
          "10.0.0.0/33",              #! an IP address or a range
          "10.0.0.1",
          "gateway",                  #! an IP address or a range
        ]
        [limits]                      #! did you mean `limit`?
        min = 10
        max = 5                       #! at least `min`
        queue = -1                    #! a whole number
        shadow = true                 #! at the top of the file
        max_wait = "1s"               #! under [levels.LEVEL]
        [tls]
        cert = 1                      #! a string
        key = "key.pem"
        [levels.sheddable]
        name = "critical"             #! already means `critical`
        may_lose = 0.2                #! a percentage
        [[tenants]]                   #! `[single]` brackets
        [[routes]]
        path = "/users/:id"           #! write `{name}`
        priority = "sheddable"        #! did you mean `criticality`?
        timeout = 150                 #! with its unit
        [[routes]]
        path = "/a/{x}"
        criticality = "shedable"      #! did you mean `sheddable`?
        method = "GET,POST"           #! a list such as
        fallback = { status = 99 }    #! from 200 to 599
        [[routes]]
        path = "/b/{x}"
        [[routes]]                    #! route 3 has the same conditions
        path = "/b/{y}/"
        "#,
    );
    assert_marked("[routes] #! `[[double]]` brackets\n[limit] #! not both\nfixed = 1\nmax = 2");
    assert_marked("limit.fixed = 0 #! at least 1\n[tls] #! missing key `key`\ncert = 'a'");
    assert_marked("listen = '0.0.0.0:80'\nadmin = 80 #! taken by `listen`");
    assert_marked("listen = '0.0.0.0:80'\nupstream = 'http://localhost' #! own `listen`");
    assert_marked("admin\u{a0}= 80 #! U+00A0\nlisten = \u{201c}80\u{201d} #! U+201C");
    assert_marked("[[routes]]\nmethod = 'POST.' #! expected a method");
    assert_marked("admin = yes #! quoted\nshadow = true\nshadow = true #! duplicate");
}

#[test]
fn variables_are_filled_in_and_stay_out_of_debug_output() {
    let policy = parse_with_secret(
        "admin = '${PORT:-9901}'
         routes = [{ header = { x-key = 'Bearer ${SECRET}' }, fallback.body = '$${a} ${SECRET}' }]",
    )
    .unwrap();
    assert_eq!(policy.admin.unwrap().port(), 9901);
    assert_eq!(policy.routes[0].header["x-key"].expose(), "Bearer hunter2");
    assert_eq!(policy.routes[0].fallback.as_ref().unwrap().body.expose(), "${a} hunter2");
    assert!(!format!("{policy:?} {:?}", crate::routes::Routes::new(&policy)).contains(SECRET));
    assert_marked("admin = '${NOPE}' #! NOPE is not set\nlisten = '${A B}' #! literal");
    assert_marked("routes = [{ path = '/hook/${SECRET}' }] #! shown in reports");
}

/// The dotted name of every key in the schema.
fn keys(schema: &serde_json::Value, root: &serde_json::Value, prefix: &str) -> Vec<String> {
    let mut found = Vec::new();
    if let Some(name) = schema["$ref"].as_str() {
        found.extend(keys(root.pointer(&name[1..]).unwrap(), root, prefix));
    }
    let parts = ["allOf", "anyOf"].into_iter().filter_map(|kind| schema[kind].as_array()).flatten();
    found.extend(parts.chain(schema.get("items")).flat_map(|part| keys(part, root, prefix)));
    for (key, value) in schema["properties"].as_object().into_iter().flatten() {
        found.push(format!("{prefix}{key}"));
        found.extend(keys(value, root, &format!("{prefix}{key}.")));
    }
    found
}

fn every_key() -> Vec<String> {
    let schema = json_schema();
    keys(&schema, &schema, "")
}

fn assignment(key: &str, value: &str) -> String {
    match key.strip_prefix("routes.") {
        Some(key) => format!("[[routes]]\n{key} = {value}\n"),
        None => format!("{key} = {value}\n"),
    }
}

#[test]
fn no_error_under_any_key_shows_a_secret() {
    let values = ["'${SECRET}'", "['${SECRET}']", "'http://u:${SECRET}@a'", "'1${SECRET}'", "'hunter2 !'"];
    let mut errors = 0;
    for (key, value) in every_key().iter().flat_map(|key| values.map(|value| (key, value))) {
        if let Err(error) = parse_with_secret(&assignment(key, value)) {
            errors += 1;
            assert!(!format!("{error} {error:?}").contains("hunter"), "{error}");
        }
    }
    assert!(errors > 200, "{errors}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_value_under_any_key_gives_a_policy_or_a_placed_mistake(
        lines in prop::collection::vec(
            (
                prop::sample::select(every_key()),
                r#"0|-1|1e99|true|1979-05-27|'é?'|'1s'|'\$\{'|\[\]|\[\[1\]\]|\[\{\}\]|\{\}|\{a=\{\}\}|[é'"\[\{=]{0,3}"#,
            ),
            1..5,
        ),
    ) {
        let text: String = lines.iter().map(|(key, value)| assignment(key, value)).collect();
        match parse(&text) {
            Ok(policy) => prop_assert!(policy.validate().is_empty()),
            Err(error) => {
                prop_assert!(!error.problems().is_empty());
                for problem in error.problems() {
                    prop_assert!(problem.span.clone().and_then(|span| text.get(span)).is_some(), "{problem:?}");
                }
            }
        }
    }
}
