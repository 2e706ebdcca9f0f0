//! What an item takes with it.

use std::time::Duration;

use jettison::buffer::{self, Bound, DropReason, InvalidBound, Item, Rejection, WhenFull};
use jettison::policy::LimitPolicy;
use jettison::{Context, Gate, Id, Level, Outcome, Policy};
use tokio::time::sleep;

use crate::support::{items, settle, watched};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn an_item_keeps_its_requests_level_and_tenant_but_not_its_deadline() {
    let (sender, receiver) = items(4, WhenFull::Shed).build().unwrap();
    let request = Context::new(Level::SheddablePlus).with_tenant("acme");
    let hurried = request.clone().with_deadline(Some(jettison::now() + SECOND));
    hurried.scope(async { sender.send(1).await.unwrap() }).await;
    sleep(60 * SECOND).await;
    assert_eq!(receiver.recv().await.unwrap().context(), request);
}

#[test]
fn a_tenant_is_a_name_or_a_number_and_any_text_is_safe_in_a_header() {
    let header = |item: Item<()>| item.tenant().map(|tenant| tenant.to_header_value());
    assert_eq!(header(Item::new(())), None);
    for number in [0, 7, u64::MAX] {
        assert_eq!(header(Item::new(()).with_tenant(number)).unwrap(), number.to_string());
    }
    assert_eq!(header(Item::new(()).with_tenant("a\r\nb: c")).unwrap(), "a%0D%0Ab: c");
    assert_eq!(Item::new(()).with_tenant(7).work().tenant, Id::from("7").key());
}

#[test]
fn a_number_and_its_name_are_one_tenant() {
    let (sender, receiver) = items(9, WhenFull::Block).keep_latest().build().unwrap();
    sender.try_send(Item::new(1).with_key("price").with_tenant(7)).unwrap();
    for (value, name) in [(2, "7"), (3, "07"), (4, "+7")] {
        sender.try_send(Item::new(value).with_key("price").with_tenant(name)).unwrap();
    }
    assert_eq!(
        std::iter::from_fn(|| receiver.try_recv()).map(Item::into_value).collect::<Vec<_>>(),
        [2, 3, 4]
    );
}

#[tokio::test(start_paused = true)]
async fn an_item_that_was_given_a_deadline_is_not_delivered_after_it() {
    for when_full in [WhenFull::Block, WhenFull::Shed] {
        let (sender, receiver, losses) = watched(items(4, when_full));
        for (value, life) in [(1, SECOND), (2, 3 * SECOND)] {
            sender.send(Item::new(value).with_deadline(jettison::now() + life)).await.unwrap();
        }
        sleep(2 * SECOND).await;
        assert_eq!(*receiver.recv().await.unwrap(), 2);
        assert_eq!(losses.all(), [(1, DropReason::Expired)]);
    }
}

#[tokio::test]
async fn a_bound_in_bytes_needs_a_measure_and_hands_back_what_could_never_fit() {
    let bytes = || buffer::builder::<&str>(Bound::Bytes(8), WhenFull::Block);
    assert_eq!(bytes().build().unwrap_err(), InvalidBound::NoSize);
    let (sender, _receiver) = bytes().size_by(|text| text.len()).build().unwrap();
    assert_eq!(sender.send("nine long").await.unwrap_err().reason, Rejection::TooLarge);
    sender.send("seven..").await.unwrap();
    sender.send("").await.unwrap();
    assert_eq!(sender.try_send("").unwrap_err().reason, Rejection::Full);
}

#[test]
fn weights_stay_right_through_two_stages_that_sample() {
    let [(first, from_first), (second, last)] =
        [100, 10].map(|bound| items(bound, WhenFull::Sample).build().unwrap());
    (0..1_000).for_each(|value| first.try_send(value).unwrap());
    std::iter::from_fn(|| from_first.try_recv())
        .for_each(|item| second.try_send(item.map(|value| value + 1)).unwrap());
    assert_eq!(std::iter::from_fn(|| last.try_recv()).map(|item| item.weight()).sum::<f64>(), 1_000.0);
}

#[test]
fn drops_are_reported_by_level_and_reason() {
    let (sender, _receiver) = items(2, WhenFull::Shed).keep_latest().build().unwrap();
    sender.try_send(Item::new(1).with_level(Level::Sheddable)).unwrap();
    ["a", "a", "b"].into_iter().for_each(|key| sender.try_send(Item::new(2).with_key(key)).unwrap());
    let report = serde_json::to_value(sender.snapshot()).unwrap();
    assert_eq!(report["levels"]["sheddable"]["dropped"]["overload"], 1);
    assert_eq!(report["levels"]["critical"]["dropped"]["superseded"], 1);
    assert_eq!(report["seconds_until_full"], 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_gate_guards_a_consumers_handler_by_each_items_level() {
    let gate = Gate::from_policy(&Policy { limit: LimitPolicy::fixed(1), ..Policy::default() });
    let (sender, receiver) = items(4, WhenFull::Block).build().unwrap();
    let (done, order) = items(4, WhenFull::Block).build().unwrap();
    for (value, level) in [(1, Level::Critical), (2, Level::SheddablePlus), (3, Level::CriticalPlus)] {
        sender.send(Item::new(value).with_level(level)).await.unwrap();
        let (receiver, gate, done) = (receiver.clone(), gate.clone(), done.clone());
        tokio::spawn(async move {
            let item = receiver.recv().await.unwrap();
            let slot = gate.admit(item.work()).await.unwrap();
            sleep(SECOND / 10).await;
            done.send(item).await.unwrap();
            slot.finish(Outcome::Served);
        });
        settle().await;
    }
    for value in [1, 3, 2] {
        assert_eq!(*order.recv().await.unwrap(), value);
    }
}
