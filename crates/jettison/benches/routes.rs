//! The time to find a request's route and class, by the number of routes.

use std::hint::black_box;

use criterion::Criterion;
use http::Request;
use jettison::policy::{Policy, Route};
use jettison::routes::Routes;

/// The `number`th route of a table whose routes differ in one way, and a request for it.
type Table = fn(usize) -> (Route, http::request::Builder);

const TABLES: [(&str, Table); 3] = [
    ("path", |number| {
        let route = Route::path(format!("/api/things{number:04}/{{id}}"));
        (route, Request::get(format!("/api/things{number:04}/12345")))
    }),
    ("host", |number| {
        let host = format!("shop{number:04}.example.com");
        let request = Request::get("/api/things/12345").header("host", &host);
        (Route { host: Some(host), ..Route::default() }, request)
    }),
    ("header", |number| {
        let key = format!("key{number:04}");
        let request = Request::get("/api/things/12345").header("x-key", &key);
        (Route { header: [("x-key".into(), key.into())].into(), ..Route::default() }, request)
    }),
];

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for (kind, table) in TABLES {
        for count in [0, 10, 1000] {
            let routes = (0..count).map(|number| table(number).0).collect();
            let routes = Routes::new(&Policy { routes, ..Policy::default() });
            let requests: Vec<_> =
                (0..count.max(1)).map(|number| table(number).1.body(()).unwrap()).collect();
            let mut requests = requests.iter().cycle();
            criterion.bench_function(&format!("{kind}/{count}"), |bencher| {
                bencher.iter(|| {
                    let request = black_box(requests.next().unwrap());
                    routes.find(request.method(), request.uri(), request.headers())
                });
            });
        }
    }
}
