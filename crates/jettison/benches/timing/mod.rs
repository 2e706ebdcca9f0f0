//! Times contenders in alternating rounds, so that a noisy machine treats them alike.

use std::sync::Barrier;
use std::time::Instant;

const ROUNDS: usize = 15;
const CALLS: u32 = 200_000;

/// Nanoseconds for a call while each of `threads` threads, on a runtime of its own, calls its own `caller`.
pub fn nanos<C: AsyncFnMut()>(threads: usize, caller: impl Fn() -> C + Sync) -> f64 {
    let barrier = Barrier::new(threads);
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mut call = caller();
        barrier.wait();
        let start = Instant::now();
        runtime.block_on(async {
            for _ in 0..CALLS {
                call().await;
            }
        });
        start.elapsed()
    };
    let slowest = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).max().unwrap()
    });
    slowest.as_nanos() as f64 / f64::from(CALLS)
}

/// Prints a Markdown table of medians. `round` measures every cell once.
pub fn print<const COLUMNS: usize>(
    title: &str,
    columns: [&str; COLUMNS],
    round: impl Fn() -> Vec<(&'static str, [f64; COLUMNS])>,
) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
    println!("| {title} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(COLUMNS));
    for (row, (name, _)) in rounds[0].iter().enumerate() {
        let median = |column: usize| {
            let mut cells: Vec<f64> = rounds.iter().map(|round| round[row].1[column]).collect();
            cells.sort_by(f64::total_cmp);
            format!("{:.0}", cells[ROUNDS / 2])
        };
        println!("| {name} | {} |", (0..COLUMNS).map(median).collect::<Vec<_>>().join(" | "));
    }
    println!();
}
