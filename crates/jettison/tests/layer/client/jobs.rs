use jettison::Job;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_job_repeats_refused_calls_until_its_deadline_but_never_a_change() {
    let (client, seen) = remote(&ClientLayer::new(), 503, OVERLOAD);
    let job = Job::new(1, 60 * SECOND, Level::Critical);
    assert_eq!(job.call(|| post(&client)).await.unwrap_err().reason, Reason::Deadline);
    let mut levels = field(&seen, "criticality");
    assert!(levels.len() <= 62, "it was told to wait a second each time");
    levels.dedup();
    assert_eq!(levels, ["sheddable_plus", "critical"]);

    let (client, seen) = remote(&ClientLayer::new(), 503, &[]);
    let job = Job::new(1, 60 * SECOND, Level::Critical);
    assert_eq!(job.call(|| post(&client)).await.unwrap().status(), 503);
    assert_eq!(seen.lock().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_not_taken_for_work_done() {
    let (client, _, slot) = isolation::crowded("fallback = {}").await;
    let job = Job::new(1, 60 * SECOND, Level::Critical);
    let upload = || client.clone().oneshot(Request::post("/batch").body("row".into()).unwrap());
    let (answer, ()) = tokio::join!(job.call(upload), async {
        sleep(5 * SECOND).await;
        drop(slot);
    });
    assert_eq!(answer.unwrap().unwrap().into_body().collect().await.unwrap().to_bytes(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_bad_row_is_handed_back_and_the_job_goes_on() {
    let (client, seen) = remote(&ClientLayer::new(), 503, &[]);
    let (job, start) = (Job::new(100, 3600 * SECOND, Level::Critical), Instant::now());
    for row in 0..100 {
        let (url, status) = if row == 50 { ("http://a/bad", 503) } else { ("http://a/ok", 200) };
        assert_eq!(job.call(|| get(&client, url)).await.unwrap().status(), status);
    }
    assert_eq!((seen.lock().unwrap().len(), job.level()), (103, Level::SheddablePlus));
    assert!(start.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_job_tells_overload_from_failure_through_a_hop_that_answers_both_with_500() {
    for (fields, waits_it_out) in [(OVERLOAD, true), (&[], false)] {
        let (last, _) = remote(&ClientLayer::new(), 503, fields);
        let middle = ServerLayer::new().layer(service_fn(move |_| {
            let last = last.clone();
            async move {
                get(&last, "http://a/").await;
                Response::builder().status(500).body(Body::default())
            }
        }));
        let client = ClientLayer::new().layer(middle);
        let job = Job::new(1, 600 * SECOND, Level::Critical);
        let answer = job.call(|| client.clone().oneshot(Request::new(Body::default()))).await;
        assert_eq!(answer.is_err(), waits_it_out);
    }
}
