use std::collections::HashMap;

use super::*;
use crate::Work;

fn entry(work: Work) -> Entry<u64> {
    Entry { work, standing: Standing::default(), due: Time::ZERO, expires: Time::NEVER, item: 0 }
}

#[test]
fn a_new_tenant_on_every_request_neither_grows_the_table_nor_clears_a_heavy_account() {
    let mut queue = Queue::<Entry<()>>::new(1);
    let heavy = Work::default();
    (0..100).for_each(|_| queue.charge(&heavy, 1_000, 10_000));
    (1..200_000).for_each(|tenant| queue.charge(&Work { tenant, ..heavy }, 10, 10_000));
    assert!(queue.levels[heavy.level].footprint().0 <= 16_384);
    assert!(!queue.is_light(&heavy));
    assert!(queue.is_light(&Work { tenant: u64::MAX, ..heavy }));
}

#[test]
fn tenants_that_flood_in_turn_do_not_each_keep_the_memory_of_a_full_queue() {
    let mut queue = Queue::new(1);
    for tenant in 0..200 {
        let tickets: Vec<_> =
            (0..1_000).map(|_| queue.push(entry(Work { tenant, ..Work::default() }))).collect();
        tickets[1..].iter().for_each(|&ticket| assert!(queue.remove(ticket).is_some()));
    }
    assert!(queue.levels[Level::default()].footprint().1 < 16_000);
}

#[test]
fn cancellations_behind_one_that_stays_leave_no_growing_gap() {
    let mut queue = Queue::new(1);
    let mut tickets: Vec<_> = (0..10).map(|_| queue.push(entry(Work::default()))).collect();
    for _ in 0..10_000 {
        tickets.push(queue.push(entry(Work::default())));
        assert!(queue.remove(tickets.remove(3)).is_some());
    }
    assert!(queue.levels[Level::default()].footprint().1 <= 64);
    assert!(tickets.iter().all(|&ticket| queue.get(ticket).is_some()));
}

#[test]
fn a_long_queue_expires_in_order_whatever_left_it_before() {
    let (mut queue, mut random) = (Queue::new(1), fastrand::Rng::with_seed(1));
    let mut tickets = Vec::new();
    for step in 0..30_000 {
        let expires = if step < 5_000 { Time::NEVER } else { Time::from_nanos(random.u64(..10_000)) };
        tickets.push(queue.push(Entry { expires, ..entry(Work::default()) }));
        if step % 3 == 0 {
            queue.remove(tickets.swap_remove(random.usize(..tickets.len())));
        }
    }
    let (now, waiting) = (Time::from_nanos(9_000), tickets.iter().map(|&ticket| queue.get(ticket).unwrap()));
    let mut expected: Vec<_> = waiting.map(|entry| entry.expires).filter(|&expires| expires <= now).collect();
    expected.sort();
    let expired = std::iter::from_fn(|| queue.expired(now).and_then(|ticket| queue.remove(ticket)));
    assert_eq!(expired.map(|entry| entry.expires).collect::<Vec<_>>(), expected);
}

/// Compares the queue with a list that is sorted afresh at every step.
#[test]
fn the_order_is_that_of_a_sorted_list() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (tenants, disorder, level) = (1 + seed * seed % 90, 1 + seed % 5 * 10, Level::default());
        let mut queue = Queue::new(seed);
        let mut used = HashMap::<u64, u64>::new();
        // Ties go to the older account.
        (0..tenants).for_each(|tenant| queue.charge(&Work { tenant, ..Work::default() }, 0, u64::MAX));
        let mut list: Vec<(Ticket, u64, Standing, Time, Time, u64)> = Vec::new();
        for step in 0..1_000 {
            let work = Work { tenant: random.u64(..tenants), ..Work::default() };
            let [due, expires] = [(); 2].map(|()| Time::from_nanos(step + random.u64(..disorder)));
            let chosen = random.usize(..list.len().max(1));
            match random.u8(..10) {
                0..4 => {
                    let standing = Standing { retry: random.u8(..4) == 0, ..Standing::default() };
                    let ticket = queue.push(Entry { work, standing, due, expires, item: step });
                    list.push((ticket, work.tenant, standing, due, expires, step));
                }
                4..8 if list.len() > step as usize % 100 => {
                    let (ticket, .., item) = list.remove(chosen);
                    assert_eq!(queue.remove(ticket).unwrap().item, item);
                    assert!(queue.remove(ticket).is_none());
                }
                8 if !list.is_empty() => {
                    queue.postpone(list[chosen].0, expires);
                    list[chosen].4 = expires;
                }
                _ => {
                    let cost = random.u64(..3);
                    queue.charge(&work, cost, u64::MAX);
                    *used.entry(work.tenant).or_default() += cost;
                }
            }
            let mut waiting = [0; 90];
            list.iter().for_each(|&(_, tenant, ..)| waiting[tenant as usize] += 1);
            let load = |tenant: u64| (used.get(&tenant).copied().unwrap_or(0), waiting[tenant as usize]);
            let best = list.iter().min_by_key(|row| (load(row.1).0, row.1, row.2, row.3, row.5));
            let worst = list.iter().max_by_key(|row| (load(row.1), !row.1, row.2, row.3, row.5));
            assert_eq!(queue.len(), list.len());
            assert_eq!(queue.best_of(level), best.map(|row| row.0));
            // After a pause, the order of shedding is made afresh.
            if step % 500 < 100 {
                assert_eq!(queue.worst_of(level), worst.map(|row| row.0));
            }
            let (soonest, now) =
                (list.iter().map(|row| row.4).min(), Time::from_nanos(step.saturating_sub(90)));
            assert!(queue.next_expiry() <= soonest && queue.next_expiry().is_some() == soonest.is_some());
            let expired = queue.expired(now).map(|ticket| queue.get(ticket).unwrap().expires);
            assert_eq!(expired, soonest.filter(|&soonest| soonest <= now));
        }
    }
}
