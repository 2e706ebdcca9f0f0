use super::*;

/// Runs `rows` steps in turn, in a job of 100 s. Gives each call's row, time and level, and the rows given up.
fn run(rows: u64, mut answer: impl FnMut(u64, u64, Level) -> Reply) -> (Vec<(u64, u64, Level)>, Vec<u64>) {
    let mut job = Job::new(at(0), at(100_000), rows, Level::Critical);
    let (mut calls, mut given_up, mut row, mut step) = (Vec::new(), Vec::new(), 0, Step::default());
    for millis in 0..100_000 {
        if row < rows
            && job.rest(at(millis), &step).is_none()
            && let Ok(call) = job.begin(at(millis))
        {
            calls.push((row, millis, call.level));
            let reply = answer(row, millis, call.level);
            if !job.end(at(millis), call, &mut step, reply.setback()) {
                given_up.extend((reply != Reply::Answered).then_some(row));
                (row, step) = (row + 1, Step::default());
            }
        }
    }
    assert_eq!(job.begin(at(100_000)).unwrap_err().reason, Reason::Deadline);
    (calls, given_up)
}

#[test]
fn a_job_that_is_always_refused_slows_down_and_stops_at_its_ceiling() {
    for reply in [OVERLOAD, Reply::Relayed(Cause::Overload), Reply::Unreachable, Reply::Limited(Advice::None)]
    {
        let (calls, given_up) = run(10, |_, _, _| reply);
        assert!(calls.len() < 150 && given_up.is_empty(), "{}", calls.len());
        let mut levels: Vec<_> = calls.iter().map(|call| call.2).collect();
        levels.dedup();
        assert_eq!(levels, [Level::SheddablePlus, Level::Critical]);
    }
}

#[test]
fn bad_rows_are_given_up_and_the_rest_are_done_without_rising() {
    let bad = [0, 300, 301, 700];
    for reply in [BUSY, RELAYED, Reply::TimedOut] {
        let (calls, given_up) =
            run(1000, |row, _, _| if bad.contains(&row) { reply } else { Reply::Answered });
        assert_eq!(given_up, bad);
        assert!(matches!(calls.last(), Some((999, ..20_000, Level::SheddablePlus))), "{:?}", calls.last());
    }
}

#[test]
fn sound_rows_outlast_failures_that_strike_any_row() {
    let mut random = fastrand::Rng::with_seed(1);
    let (calls, given_up) = run(200, |_, _, _| if random.f64() < 0.2 { BUSY } else { Reply::Answered });
    assert_eq!((calls.last().unwrap().0, given_up.len()), (199, 0));
    let (_, given_up) = run(200, |_, millis, _| if millis < 60_000 { BUSY } else { Reply::Answered });
    assert!(given_up.len() <= 3, "{given_up:?}");
}

#[test]
fn a_job_waits_as_long_as_it_is_asked_to() {
    let pause = Duration::from_secs(3);
    let refused = |reason| Reply::Refused(Refusal::new(reason, Level::SheddablePlus).retry_after(pause));
    let asked = Advice::After(pause);
    for reply in
        [refused(Reason::Overload), refused(Reason::Quota), Reply::Limited(asked), Reply::Unavailable(asked)]
    {
        let (calls, _) = run(1, |_, millis, _| if millis == 0 { reply } else { Reply::Answered });
        assert_eq!(calls[1].1, 3000, "{reply:?}");
    }
}

#[test]
fn a_rise_ends_a_wait_for_room() {
    let later = Refusal::new(Reason::Overload, Level::SheddablePlus).retry_after(Duration::from_secs(1000));
    let (calls, _) =
        run(1, |_, _, level| if level.is_protected() { Reply::Answered } else { Reply::Refused(later) });
    assert!(matches!(calls[..], [_, (0, ..30_000, Level::Critical)]), "{calls:?}");
}

#[test]
fn a_job_that_only_waits_in_the_queue_rises_if_that_would_make_it_late() {
    for (calls, expected) in [(100, Level::SheddablePlus), (1000, Level::Critical)] {
        let mut job = Job::new(at(0), at(100_000), calls, Level::Critical);
        for millis in (0..40_000).step_by(500) {
            let call = job.begin(at(millis)).unwrap();
            job.end(at(millis + 500), call, &mut Step::default(), None);
        }
        assert_eq!(job.level(), expected);
    }
}
