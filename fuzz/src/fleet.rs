//! Whatever a store has held, followers can read the leader's boards, and the fleet soon serves a tenant
//! that is within its quota.

use std::sync::LazyLock;
use std::time::Duration;

use jettison_core::fleet::{Answer, FleetState, Member};
use jettison_core::{Arrival, Gate, Outcome, Policy, Time, Work};

use crate::Target;

pub const TARGET: Target = Target { name: "fleet", words: &[], properties };

const EXCHANGE: Duration = Duration::from_millis(200);
const GARBLED_EXCHANGES: u32 = 6;
/// Two minutes, in which even the largest count that a report can hold has faded.
const EXCHANGES: u32 = 600;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = "proxies = []\nfleet.store = 'redis://unused'\ntenants = { quota = '50/5s', level_quota = { critical = '1s/s' } }";
    jettison::policy_file::parse(text).expect("the policy is valid")
});

fn properties(input: &[u8]) -> bool {
    let Some((&places, message)) = input.split_first() else { return false };
    let in_place = |bit: u8| (places >> bit & 1 == 1).then(|| message.to_vec());
    let (mut leader, mut follower) = (Member::new(&POLICY, 1), Member::new(&POLICY, 2));
    let (mut gate, mut now) = (Gate::new(&POLICY, 2), Time::from_nanos(1 << 60));
    let (mut board, mut served_in_a_row) = (None, 0);
    for exchange in 0..EXCHANGES {
        now = now + EXCHANGE;
        // Tenant 0, whose key is the likeliest in a message, at half its quota.
        served_in_a_row += 1;
        match gate.arrive(now, &Work::default(), || ()) {
            Arrival::Admitted(permit) => gate.finish(now, permit, Outcome::Unmeasured),
            _ => served_in_a_row = 0,
        }
        let garbage = |bit| in_place(bit).filter(|_| exchange < GARBLED_EXCHANGES);
        let report = follower.report(now, &gate.take_tally().expect("the policy has a fleet"));
        let answer = Answer {
            board: garbage(0).or(board.take()),
            reports: Some(garbage(1).into_iter().chain([report]).collect()),
            saved: garbage(2).map(|saved| (saved, Duration::ZERO)),
        };
        board = leader.hear(now, &answer).map(|post| post.board);
        follower.hear(now, &Answer { board: garbage(3).or(board.clone()), ..Answer::default() });
        let state = gate.follow(now, &mut follower);
        if exchange >= GARBLED_EXCHANGES && board.is_some() {
            assert_eq!(state, Some(FleetState::Sharing));
            let fleet = gate.snapshot(now).fleet.expect("the policy has a fleet");
            if served_in_a_row >= 10 && (fleet.instances, fleet.tenants_over_quota) == (1, 0) {
                return message.len() >= 8;
            }
        }
    }
    panic!("the fleet never recovered: {:?}", gate.snapshot(now).fleet);
}
