use http::Request;
use proptest::prelude::*;

use super::*;
use crate::policy_file::parse;

fn routes(list: &str) -> Routes {
    Routes::new(&parse(&format!("routes = [{list}]")).unwrap())
}

fn request(line: &str, headers: &[(&str, &str)]) -> Request<()> {
    let (method, target) = line.split_once(' ').unwrap_or(("GET", line));
    let builder = Request::builder().method(method).uri(target);
    headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value)).body(()).unwrap()
}

fn find<'a>(routes: &'a Routes, line: &str, headers: &[(&str, &str)]) -> Found<'a> {
    let request = request(line, headers);
    routes.find(request.method(), request.uri(), request.headers())
}

fn shop() -> Routes {
    routes(
        "{ path = '/checkout/{*rest}', criticality = 'critical_plus' },
         { path = '/suggest', criticality = 'sheddable' },
         { path = '/projects/{id}/export', criticality = 'sheddable_plus' }",
    )
}

#[test]
fn the_most_specific_route_applies_whatever_the_order() {
    let routes = routes(
        "{ path = '/{*rest}' }, { path = '/a/{*rest}' }, { path = '/a/{id}' }, { path = '/a/b' },
         { path = '/a/b', method = 'get' }, { path = '/a/b', header = { X-Plan = '*' } },
         { path = '/a/b', header = { x-plan = 'free' } }, { host = '*.example.com', path = '/a/{*rest}' },
         { host = 'Api.Example.com', method = ['PUT', 'POST'] }, { grpc = 'shop.Cart' }, { grpc = 'shop.Cart/Add' }",
    );
    let host = [("host", "API.example.com.:8443")];
    for (line, headers, index) in [
        ("/", &[][..], 0),
        ("/a", &[], 1),
        ("/a/b/c", &[], 1),
        ("/a/c", &[], 2),
        ("POST /a/b", &[], 3),
        ("/a/b/?q=1", &[], 4),
        ("HEAD /a/b", &[], 4),
        ("/a/b", &[("x-plan", "paid")], 5),
        ("/a/b", &[("x-plan", "free")], 6),
        ("/a/b", &host, 7),
        ("/a/b", &[("host", "example.com")], 4),
        ("PUT /a/b", &host, 8),
        ("PUT http://api.example.com/z", &[("host", "other")], 8),
        ("/z", &host, 0),
        ("POST /shop.Cart/List", &[], 9),
        ("POST /shop.Cart/Add", &[], 10),
    ] {
        assert_eq!(find(&routes, line, headers).route.index, Some(index), "{line} {headers:?}");
    }
    assert_ne!(routes.get(5).unwrap().label, routes.get(6).unwrap().label);
}

#[test]
fn no_spelling_of_a_path_gains_a_level() {
    let shop = shop();
    for path in [
        "/checkout/../suggest",
        "/checkout/%2e%2E/suggest",
        "/checkout/..%2Fsuggest",
        "/checkout/..%5csuggest",
        "/checkout/..;/suggest",
        "/checkout//../suggest",
        "//suggest/",
        "/%73uggest",
        "/suggest;v=1",
        "/../../suggest",
    ] {
        assert_eq!(find(&shop, path, &[]).route.level, Level::Sheddable, "{path}");
    }
    assert_eq!(find(&shop, "/x%2F..%2Fcheckout/pay", &[]).route.level, Level::Critical);
    assert_eq!(find(&shop, "/projects/a%2Fb/export", &[]).route.level, Level::SheddablePlus);
    assert_eq!(find(&shop, "/checkout/a%2Fb;c", &[]).route.level, Level::CriticalPlus);
}

#[test]
fn a_class_is_a_method_and_a_shape() {
    let none = routes("");
    let class = |line: &str| find(&none, line, &[]).class;
    for id in ["12345", "-1", "123e4567-e89b-12d3-a456-426614174000", "deadbeefcafe", "ann@example.com"] {
        assert_eq!(class(&format!("/users/{id}/orders?page=2")), class("/users/7/orders"), "{id}");
    }
    let distinct =
        ["/", "/a/b", "/ab", "/b/a", "POST /a/b", "/a/7", "/v1/a", "/v2/a", "/a.v1.B/C", "/a.v1.B/D"];
    assert_eq!(distinct.map(class).iter().collect::<HashSet<_>>().len(), distinct.len());
}

