//! One route's, level's or tenant's trouble holds back no other.

use super::*;

fn by(tenant: u64, level: Level) -> Call {
    Call { tenant, ..call(level) }
}

/// For 20 s, 1,000 calls a second get `reply` and 10 a second are answered. Gives how many of the first were
/// sent in the second half, and how many of the others were ever held back.
fn beside(troubled: impl Fn(u64) -> Call, reply: Reply, sound: impl Fn(u64) -> Call) -> (usize, usize) {
    let (mut to, mut sent, mut held) = (destination(1), 0, 0);
    for millis in 0..20_000 {
        sent += usize::from(ask(&mut to, millis, troubled(millis), reply).is_ok() && millis >= 10_000);
        if millis % 100 == 99 {
            held += usize::from(ask(&mut to, millis, sound(millis), Reply::Answered).is_err());
        }
    }
    (sent, held)
}

#[test]
fn a_refused_batch_route_is_throttled_alone_with_no_label_or_one_that_is_not_believed() {
    for label in [None, Some(Level::Critical)] {
        let on = |route| move |_| Call { route, label, ..Call::default() };
        let (sent, held) = beside(on(1), overload(Level::Sheddable), on(2));
        assert!(sent < 200 && held == 0, "{label:?}: {sent} sent, {held} held");
    }
}

#[test]
fn unlabelled_calls_to_endless_routes_hold_back_no_labelled_call() {
    let anywhere = |route| Call { route, ..Call::default() };
    assert_eq!(beside(anywhere, OVERLOAD, |_| call(Level::Critical)).1, 0);
}

#[test]
fn one_tenants_refusals_and_failures_hold_back_only_its_own_calls() {
    for reply in [OVERLOAD, Reply::Faulted, BUSY, Reply::TimedOut, Reply::Limited(Advice::None)] {
        let (sent, held) = beside(|_| by(1, Level::Critical), reply, |millis| by(millis, Level::Critical));
        assert!(sent < 200 && held == 0, "{reply:?}: {sent} sent, {held} held");
    }
}

#[test]
fn failures_at_a_low_level_hold_back_no_higher_one_however_many_tenants_fail() {
    for tenants in [1, 10, 1000] {
        let batch = |millis| by(millis % tenants, Level::SheddablePlus);
        let (sent, held) = beside(batch, Reply::Faulted, |_| by(0, Level::Critical));
        assert!(sent < 30 && held == 0, "{tenants}: {sent} sent, {held} held");
    }
}

#[test]
fn trouble_that_all_tenants_have_holds_them_all_back() {
    for (tenants, reply, most) in
        [(3, BUSY, 30), (1000, BUSY, 30), (10, OVERLOAD, 250), (1000, OVERLOAD, 500)]
    {
        let mut to = destination(1);
        let mut went =
            |millis: &u64| ask(&mut to, *millis, by(millis % tenants, Level::Critical), reply).is_ok();
        let sent = (0..20_000).filter(|millis| went(millis) && *millis >= 10_000).count();
        assert!(sent < most, "{tenants} {reply:?}: {sent}");
        let held = |millis: &u64| {
            ask(&mut to, *millis, by(millis % tenants, Level::Critical), Reply::Answered).is_err()
        };
        assert!((20_000..50_000).filter(held).max().unwrap() < 30_000, "{tenants} {reply:?}");
    }
}

#[test]
fn a_destination_that_is_down_is_held_back_for_every_tenant_and_level() {
    let mut to = destination(1);
    (0..5).for_each(|_| assert!(ask(&mut to, 0, by(1, Level::Sheddable), Reply::Unreachable).is_ok()));
    assert_eq!(ask(&mut to, 1, by(2, Level::CriticalPlus), Reply::Answered), Err(Reason::Breaker));
}

#[test]
fn a_blip_in_busy_traffic_opens_no_tenants_breaker() {
    let mut to = destination(1);
    for millis in 0..5000 {
        let reply = if millis % 1000 >= 990 { BUSY } else { Reply::Answered };
        assert!(ask(&mut to, millis, by(1, Level::Critical), reply).is_ok());
    }
}

#[test]
fn a_leeway_covers_no_call_that_could_be_held_back() {
    let goes = |to: &mut Destination, millis, call: Call| {
        to.leeway(at(millis)).begin(at(millis), &call, 0).is_some()
    };
    let mut to = destination(1);
    assert!(goes(&mut to, 0, by(1, Level::Critical)));
    assert!(!goes(&mut to, 0, Call { deadline: Some(at(0)), ..Call::default() }));
    assert!(!goes(&mut to, 0, Call { attempts: 1, ..Call::default() }));
    ask(&mut to, 0, by(1, Level::Critical), BUSY).unwrap();
    assert!(!goes(&mut to, 0, by(1, Level::Critical)) && goes(&mut to, 0, by(2, Level::Critical)));
    ask(&mut to, 0, Call::default(), OVERLOAD).unwrap();
    assert!(!goes(&mut to, 0, by(2, Level::Critical)));
    ask(&mut to, 60_000, by(1, Level::Critical), Reply::Answered).unwrap();
    assert!(goes(&mut to, 60_000, by(1, Level::Critical)));
    while ask(&mut to, 60_000, by(3, Level::Critical), Reply::Unreachable).is_ok() {}
    assert!(!goes(&mut to, 60_000, by(2, Level::Critical)));
}

#[test]
fn a_single_refusal_holds_nothing_back() {
    for mut to in (0..20).map(destination) {
        ask(&mut to, 0, call(Level::Critical), OVERLOAD).unwrap();
        assert!((0..100).all(|millis| to.begin(at(millis), &call(Level::Critical)).is_ok()));
    }
}
