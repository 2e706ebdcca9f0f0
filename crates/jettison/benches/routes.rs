//! The time to find a request's route and class, by the number of routes.

mod timing;

use std::hint::black_box;

use http::Request;
use jettison::policy::{Policy, Route};
use jettison::routes::Routes;

/// The `number`th route of a table whose routes differ in one way, and a request for it.
type Table = fn(usize) -> (Route, http::request::Builder);

const TABLES: [(&str, Table); 3] = [
    ("By path", |number| {
        let route = Route::path(format!("/api/things{number:04}/{{id}}"));
        (route, Request::get(format!("/api/things{number:04}/12345")))
    }),
    ("By host", |number| {
        let host = format!("shop{number:04}.example.com");
        let request = Request::get("/api/things/12345").header("host", &host);
        (Route { host: Some(host), ..Route::default() }, request)
    }),
    ("By header", |number| {
        let key = format!("key{number:04}");
        let request = Request::get("/api/things/12345").header("x-key", &key);
        (Route { header: [("x-key".into(), key.into())].into(), ..Route::default() }, request)
    }),
];

fn time(table: Table, count: usize) -> f64 {
    let routes = (0..count).map(|number| table(number).0).collect();
    let routes = &Routes::new(&Policy { routes, ..Policy::default() });
    let requests: Vec<_> = (0..count).map(|number| table(number).1.body(()).unwrap()).collect();
    timing::nanos(1, || {
        let mut requests = requests.iter().cycle();
        async move || {
            let request = black_box(requests.next().unwrap());
            black_box(routes.find(request.method(), request.uri(), request.headers()));
        }
    })
}

fn main() {
    timing::print("Nanoseconds to find a route", ["10 routes", "1,000 routes"], || {
        TABLES.map(|(kind, table)| (kind, [10, 1000].map(|count| time(table, count)))).into()
    });
}
