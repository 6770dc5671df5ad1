use crate::*;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weft::operators::{Fold, Sum};
use weft::{Any, AsyncCommunicator, Error};

pub fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs `body` in two ranks: the first on one thread, and the second on two workers.
#[track_caller]
fn in_tokio(body: impl AsyncFn(AsyncCommunicator) -> Outcome) {
    in_both_modes(2, |weft| {
        let runtime = match weft.world().rank() {
            0 => one_thread(),
            _ => Builder::new_multi_thread().worker_threads(2).enable_all().build()?,
        };
        runtime.block_on(body(weft.world().to_async()))?;
        Ok(weft.world().barrier()?)
    });
}

async fn poll_once<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await
}

#[test]
fn every_length_crosses_both_ways_at_once() {
    in_tokio(async |world| {
        let (other, mut room) = (1 - world.rank(), Vec::<u8>::new());
        for len in LENGTHS.into_iter().chain([5]) {
            let send = world.send(other, 0, pattern(len, world.rank()));
            let (sent, received) = tokio::join!(send, world.receive_into(other, 0, room));
            (room, _) = received?;
            assert!(sent? == pattern(len, world.rank()) && room == pattern(len, other));
        }
        Ok(())
    });
}

#[test]
fn errors_hand_the_buffer_back() {
    in_tokio(async |world| {
        let other = 1 - world.rank();
        let failed = world.send(2, 0, vec![1u8, 2, 3]).await.unwrap_err();
        assert_eq!(failed.error, Error::NoSuchRank { rank: 2, size: 2 });
        world.send(other, 0, failed.buffer).await?;
        let failed = world.receive_into(other, 0, Vec::<u16>::with_capacity(99)).await.unwrap_err();
        std::assert_matches!(failed.error, Error::WrongType { bytes: 3, .. });
        assert_eq!(failed.buffer.capacity(), 99);
        Ok(())
    });
}

pub async fn tasks_sleep(world: AsyncCommunicator) -> Outcome {
    for sleeper in [0, 1, 0, 1] {
        if world.rank() == sleeper {
            let nudge = async {
                sleep(PAUSE).await;
                world.send_value(1 - sleeper, 1, "now").await
            };
            let ((answer, _), ()) = tokio::try_join!(world.receive_value::<u8>(Any, 2), nudge)?;
            assert_eq!(answer, 42);
        } else {
            assert_eq!(world.probe(sleeper, Any).await?.tag, 1);
            world.receive_value::<String>(sleeper, 1).await?;
            world.send_value(sleeper, 2, &42u8).await?;
        }
    }
    Ok(())
}

#[test]
fn a_sleeping_task_is_woken_while_other_tasks_run() {
    in_tokio(tasks_sleep);
}

pub async fn receives_are_dropped(world: AsyncCommunicator) -> Outcome {
    for len in LENGTHS {
        if world.rank() == 1 {
            world.blocking().barrier()?;
            tokio::try_join!(world.send(0, 1, pattern(len, 1)), world.send(0, 2, vec![2u8]))?;
            continue;
        }
        // The first is offered the message while it waits, and is never polled again.
        let mut offered = Box::pin(tokio::task::unconstrained(world.receive::<u8>(1, Any)));
        assert!(poll_once(offered.as_mut()).await.is_pending());
        world.blocking().barrier()?;
        world.probe(1, 2).await?;
        drop(offered);
        // These begin to fetch a long one, or to wait for what an earlier one is fetching.
        let mut first = None;
        for _ in 0..3 {
            if let Poll::Ready(received) = poll_once(pin!(world.receive::<u8>(Any, Any))).await {
                first = Some(received?);
                break;
            }
        }
        let (data, status) = first.map_or_else(|| world.blocking().receive_vec(Any, Any), Ok)?;
        assert!(status.tag == 1 && data == pattern(len, 1), "{len}");
        assert_eq!(world.receive::<u8>(Any, Any).await?.0, [2]);
    }
    Ok(())
}

#[test]
fn a_receive_dropped_at_any_stage_gives_its_message_back_in_order() {
    in_tokio(receives_are_dropped);
}

#[test]
fn receives_that_keep_losing_a_select_lose_no_message() {
    in_tokio(async |world| {
        let messages =
            LENGTHS.repeat(4).into_iter().enumerate().map(|(seed, len)| pattern(len, seed));
        for (turns, message) in messages.enumerate() {
            if world.rank() == 0 {
                world.send(1, 0, message).await?;
                continue;
            }
            let received = loop {
                let rival = async {
                    for _ in 0..=turns % 5 {
                        tokio::task::yield_now().await;
                    }
                };
                tokio::select! {
                    received = world.receive::<u8>(0, 0) => break received?.0,
                    () = rival => {}
                }
            };
            assert!(received == message, "message {turns}");
        }
        Ok(())
    });
}

