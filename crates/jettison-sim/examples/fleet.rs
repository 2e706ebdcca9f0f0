//! Shares quotas over a large simulated fleet: `fleet [INSTANCES] [TENANTS] [QUOTA]`.

use jettison_sim::fleet::Crowd;

fn main() -> Result<(), std::num::ParseIntError> {
    let number =
        |position, default| std::env::args().nth(position).map_or(Ok(default), |text| text.parse::<u32>());
    let crowd = Crowd {
        instances: number(1, 1000)? as usize,
        tenants: number(2, 10_000)? as usize,
        quota: number(3, 100)?,
    };
    let report = crowd.simulate(1);
    println!("{crowd:?}: {} requests in the minute", report.requests);
    let worst = report.errors.last().copied().unwrap_or_default();
    println!(
        "over quota: {:.1}% held within 5%, the worst within {:.1}%",
        100.0 * report.held_within(0.05),
        100.0 * worst
    );
    println!("within quota: {} requests refused", report.refused_within_quota);
    println!("the store, each second: {:?}", report.load);
    Ok(())
}
