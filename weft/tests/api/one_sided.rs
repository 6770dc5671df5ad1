use crate::*;
use std::sync::atomic::Ordering::Acquire;
use weft::{Error, Operation, Region, RegionKey};

/// A region on every rank, and the key of the next rank's.
pub fn regions(weft: &Weft, size: usize) -> weft::Result<(Region, RegionKey)> {
    let (world, region) = (weft.world(), weft.endpoint().region(size)?);
    let keys = world.all_gather(&[region.key()])?;
    Ok((region, keys[(world.rank() + 1) % world.size()]))
}

fn contents(region: &Region) -> Vec<u8> {
    let mut bytes = vec![0; region.key().size()];
    region.read(0, &mut bytes).unwrap();
    bytes
}

fn every_length_is_put_and_got(weft: &Weft) -> Outcome {
    let (world, endpoint) = (weft.world(), weft.endpoint());
    for len in LENGTHS {
        let (region, next) = regions(weft, len + 10)?;
        let framed = |seed| [vec![0; 3], pattern(len, seed), vec![0; 7]].concat();
        endpoint.put(&next, 3, &pattern(len, next.rank() + 1))?;
        endpoint.flush_all()?;
        let mut got = vec![9u8; len + 8];
        endpoint.get(&next, 1, &mut got)?;
        assert!(got == framed(next.rank() + 1)[1..len + 9], "{len}");
        world.barrier()?;
        assert!(contents(&region) == framed(world.rank() + 1), "{len}");
    }
    Ok(())
}

#[test]
fn puts_and_gets_of_every_length_touch_only_their_range() {
    in_both_modes(2, every_length_is_put_and_got);
    let by_messages =
        [("btl_sm_flags", "send"), ("btl_tcp_flags", "send"), ("btl_openib_flags", "send")];
    with_parameters(2, &by_messages, every_length_is_put_and_got);
    Job::new(1).run(every_length_is_put_and_got);
}

pub fn signals_follow_their_data(weft: &Weft) -> Outcome {
    let (endpoint, (region, other)) = (weft.endpoint(), regions(weft, 1_100_008)?);
    for (round, len) in (1..).zip(LENGTHS) {
        let data = pattern(len, round as usize);
        if endpoint.rank() == 0 {
            endpoint.put_signal(&other, 8, &data, 0, round)?;
            assert_eq!(region.wait_for(0, round, LONG)?, round);
            continue;
        }
        let (flag, mut end) = (region.word(0)?, vec![0u8; len.min(64)]);
        while flag.load(Acquire) != round {
            std::thread::yield_now();
        }
        region.read(8 + len - end.len(), &mut end)?;
        assert!(data.ends_with(&end) && contents(&region)[8..][..len] == data);
        endpoint.put_signal::<u8>(&other, 0, &[], 0, round)?;
    }
    Ok(())
}

#[test]
fn a_signal_is_seen_only_after_all_of_its_data() {
    on_each_transport(2, signals_follow_their_data);
}

#[test]
fn atomics_from_all_ranks_lose_no_update() {
    const ROUNDS: u64 = 60;
    in_both_modes(3, |weft| {
        let (world, endpoint, region) =
            (weft.world(), weft.endpoint(), weft.endpoint().region(16)?);
        let key = world.all_gather(&[region.key()])?[0];
        let (mut tickets, mut guess) = (Vec::new(), 0);
        for _ in 0..ROUNDS {
            tickets.push(endpoint.fetch_add(&key, 0, 1)?);
            while let seen = endpoint.compare_and_swap(&key, 8, guess, guess + 2)?
                && seen != guess
            {
                guess = seen;
            }
        }
        let mut tickets = world.all_gather(&tickets)?;
        tickets.sort_unstable();
        assert!(tickets.into_iter().eq(0..3 * ROUNDS));
        assert!(world.rank() > 0 || region.read_one::<[u64; 2]>(0)? == [3 * ROUNDS, 6 * ROUNDS]);
        Ok(())
    });
}

pub fn the_target_computes(weft: &Weft) -> Outcome {
    let (endpoint, (region, other)) = (weft.endpoint(), regions(weft, 1_100_008)?);
    if endpoint.rank() == 1 {
        compute_until(|| region.word(0).unwrap().load(Acquire) == 3);
        return Ok(weft.world().barrier()?);
    }
    for len in [8, 5000, 1_100_000] {
        std::thread::sleep(PAUSE);
        let mut got = vec![0u8; len];
        endpoint.put(&other, 8, &pattern(len, len))?;
        endpoint.flush(1)?;
        endpoint.get(&other, 8, &mut got)?;
        assert!(got == pattern(len, len));
        endpoint.fetch_add(&other, 0, 1)?;
    }
    Ok(weft.world().barrier()?)
}

