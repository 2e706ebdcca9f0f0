use std::collections::HashMap;

use super::*;

fn entry(work: Work) -> Entry<u64> {
    Entry { work, standing: Standing::default(), due: Time::ZERO, expires: Time::NEVER, item: 0 }
}

#[test]
fn a_new_tenant_on_every_request_neither_grows_the_table_nor_clears_a_heavy_account() {
    let mut queue = Queue::<()>::new(1);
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

/// Compares the queue with a list that is sorted afresh at every step.
#[test]
fn the_order_is_that_of_a_sorted_list() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (tenants, disorder, level) = (1 + seed % 12, 1 + seed % 5 * 10, Level::default());
        let mut queue = Queue::new(seed);
        let mut used = HashMap::<u64, u64>::new();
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
            let mut waiting = [0; 12];
            list.iter().for_each(|&(_, tenant, ..)| waiting[tenant as usize] += 1);
            list.sort_by_key(|&(_, tenant, standing, due, _, item)| {
                (
                    used.get(&tenant).copied().unwrap_or(0),
                    waiting[tenant as usize],
                    tenant,
                    standing,
                    due,
                    item,
                )
            });
            assert_eq!(queue.len(), list.len());
            assert_eq!(queue.best_of(level), list.first().map(|row| row.0));
            assert_eq!(queue.worst_of(level), list.last().map(|row| row.0));
            let soonest = list.iter().min_by_key(|row| (row.4, row.5));
            assert_eq!(queue.next_expiry(), soonest.map(|row| (row.4, row.0)));
        }
    }
}