#[test]
fn dropped_and_forgotten_sends_are_delivered() {
    in_tokio(async |world| {
        let other = 1 - world.rank();
        let [mut dropped, mut forgotten] =
            [1, 2].map(|tag| Box::pin(world.send(other, tag, pattern(1_100_000, 0))));
        assert!(poll_once(dropped.as_mut()).await.is_pending());
        let _ = poll_once(forgotten.as_mut()).await;
        drop(dropped);
        std::mem::forget(forgotten);
        for tag in [2, 1] {
            assert!(world.receive::<u8>(other, tag).await?.0 == pattern(1_100_000, 0));
        }
        Ok(())
    });
}

#[test]
fn each_of_many_tasks_gets_its_own_message() {
    const TASKS: u32 = 2000;
    in_tokio(async |world| {
        let (other, mut tasks) = (1 - world.rank(), JoinSet::new());
        for tag in 0..TASKS {
            let world = world.clone();
            tasks.spawn(async move {
                assert_eq!(world.receive::<u32>(other, tag).await.unwrap().0, [tag])
            });
        }
        world.barrier().await?;
        for tag in (0..TASKS).rev() {
            world.send(other, tag, vec![tag]).await?;
        }
        assert_eq!(tasks.join_all().await.len(), TASKS as usize);
        Ok(())
    });
}

#[test]
fn a_stream_survives_time_outs_and_wrong_types() {
    in_tokio(async |world| {
        let other = 1 - world.rank();
        let mut stream = world.incoming::<u16>(other, Any);
        assert!(timeout(PAUSE, stream.next()).await.is_err());
        world.barrier().await?;
        for len in [2, 3, 4, 6] {
            world.send(other, 0, vec![0u8; len]).await?;
        }
        for expected in [Some(1), None, Some(2)] {
            assert_eq!(stream.next().await.unwrap().ok().map(|(data, _)| data.len()), expected);
        }
        drop(stream);
        assert_eq!(world.receive::<u16>(other, 0).await?.1.len, 3);
        Ok(())
    });
}

pub async fn collectives(world: AsyncCommunicator) -> Outcome {
    let rank = world.rank();
    let mut dropped = Box::pin(world.all_reduce(vec![1u64; 50_000], Sum));
    if poll_once(dropped.as_mut()).await.is_pending() && rank == 0 {
        assert!(dropped.as_mut().await? == [2; 50_000]);
    }
    drop(dropped);
    assert!(world.broadcast(1, pattern(150_000, rank)).await? == pattern(150_000, 1));
    assert_eq!(world.all_gather(&[rank, 7]).await?, [0, 7, 1, 7]);
    assert_eq!(world.all_reduce(vec![rank + 1], Fold(|left, _| left)).await?, [1]);
    Ok(())
}

#[test]
fn collectives_are_awaited_and_go_on_when_dropped() {
    in_tokio(collectives);
}

#[test]
fn a_suspended_runtime_holds_up_neither_threads_nor_other_runtimes() {
    in_both_modes(2, |weft| {
        let world = weft.world().to_async();
        if world.rank() == 1 {
            for tag in 0..3 {
                std::thread::sleep(2 * PAUSE);
                world.blocking().send(0, tag, &[tag])?;
            }
            return Ok(());
        }
        let (suspended, waiter) = (one_thread(), world.clone());
        let last = suspended.spawn(async move { waiter.receive::<u32>(1, 2).await });
        suspended.block_on(async { sleep(PAUSE).await });
        assert_eq!(world.blocking().receive_one::<u32>(1, 0)?.0, 0);
        assert_eq!(one_thread().block_on(world.receive::<u32>(1, 1))?.0, [1]);
        assert_eq!(suspended.block_on(last)??.0, [2]);
        Ok(())
    });
}

#[test]
fn a_peer_that_dies_ends_the_wait() {
    for job in jobs(2) {
        job.keep_going().run(|weft| {
            let world = weft.world().to_async();
            world.blocking().barrier()?;
            if world.rank() == 1 {
                std::thread::sleep(PAUSE);
                die();
            }
            one_thread().block_on(async {
                let mut stream = world.incoming::<u8>(1, 0);
                let (received, sent) =
                    tokio::join!(stream.next(), world.send(1, 0, pattern(1_100_000, 0)));
                std::assert_matches!(received, Some(Err(Error::PeerLost { rank: 1, .. })));
                assert!(
                    stream.next().await.is_none() && sent.unwrap_err().buffer.len() == 1_100_000
                );
            });
            Ok(())
        });
    }
}