#[test]
fn operations_complete_while_the_target_computes() {
    on_each_transport(2, the_target_computes);
}

#[test]
fn an_access_outside_the_region_fails_at_the_origin_and_touches_nothing() {
    on_each_transport(2, |weft| {
        let (endpoint, (region, key)) = (weft.endpoint(), regions(weft, 20_000)?);
        let outside = |offset, len| Err(Error::OutOfRegion { offset, len, size: 20_000 });
        assert_eq!(endpoint.put(&key, 19_999, &[1u16]), outside(19_999, 2));
        assert_eq!(endpoint.get(&key, usize::MAX, &mut [0u16]), outside(usize::MAX, 2));
        assert_eq!(endpoint.put_signal(&key, 0, &[1u8], 20_000, 1), outside(20_000, 8));
        assert_eq!(endpoint.fetch_add(&key, 4, 1), Err(Error::Misaligned(4)));
        std::assert_matches!(endpoint.region(usize::MAX), Err(Error::NoMemory(_)));

        let mut words = weft::from_bytes::<[u64; 3]>(weft::as_bytes(&[key]))?;
        words[1] *= 10;
        let widened: RegionKey = weft::from_bytes(weft::as_bytes(&words))?;
        endpoint.put(&widened, 0, &pattern(150_000, 1))?;
        assert_eq!(endpoint.flush(key.rank()), Err(Error::BadKey { rank: key.rank() }));
        weft.world().barrier()?;
        assert!(contents(&region) == [0; 20_000]);
        Ok(())
    });
}

pub fn a_key_is_revoked(weft: &Weft) -> Outcome {
    let (world, endpoint, (region, key)) = (weft.world(), weft.endpoint(), regions(weft, 20_000)?);
    let refused = Err(Error::BadKey { rank: key.rank() });
    endpoint.put(&key, 0, &[1u8; 20_000])?;
    endpoint.flush(key.rank())?;
    world.barrier()?;
    region.revoke()?;
    world.barrier()?;
    let queue = endpoint.queue();
    for len in [8, 20_000] {
        endpoint.put_signal(&key, 0, &vec![2u8; len], 0, 2)?;
        assert_eq!(endpoint.flush(key.rank()), refused);
        assert_eq!(endpoint.get(&key, 0, &mut vec![0u8; len]), refused);
        queue.start(Operation::put(&key, 0, vec![2; len]).confirmed(), 0);
        assert_eq!(queue.wait(1, LONG)?[0].result, refused);
    }
    assert_eq!(endpoint.compare_and_swap(&key, 0, 0, 2).map(drop), refused);
    endpoint.flush(key.rank())?;
    world.barrier()?;
    assert!(contents(&region) == [1; 20_000]);
    every_length_is_put_and_got(weft)
}

#[test]
fn a_revoked_key_fails_at_the_origin_and_the_link_lives_on() {
    in_both_modes(2, a_key_is_revoked);
}

pub fn a_stream_of_puts_is_revoked(weft: &Weft) -> Outcome {
    let (world, endpoint, (region, key)) = (weft.world(), weft.endpoint(), regions(weft, 150_008)?);
    if world.rank() == 0 {
        for round in 1.. {
            endpoint.put_signal(&key, 8, &vec![round as u8; 150_000], 0, round)?;
            if round % 4 == 0 && endpoint.flush(1).is_err() {
                return Ok(world.barrier()?);
            }
        }
    }
    region.wait_for(0, 2, LONG)?;
    region.revoke()?;
    let at_revocation = contents(&region);
    world.barrier()?;
    assert!(contents(&region) == at_revocation);
    Ok(())
}

#[test]
fn nothing_lands_after_a_revocation_that_interrupts_a_stream_of_puts() {
    on_each_transport(2, a_stream_of_puts_is_revoked);
}

#[test]
fn a_refusal_that_no_flush_has_told_of_fails_the_end() {
    for job in jobs(2) {
        job.fails_with("has no region with this key", |weft| {
            let (_, key) = regions(weft, 8)?;
            weft.world().barrier()?;
            Ok(weft.endpoint().put(&key, 0, &[1u8])?)
        });
    }
}