#[test]
fn a_configured_path_is_one_class_that_outlives_a_reload() {
    let after = routes("{ path = '/new' }, { path = '/checkout/{*rest}', timeout = '1s' }");
    assert_eq!(find(&shop(), "/checkout/a", &[]).class, find(&after, "/checkout/b/c", &[]).class);
}

#[test]
fn only_a_plain_read_of_a_health_path_is_a_health_check() {
    let shop = shop();
    let grpc = [("content-type", "application/grpc")];
    assert!(find(&shop, "/healthz?verbose", &[]).health);
    assert!(find(&shop, "POST /grpc.health.v1.Health/Check", &grpc).health);
    for line in ["POST /healthz", "/healthz/x", "/search/../healthz", "/"] {
        assert!(!find(&shop, line, &[]).health, "{line}");
    }
}

#[test]
fn keys_are_read_from_headers_cookies_and_queries() {
    let headers = [("x-a", "forged"), ("x-a", "1"), ("x-b", ""), ("cookie", "sid2=0; sid=2")];
    let request = request("/?users=0&user=3&empty=", &headers);
    let read = |source: &str| KeyReader::new(&source.parse().unwrap()).read(request.uri(), request.headers());
    assert_eq!(
        ["header:X-A", "cookie:sid", "query:user"].map(read),
        [b"1", b"2", b"3"].map(|k| Some(k[..].into()))
    );
    assert_eq!(["header:x-b", "cookie:x", "query:empty", "address"].map(read), [const { None }; 4]);
}

fn words(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(choices), 0..4)
}

/// How specific `pattern` is for `path`, the least being the best, or `None` if it does not match.
fn specificity(pattern: &[&str], has_rest: bool, path: &[&str]) -> Option<Vec<u8>> {
    let fits = if has_rest { pattern.len() <= path.len() } else { pattern.len() == path.len() };
    let matches = pattern.iter().zip(path).all(|(wanted, given)| *wanted == "{x}" || wanted == given);
    let steps = pattern.iter().map(|segment| u8::from(*segment == "{x}"));
    (fits && matches).then(|| steps.chain(has_rest.then_some(2)).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_tree_agrees_with_a_scan(
        patterns in prop::collection::vec((words(&["a", "b", "{x}"]), any::<bool>(), any::<bool>()), 0..30),
        path in words(&["a", "b", "c"]),
    ) {
        let configured = patterns.iter().map(|(pattern, has_rest, only_put)| {
            let route = Route::path(format!("/{}/{}", pattern.join("/"), if *has_rest { "{*r}" } else { "" }));
            if *only_put { route.method("PUT") } else { route }
        });
        let routes = Routes::new(&Policy { routes: configured.collect(), ..Policy::default() });
        let scanned = patterns.iter().enumerate().filter(|(_, (_, _, only_put))| !only_put).filter_map(
            |(index, (pattern, has_rest, _))| Some((specificity(pattern, *has_rest, &path)?, index)),
        );
        let found = find(&routes, &format!("/{}", path.join("/")), &[]);
        prop_assert_eq!(found.route.index, scanned.min().map(|(_, index)| index));
    }

    #[test]
    fn detours_and_escapes_change_nothing(
        path in words(&["checkout", "suggest", "projects", "export", "42"]),
        disguises in prop::collection::vec((0..5usize, any::<u8>()), 4),
    ) {
        let mut disguised = String::new();
        for (segment, (detour, escapes)) in path.iter().zip(disguises) {
            disguised += ["/", "//", "/./", "/checkout/../", "/checkout/x/%2e%2e/.%2E/"][detour];
            for (position, byte) in segment.bytes().enumerate() {
                let escaped = escapes >> position & 1 == 1;
                disguised += &if escaped { format!("%{byte:02x}") } else { char::from(byte).into() };
            }
        }
        let shop = shop();
        let [plain, disguised] = [format!("/{}", path.join("/")), disguised + "/"].map(|p| find(&shop, &p, &[]));
        prop_assert_eq!((plain.route.index, plain.class), (disguised.route.index, disguised.class));
    }

    #[test]
    fn a_plain_path_needs_no_normalising(path in r"(/|a|\.|%2e|%|;|\\){0,8}") {
        if normalise::is_plain(&path) {
            let segments: Vec<_> = normalise::split(&path).collect();
            prop_assert_eq!(&normalise::strictly(&path), &segments);
            prop_assert_eq!(&normalise::laxly(&path), &segments);
        }
    }
}
