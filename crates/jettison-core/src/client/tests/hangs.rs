//! Telling a destination that hangs from a caller in a hurry.

use std::collections::VecDeque;

use super::*;

fn warm() -> Destination {
    let mut to = destination(1);
    ask(&mut to, 0, call(Level::Critical), Reply::Answered).unwrap();
    to
}

fn within(now: u64, millis: u64) -> Call {
    Call { deadline: Some(at(now + millis)), ..call(Level::Critical) }
}

/// For 20 s, 20 calls a second wait `patience` ms in vain. Gives how many went in the second half.
fn wait_in_vain(
    to: &mut Destination,
    patience: u64,
    reply: Reply,
    mut meanwhile: impl FnMut(&mut Destination, u64),
) -> u32 {
    let (mut out, mut sent) = (VecDeque::new(), 0);
    for millis in (0..20_000).step_by(50) {
        if let Some((_, attempt, mut call)) = out.pop_front_if(|(ends, _, _)| *ends <= millis) {
            to.end(at(millis), attempt, &mut call, reply);
        }
        let call = if reply == Reply::Abandoned { call(Level::Critical) } else { within(millis, patience) };
        if let Ok(attempt) = to.begin(at(millis), &call) {
            out.push_back((millis + patience, attempt, call));
            sent += u32::from(millis >= 10_000);
        }
        meanwhile(to, millis);
    }
    sent
}

#[test]
fn a_hang_is_contained_when_callers_give_up_first_even_from_a_cold_start() {
    let said = Reply::SaidTimeout(Advice::None);
    for (reply, patience) in
        [(Reply::OutOfTime, 200), (said, 200), (Reply::Abandoned, 500), (Reply::OutOfTime, 2000)]
    {
        for mut to in [warm(), destination(1)] {
            let sent = wait_in_vain(&mut to, patience, reply, |_, _| {});
            assert!(sent <= 9, "{reply:?} after {patience} ms: {sent} of 200");
        }
    }
}

#[test]
fn giving_up_counts_for_nothing_while_others_are_answered_or_if_it_is_quick() {
    for reply in [Reply::OutOfTime, Reply::Abandoned] {
        let others = |to: &mut Destination, millis| {
            if millis % 400 == 0 {
                ask(to, millis, call(Level::Critical), Reply::Answered).unwrap();
            }
        };
        assert_eq!(wait_in_vain(&mut warm(), 500, reply, others), 200);
        assert_eq!(wait_in_vain(&mut warm(), 50, reply, |_, _| {}), 200);
    }
}

#[test]
fn short_deadlines_that_run_out_hold_back_no_call_that_can_wait_longer() {
    let mut to = destination(1);
    wait_in_vain(&mut to, 200, Reply::OutOfTime, |to, millis| {
        for patient in [within(millis, 1000), call(Level::Critical)] {
            assert!(ask(to, millis, patient, Reply::Abandoned).is_ok());
        }
    });
    assert_ne!(to.breaker(at(20_000)), BreakerState::Closed);
}

#[test]
fn a_504_long_before_the_deadline_is_a_failure() {
    let mut to = destination(1);
    let went =
        |millis: &u64| ask(&mut to, *millis, within(*millis, 5000), Reply::SaidTimeout(Advice::None)).is_ok();
    assert_eq!((0..500).filter(went).count(), 5);
}

#[test]
fn a_destination_that_never_answered_is_silent_after_a_tenth_of_its_timeout() {
    for (seconds, expected) in [(30, 310..330), (300, 1000..1001)] {
        let policy = CallPolicy { timeout: Duration::from_secs(seconds), ..CallPolicy::default() };
        let mut to = Destination::new(policy, 1);
        let sent = (0..1000).filter(|tick| to.begin(at(tick * 10), &call(Level::Critical)).is_ok()).count();
        assert!(expected.contains(&sent), "{sent}");
    }
}
