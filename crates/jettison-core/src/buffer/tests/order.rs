//! Which item each policy gives up.

use std::time::Duration;

use DropReason::{Expired, Overload, Sampled, Superseded};

use super::*;

fn at(level: Level) -> Label {
    Label { level: level.into(), ..plain() }
}

#[test]
fn the_plain_policies_do_what_their_names_say() {
    for (when_full, third, kept) in [
        (WhenFull::Block, Err(Rejection::Full), [1, 2]),
        (WhenFull::Fail, Err(Rejection::Full), [1, 2]),
        (WhenFull::DropNewest, Ok(()), [1, 2]),
        (WhenFull::DropOldest, Ok(()), [2, 3]),
    ] {
        let mut bench = Bench::new(Bound::Items(2), when_full);
        bench.send(1, at(Level::Sheddable));
        bench.send(2, at(Level::CriticalPlus));
        assert_eq!(bench.offer(3, plain()), third);
        assert_eq!(bench.buffer.should_wait(Rejection::Full), when_full == WhenFull::Block);
        assert_eq!(bench.drain(), kept);
    }
}

#[test]
fn shedding_follows_the_order_of_the_gate() {
    let mut bench = Bench::new(Bound::Items(9), WhenFull::Shed);
    let top = at(Level::CriticalPlus);
    bench.send("quiet", Label { tenant: 1, ..costing(100) });
    bench.send("cheap", plain());
    bench.send("expensive", costing(50_000));
    bench.send("cheap", plain());
    bench.send("low", at(Level::Sheddable));
    bench.send("middle", at(Level::SheddablePlus));
    bench.send("old", Label { key: keyed(1).key, ..top });
    bench.send("new", Label { key: keyed(1).key, ..top });
    bench.send("late", Label { deadline: Time::from_nanos(5), ..top });
    bench.now = Time::from_nanos(5);
    (0..8).for_each(|_| bench.send("top", top));
    assert_eq!(
        bench.losses(),
        [
            ("late", Expired),
            ("old", Superseded),
            ("low", Overload),
            ("middle", Overload),
            ("expensive", Overload),
            ("cheap", Sampled),
            ("cheap", Overload),
            ("quiet", Overload),
        ]
    );
}

#[test]
fn higher_levels_are_delivered_first_and_tenants_take_turns() {
    let mut bench = Bench::new(Bound::Items(9), WhenFull::Shed);
    bench.send('l', at(Level::Sheddable));
    "aaabb".chars().for_each(|name| bench.send(name, Label { tenant: name.into(), ..plain() }));
    bench.send('t', at(Level::CriticalPlus));
    assert_eq!(String::from_iter(bench.drain()), "tababal");
}

#[test]
fn one_noisy_tenant_bears_all_the_loss() {
    for (bound, stall) in [(16, 0), (1_000, 0), (1_000, 500)] {
        let mut bench = Bench::new(Bound::Items(bound), WhenFull::Shed);
        for tick in 0..5_000 {
            (0..10).for_each(|_| bench.send(9, Label { tenant: 9, ..plain() }));
            if tick % 2 == 0 {
                bench.send(tick % 3, Label { tenant: tick % 3, ..plain() });
            }
            if tick >= stall {
                bench.pop().unwrap();
            }
        }
        assert!(bench.dropped.len() > 40_000);
        assert!(bench.losses().iter().all(|&(tenant, _)| tenant == 9), "bound {bound}, stall {stall}");
    }
}

#[test]
fn tenants_share_the_consumers_time_and_not_its_items() {
    let mut bench = Bench::new(Bound::Items(100), WhenFull::Shed);
    let mut served = [0_u32; 2];
    for _ in 0..11_000 {
        bench.send(0, Label { tenant: 0, ..costing(1_000) });
        bench.send(1, Label { tenant: 1, ..costing(10_000) });
        served[bench.pop().unwrap().value] += 1;
    }
    assert!(served[1].abs_diff(1_000) < 10, "{served:?}");
}

