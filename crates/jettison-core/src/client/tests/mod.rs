mod hangs;
mod isolation;
mod jobs;

use proptest::prelude::*;

use super::*;

const OVERLOAD: Reply = overload(Level::Critical);
const QUOTA: Reply = Reply::Refused(Refusal::new(Reason::Quota, Level::Critical));
const RELAYED: Reply = Reply::Relayed(Cause::Failure);
const BUSY: Reply = Reply::Unavailable(Advice::None);

const fn overload(judged: Level) -> Reply {
    Reply::Refused(Refusal::new(Reason::Overload, judged).retry_after(Duration::ZERO))
}

fn at(millis: u64) -> Time {
    Time::from_nanos(1_000_000_000_000) + Duration::from_millis(millis)
}

fn call(level: Level) -> Call {
    Call { label: Some(level), idempotent: true, repeatable: true, ..Call::default() }
}

fn destination(seed: u64) -> Destination {
    Destination::new(CallPolicy::default(), seed)
}

/// One attempt that is answered at once.
fn ask(to: &mut Destination, millis: u64, mut call: Call, reply: Reply) -> Result<Next, Reason> {
    let attempt = to.begin(at(millis), &call).map_err(|refusal| refusal.reason)?;
    Ok(to.end(at(millis), attempt, &mut call, reply))
}

fn opened(seed: u64) -> Destination {
    let mut to = destination(seed);
    while ask(&mut to, 0, call(Level::Critical), BUSY).is_ok() {}
    assert_eq!(to.snapshot(at(0)).breaker, BreakerState::Open);
    to
}

#[test]
fn a_call_with_no_time_left_is_not_sent() {
    let late = Call { deadline: Some(at(5)), ..call(Level::CriticalPlus) };
    assert_eq!(ask(&mut destination(1), 5, late, Reply::Answered), Err(Reason::Deadline));
}

#[test]
fn refused_batch_calls_are_throttled_alone_and_recover() {
    let mut to = destination(1);
    let mut sent = 0;
    for millis in 0..20_000 {
        let went = ask(&mut to, millis, call(Level::SheddablePlus), overload(Level::SheddablePlus)).is_ok();
        sent += u32::from(went && millis >= 10_000);
        assert_eq!(ask(&mut to, millis, call(Level::Critical), Reply::Answered), Ok(Next::Done));
    }
    assert!((70..140).contains(&sent), "about 1% of 10,000 should go, not {sent}");
    let held = |millis: &u64| ask(&mut to, *millis, call(Level::SheddablePlus), Reply::Answered).is_err();
    assert!((20_000..40_000).filter(held).max().unwrap() < 28_000);
}

#[test]
fn a_burst_does_not_throttle_itself() {
    let mut to = destination(1);
    assert!((0..1000).all(|_| to.begin(at(0), &call(Level::Sheddable)).is_ok()));
}

#[test]
fn one_callers_troubles_hold_back_nobody() {
    let too_late = Reply::Refused(Refusal::new(Reason::Deadline, Level::Critical));
    for reply in [Reply::Answered, QUOTA, too_late, RELAYED, Reply::OutOfTime, Reply::Abandoned] {
        let mut to = destination(1);
        assert!(
            (0..500).all(|millis| ask(&mut to, millis, call(Level::Critical), reply).is_ok()),
            "{reply:?}"
        );
    }
    for reply in [Reply::SaidTimeout(Advice::None), Reply::Faulted, BUSY] {
        let mut to = destination(1);
        let hurried = |millis| Call { deadline: Some(at(millis + 1)), ..call(Level::Critical) };
        assert!((0..500).all(|millis| ask(&mut to, millis, hurried(millis), reply).is_ok()), "{reply:?}");
    }
}

#[test]
fn failures_open_the_breaker_even_in_thin_traffic() {
    for reply in [BUSY, Reply::Faulted, Reply::Unreachable, Reply::TimedOut] {
        let mut to = destination(1);
        (0..5)
            .for_each(|minute| assert!(ask(&mut to, minute * 60_000, call(Level::Critical), reply).is_ok()));
        assert_eq!(ask(&mut to, 240_001, call(Level::Critical), reply), Err(Reason::Breaker));
    }
}

#[test]
fn a_minority_of_failures_leaves_the_breaker_closed() {
    let (mut to, mut random) = (destination(1), fastrand::Rng::with_seed(2));
    for tick in 0..500_000 {
        let reply = if random.f64() < 0.2 { Reply::Faulted } else { Reply::Answered };
        assert!(ask(&mut to, tick / 10, call(Level::Critical), reply).is_ok());
    }
}

#[test]
fn a_trial_that_proves_nothing_goes_to_the_next_call() {
    for reply in [Reply::Abandoned, Reply::OutOfTime, QUOTA] {
        let mut to = opened(1);
        for reply in [Reply::Answered, Reply::Answered, reply, reply, Reply::Answered] {
            assert_eq!(to.snapshot(at(2000)).breaker, BreakerState::HalfOpen);
            ask(&mut to, 2000, call(Level::Critical), reply).unwrap();
        }
        assert_eq!(to.snapshot(at(2000)).breaker, BreakerState::Closed);
    }
}

