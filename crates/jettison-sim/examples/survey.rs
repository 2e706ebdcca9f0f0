//! Judges the gate on generated services: `survey [COUNT] [FIRST]`. Prints those that miss a target.

use std::error::Error;
use std::process::ExitCode;

use jettison_sim::survey::Service;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let argument = |at, default| std::env::args().nth(at).map_or(Ok(default), |text| text.parse::<u64>());
    let (count, first) = (argument(1, 1000)?, argument(2, 0)?);
    let (mut passed, mut collapsed, mut goodput) = (0, 0, 0.0);
    for service in (first..first + count).map(Service::generate) {
        let finding = service.judge();
        passed += u64::from(finding.passes());
        collapsed += u64::from(finding.collapsed);
        goodput += finding.goodput / count as f64;
        if !finding.passes() {
            println!("{service}\n    {finding}");
        }
    }
    println!("{passed} of {count} met every target; {collapsed} collapsed; mean goodput {goodput:.1}%");
    Ok(if passed * 100 >= count * 98 && collapsed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