#[test]
fn superseding_waits_for_a_full_buffer_unless_it_is_always_on() {
    for (keep_latest, delivered) in [(false, &[1, 2, 3][..]), (true, &[3, 2])] {
        let mut bench =
            Bench::with(&Settings { keep_latest, ..Settings::new(Bound::Items(3), WhenFull::Shed) }, 1);
        [(1, 7), (2, 8), (3, 7)].into_iter().for_each(|(value, key)| bench.send(value, keyed(key)));
        assert_eq!(bench.drain(), delivered);
    }
}

#[test]
fn a_key_is_its_tenants_own_and_needs_no_room_to_be_updated() {
    let mut bench =
        Bench::with(&Settings { keep_latest: true, ..Settings::new(Bound::Items(2), WhenFull::Fail) }, 1);
    bench.send(1, keyed(7));
    bench.send(2, Label { tenant: 1, ..keyed(7) });
    bench.send(3, keyed(7));
    assert_eq!(bench.offer(4, keyed(8)), Err(Rejection::Full));
    assert_eq!(bench.drain(), [3, 2]);
}

#[test]
fn a_key_that_changes_often_still_reaches_the_front() {
    let mut bench = Bench::new(Bound::Items(50), WhenFull::Shed);
    let mut hot = 0;
    for tick in 0..1_000 {
        bench.send(true, keyed(1));
        bench.send(false, keyed(2 + tick % 49));
        hot += u32::from(bench.pop().unwrap().value);
    }
    assert!(hot >= 19, "delivered {hot} times");
}

#[test]
fn an_old_value_does_not_follow_the_one_that_superseded_it() {
    let mut bench = Bench::new(Bound::Items(9), WhenFull::Shed);
    bench.send("old", keyed(1));
    bench.send("new", Label { level: Level::CriticalPlus.into(), ..keyed(1) });
    assert_eq!(bench.drain(), ["new"]);
    assert_eq!(bench.losses(), [("old", Superseded)]);
}

#[test]
fn an_overtaken_value_stays_superseded_when_a_third_arrives() {
    let mut bench = Bench::new(Bound::Items(9), WhenFull::Shed);
    bench.send("first", keyed(1));
    bench.send("second", Label { level: Level::CriticalPlus.into(), ..keyed(1) });
    assert_eq!(bench.pop().unwrap().value, "second");
    bench.send("third", keyed(1));
    assert_eq!(bench.drain(), ["third"]);
    assert_eq!(bench.losses(), [("first", Superseded)]);
}

#[test]
fn a_crowd_of_tenants_takes_turns_while_some_leave() {
    let mut bench = Bench::new(Bound::Items(10_000), WhenFull::Shed);
    let rounds = || (0..5).flat_map(|round| (0..300).filter(move |tenant| tenant % 5 >= round));
    rounds().for_each(|tenant| bench.send(tenant, Label { tenant, ..plain() }));
    assert_eq!(bench.drain(), rounds().collect::<Vec<_>>());
}

#[test]
fn a_large_item_displaces_as_many_as_it_must_and_an_oversized_one_none() {
    let mut bench = Bench::new(Bound::Bytes(10), WhenFull::DropOldest);
    (1..=5).for_each(|value| bench.send(value, Label { size: 2, ..plain() }));
    assert_eq!(bench.offer(6, Label { size: 11, ..plain() }), Err(Rejection::TooLarge));
    bench.send(7, Label { size: 5, ..plain() });
    assert_eq!(bench.drain(), [4, 5, 7]);
}

#[test]
fn a_bound_that_makes_no_sense_is_refused_with_its_cause() {
    let seconds = |burst, arrival_rate, service_rate| Bound::Seconds {
        burst: Duration::from_secs(burst),
        arrival_rate,
        service_rate,
    };
    assert_eq!(seconds(5, 2_000.0, 800.0).capacity(), Ok(6_000));
    for (bound, cause) in [
        (Bound::Items(0), "zero"),
        (Bound::Bytes(0), "zero"),
        (seconds(0, 2.0, 1.0), "zero"),
        (seconds(5, 800.0, 800.0), "must exceed service_rate"),
        (seconds(5, f64::NAN, 1.0), "arrival_rate must be a finite"),
        (seconds(5, 1.0, -1.0), "service_rate must be a finite"),
        (seconds(5, 1e300, 1.0), "no buffer can hold"),
    ] {
        assert!(bound.capacity().unwrap_err().to_string().contains(cause), "{bound:?}");
    }
}