#[test]
fn higher_levels_get_the_trials_first() {
    let mut to = opened(1);
    let first_trial =
        (0..).find(|millis| to.snapshot(at(*millis)).breaker == BreakerState::HalfOpen).unwrap();
    assert!(to.begin(at(first_trial), &call(Level::Sheddable)).is_err());
    let trials = (0..10).filter(|_| to.begin(at(first_trial), &call(Level::Critical)).is_ok());
    assert_eq!(trials.count(), 3);
    assert!(opened(1).begin(at(first_trial + 500), &call(Level::Sheddable)).is_ok());
}

#[test]
fn higher_levels_get_the_last_slots() {
    let fill =
        |to: &mut Destination, level| (0..99).filter(|_| to.begin(at(0), &call(level)).is_ok()).count();
    let policy = CallPolicy { max_in_flight: 20, ..CallPolicy::default() };
    assert_eq!(fill(&mut Destination::new(policy, 1), Level::Sheddable), 20, "nothing is kept for nobody");
    let mut to = Destination::new(policy, 1);
    ask(&mut to, 0, call(Level::Critical), Reply::Answered).unwrap();
    assert_eq!((fill(&mut to, Level::Sheddable), fill(&mut to, Level::Critical)), (18, 2));
}

#[test]
fn a_silent_destination_gets_few_calls_until_it_answers() {
    let mut to = destination(1);
    ask(&mut to, 0, call(Level::Critical), Reply::Answered).unwrap();
    let hanging = (0..1000).filter(|tick| to.begin(at(tick * 10), &call(Level::Critical)).is_ok()).count();
    assert!((60..80).contains(&hanging), "{hanging}");
    assert!(
        (11_000..12_000).all(|millis| ask(&mut to, millis, call(Level::Critical), Reply::Answered).is_ok())
    );
}

#[test]
fn a_hundred_breakers_try_again_at_different_moments() {
    let mut per_tenth = [0; 21];
    for mut to in (0..100).map(opened) {
        let millis = (0..).find(|millis| to.begin(at(*millis), &call(Level::Critical)).is_ok()).unwrap();
        per_tenth[millis as usize / 100] += 1;
    }
    assert!(per_tenth.iter().all(|count| *count <= 20), "{per_tenth:?}");
}

#[test]
fn an_open_breaker_stays_open_through_a_reload() {
    let mut to = opened(1);
    to.reconfigure(CallPolicy { attempts: 1, ..CallPolicy::default() });
    assert_eq!(ask(&mut to, 1, call(Level::Critical), Reply::Answered), Err(Reason::Breaker));
}

#[test]
fn only_what_is_safe_is_repeated() {
    let post = Call { idempotent: false, ..call(Level::Critical) };
    let retried = |call, reply| matches!(ask(&mut destination(1), 0, call, reply), Ok(Next::Retry(_)));
    assert!(retried(post, OVERLOAD) && retried(post, Reply::Unreachable));
    assert!(!retried(post, BUSY) && !retried(post, Reply::TimedOut));
    assert!(retried(call(Level::Critical), BUSY));
    assert!(!retried(call(Level::Critical), RELAYED));
    assert!(!retried(Call { attempts: 2, ..post }, OVERLOAD));
    assert!(!retried(Call { repeatable: false, ..post }, OVERLOAD));
}

proptest! {
    #[test]
    fn a_pause_honours_the_advice_and_the_deadline(seed: u64, asked in 0..u64::MAX, shift in 0..64, left in 1..9000_u64) {
        let asked = Duration::from_millis(asked >> shift);
        let call = Call { deadline: Some(at(left)), ..call(Level::Critical) };
        match ask(&mut destination(seed), 0, call, Reply::Refused(Refusal::new(Reason::Overload, Level::Critical).retry_after(asked))) {
            Ok(Next::Retry(pause)) => prop_assert!(asked <= pause && at(0) + pause < at(left)),
            other => prop_assert!(other == Ok(Next::GiveUp) && asked.as_millis() * 2 + 50 >= left.into()),
        }
    }

    #[test]
    fn retries_stay_within_a_tenth_of_what_was_sent(seed: u64, refused in 0.0..1.0) {
        let (mut to, mut random) = (destination(seed), fastrand::Rng::with_seed(!seed));
        for millis in 0..1000 {
            let mut call = call(Level::Critical);
            while let Ok(attempt) = to.begin(at(millis), &call) {
                let reply = if random.f64() < refused { OVERLOAD } else { Reply::Answered };
                let Next::Retry(_) = to.end(at(millis), attempt, &mut call, reply) else { break };
            }
            let snapshot = to.snapshot(at(millis));
            let CallCounts { sent, retries, .. } = snapshot.levels[Level::Critical];
            prop_assert!(call.attempts <= 3 && retries <= (sent / 10).max(2));
            prop_assert_eq!((snapshot.breaker, snapshot.in_flight), (BreakerState::Closed, 0));
        }
    }
}
