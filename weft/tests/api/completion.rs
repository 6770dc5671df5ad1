use crate::one_sided::regions;
use crate::*;
use weft::{Error, Message, Operation};

pub fn every_operation_is_queued(weft: &Weft) -> Outcome {
    let (endpoint, (_region, key)) = (weft.endpoint(), regions(weft, 20_016)?);
    endpoint.register(1, |_: Message| {})?;
    let (queue, data) = (endpoint.queue(), pattern(20_000, 0));
    let word = |value: u64| value.to_ne_bytes().to_vec();
    let cases = [
        (Operation::put_signal(&key, 16, data.clone(), 0, 5).confirmed(), data.clone()),
        (Operation::send(key.rank(), 1, b"long", data.clone()), data.clone()),
        (Operation::send(key.rank(), 1, b"short", vec![1]).confirmed(), vec![1]),
        (Operation::flush(key.rank()), vec![]),
        (Operation::get(&key, 16, vec![0; 20_000]), data.clone()),
        (Operation::fetch_add(&key, 0, 2), word(5)),
        (Operation::compare_and_swap(&key, 0, 7, 0), word(7)),
    ];
    for batch in cases.chunks(4) {
        (0..).zip(batch).for_each(|(token, (operation, _))| queue.start(operation.clone(), token));
        let mut completions = queue.wait(batch.len(), None)?;
        completions.sort_by_key(|completion| completion.token);
        for (completion, (_, expected)) in completions.into_iter().zip(batch) {
            assert!(completion.result.is_ok() && completion.data == *expected);
        }
    }
    assert!(queue.poll().is_none() && matches!(queue.wait(1, PAUSE), Err(Error::TimedOut)));
    Ok(weft.world().barrier()?)
}

#[test]
fn a_queue_gives_each_operation_one_completion_with_its_buffer() {
    in_both_modes(2, every_operation_is_queued);
}

#[test]
fn a_read_drives_progress_even_when_entries_are_waiting() {
    with_parameters(2, POLLING, |weft| {
        let (endpoint, (region, key)) = (weft.endpoint(), regions(weft, 16)?);
        let (queue, counter) = (endpoint.queue(), endpoint.counter());
        let invalid = || queue.start(Operation::get(&key, 99, vec![0]), 0);
        counter.add(1);
        let reads: [&dyn Fn() -> bool; 3] =
            [&|| queue.poll().is_some(), &|| queue.wait(1, None).is_ok(), &|| {
                counter.wait(1, None).is_ok()
            }];
        for (round, read) in (1..).zip(reads) {
            endpoint.put_signal::<u8>(&key, 0, &[], 0, round)?;
            while region.read_one::<u64>(0)? < round {
                invalid();
                assert!(read());
                std::thread::yield_now();
            }
        }
        Ok(())
    });
}

#[test]
fn several_waiters_on_one_counter_miss_no_wake_up() {
    const STEPS: u64 = 6;
    in_both_modes(2, |weft| {
        let (world, endpoint) = (weft.world(), weft.endpoint());
        if world.rank() == 0 {
            for _ in 0..STEPS {
                std::thread::sleep(PAUSE / 3);
                endpoint.send(1, 1, &[], &[])?;
                (0..4).try_for_each(|_| world.receive_one::<u64>(1, 0).map(drop))?;
            }
            return Ok(());
        }
        let counter = endpoint.counter();
        let counted = counter.clone();
        endpoint.register(1, move |_: Message| counted.add(1))?;
        let follow = |limit: Option<Duration>| {
            (1..=STEPS).try_for_each(|step| world.send(0, 0, &[counter.wait(step, limit)?]))
        };
        std::thread::scope(|threads| {
            for limit in [None, None, Some(LONG), Some(Duration::MAX)] {
                threads.spawn(move || follow(limit).unwrap());
            }
        });
        Ok(())
    });
}

pub fn waiters_meet_an_error(weft: &Weft) -> Outcome {
    let (endpoint, (_, stale)) = (weft.endpoint(), regions(weft, 8)?);
    let (counter, queue) = (endpoint.counter(), endpoint.queue());
    let refused = Error::BadKey { rank: stale.rank() };
    weft.world().barrier()?;
    std::thread::scope(|threads| {
        threads.spawn(|| assert_eq!(counter.wait(9, None).unwrap_err(), refused));
        threads.spawn(|| assert_eq!(counter.wait(9, LONG).unwrap_err(), refused));
        threads.spawn(|| assert_eq!(queue.wait(9, None).unwrap()[0].result, Err(refused.clone())));
        std::thread::sleep(PAUSE);
        counter.start(Operation::fetch_add(&stale, 0, 1));
        queue.start(Operation::fetch_add(&stale, 0, 1), 0);
    });
    assert_eq!(counter.read(), Err(refused));
    Ok(())
}

#[test]
fn an_error_wakes_every_waiter() {
    in_both_modes(2, waiters_meet_an_error);
}

#[test]
fn a_peer_that_dies_fails_operations_and_gives_its_leases_up() {
    for job in jobs(2) {
        job.keep_going().mca("pml_ob1_progress_mode", "polling").run(|weft| {
            let (endpoint, (region, key)) = (weft.endpoint(), regions(weft, 20_000)?);
            endpoint.get(&key, 0, &mut [0u8; 20_000])?;
            weft.world().barrier()?;
            if endpoint.rank() == 1 {
                std::thread::sleep(PAUSE);
                die();
            }
            let counter = endpoint.counter();
            counter.start(Operation::send(1, 9, &[], pattern(1_100_000, 0)).confirmed());
            region.revoke()?;
            std::assert_matches!(counter.wait(1, None), Err(Error::PeerLost { rank: 1, .. }));
            std::assert_matches!(
                endpoint.put(&key, 0, &[0u8]),
                Err(Error::PeerLost { rank: 1, .. })
            );
            Ok(())
        });
    }
}

#[test]
fn operations_are_awaited() {
    in_both_modes(2, |weft| {
        let (endpoint, (_region, key)) = (weft.endpoint(), regions(weft, 150_000)?);
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let buffer =
                endpoint.perform(Operation::put(&key, 0, pattern(150_000, 1)).confirmed()).await?;
            let failed = endpoint.perform(Operation::get(&key, 1, buffer)).await.unwrap_err();
            std::assert_matches!(failed.error, Error::OutOfRegion { .. });
            assert!(
                endpoint.perform(Operation::get(&key, 0, vec![0; 150_000])).await? == failed.buffer
            );
            Ok(weft.world().to_async().barrier().await?)
        })
    });
}
