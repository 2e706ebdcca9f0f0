use clap::Parser;
use jettison::{Level, Policy, policy_file};
use jettison_sim::Scenario;

use super::decision::{Response, walk};
use super::{Advice, Args, Interview, text};

const SURGE: &str = "--one-dependency no --arrival 2000 --service 800";

fn advise(flags: &str) -> anyhow::Result<Advice> {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }
    let Command { args } = Command::try_parse_from(["advise"].into_iter().chain(flags.split_whitespace()))?;
    Ok(Advice::of(&walk(&args, &mut Interview::absent())?))
}

fn surge(flags: &str) -> Advice {
    advise(&format!("{SURGE} {flags}")).unwrap()
}

#[test]
fn the_first_yes_decides_and_every_configuration_is_valid() {
    for answers in 0..32 {
        let [dependency, burst, wait, refuse, shared] = [0, 1, 2, 3, 4].map(|bit| answers >> bit & 1 == 1);
        let flags = format!(
            "--one-dependency {dependency} --arrival 2000 --service 800 --lasts {} --source-can-wait {wait} \
             --can-refuse {refuse} --shared-workers {shared}",
            if burst { "3s" } else { "2h" }
        );
        let expected = match (dependency, burst, wait, refuse) {
            (true, ..) => Response::CircuitBreaker,
            (_, true, ..) => Response::Buffer,
            (_, _, true, _) => Response::Backpressure,
            (.., true) => Response::AdmissionControl,
            _ => Response::LoadShedding,
        };
        let advice = advise(&flags).unwrap();
        assert_eq!(advice.response, expected, "{flags}");
        assert!(advice.config.is_some() || advice.rust.is_some(), "{flags}");
        let policy = advice.config.map(|config| policy_file::parse(&config).unwrap()).unwrap_or_default();
        assert_eq!(policy.bulkheads.is_empty(), !shared, "{flags}");
    }
}

#[test]
fn the_arithmetic_sizes_the_buffer() {
    let sustained = surge("--lasts 2h --source-can-wait no --can-refuse yes");
    assert!(text::of(&sustained).contains("would need 8,640,000 items"));
    assert!(text::of(&sustained).contains("60% of arrivals are refused"));
    assert!(text::of(&surge("--lasts 3s")).starts_with("Use a buffer of 3,600 items"));
    assert!(text::of(&surge("--lasts 59s")).contains("Few callers wait that long"));
    assert_eq!(surge("--lasts forever --source-can-wait yes").buffer_items, None);
    assert_eq!(
        advise("--one-dependency no --arrival 1.1 --service 1 --lasts 30s").unwrap().buffer_items,
        Some(3)
    );
}

#[test]
fn requests_are_not_queued_for_longer_than_callers_wait() {
    let advice = advise("--one-dependency no --arrival 100000 --service 8000 --lasts 50s").unwrap();
    assert!(advice.summary.contains("4,600,000 items, for work that can wait"), "{}", advice.summary);
    let policy = policy_file::parse(&advice.config.unwrap()).unwrap();
    assert_eq!(policy.levels[Level::Critical].max_wait.map(|wait| wait.as_secs()), Some(30));
    assert_eq!(policy.limit.queue, 240_000);
}

#[test]
fn extreme_rates_still_give_valid_snippets() {
    for rates in ["500 --service 800", "800 --service 800", "1e12 --service 0.001", "0.002 --service 0.001"] {
        let advice = advise(&format!("--one-dependency no --lasts 30s --arrival {rates}")).unwrap();
        policy_file::parse(&advice.config.unwrap()).unwrap();
        let has_excess = advice.buffer_items != Some(0);
        assert_eq!(advice.summary.contains("no overload"), !has_excess, "{rates}");
        assert!(has_excess || advice.rust.unwrap().contains("Bound::Items(800); // a second"), "{rates}");
    }
}

#[test]
fn a_missing_answer_names_its_flag() {
    let mut flags = String::new();
    for (flag, answer) in [
        ("--one-dependency", "no"),
        ("--arrival", "2,000/s"),
        ("--service", "800"),
        ("--lasts", "1m"),
        ("--source-can-wait", "no"),
        ("--can-refuse", "no"),
    ] {
        assert!(advise(&flags).unwrap_err().to_string().starts_with(flag), "{flags}");
        flags += &format!(" {flag} {answer}");
    }
    assert_eq!(advise(&flags).unwrap().open_questions.len(), 2);
    assert_eq!(
        advise("--one-dependency yes --buffer none --shared-workers no").unwrap().open_questions,
        [""; 0]
    );
}

#[test]
fn buffers_that_defeat_the_response_are_called_out() {
    let buffers =
        "--buffer a=unbounded --buffer b=don't-know --buffer c=block --buffer d=drop-oldest --buffer e=fail";
    let called_out = |answers: &str| {
        let advice = surge(&format!("--lasts 2h {answers} {buffers}"));
        assert!(advice.buffers[0].note.contains("72,000 items a minute"));
        advice.buffers.into_iter().filter(|it| it.must_change).map(|it| it.name).collect::<String>()
    };
    assert_eq!(called_out("--source-can-wait yes"), "abd");
    assert_eq!(called_out("--source-can-wait no --can-refuse yes"), "abc");
}

#[test]
fn the_advised_queue_holds_a_burst_that_the_default_does_not() {
    let burst = "seconds = 60\nworkers = 16\ncost_ms = { a = 20 }\nstreams = [{ level = 'critical', \
                 deadline = false, timeout_ms = 60000, rate = [[0, 300], [10, 2000], [18, 300]] }]";
    let scenario = Scenario::parse_all(burst, "").unwrap().remove("").unwrap();
    let lost = |policy: &Policy| {
        jettison_sim::simulate(&scenario, Some(policy), 1).levels.row(Level::Critical).lost()
    };
    assert!(lost(&Policy::default()) > 0.1);
    assert_eq!(lost(&policy_file::parse(&surge("--lasts 8s").config.unwrap()).unwrap()), 0.0);
}

macro_rules! runs {
    ($($name:ident $file:literal),+) => {$(
        mod $name {
            include!($file);

            #[test]
            fn the_program_runs() {
                main().unwrap();
            }
        }
    )+};
}

runs!(buffer "programs/buffer.rs", backpressure "programs/backpressure.rs", shedding "programs/shedding.rs");
