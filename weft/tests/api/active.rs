use crate::*;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};
use weft::{Announcement, Counter, Destination, Endpoint, Error, Handler, Message, Region};

/// Registers a handler that counts the messages that `check` has seen, and passes it the count.
fn counting(
    endpoint: Endpoint,
    id: u32,
    check: impl Fn(Message, usize) + Send + 'static,
) -> Counter {
    let (counter, mut seen) = (endpoint.counter(), 0);
    let counted = counter.clone();
    let handler = move |message: Message| {
        check(message, seen);
        seen += 1;
        counted.add(1);
    };
    endpoint.register(id, handler).unwrap();
    counter
}

pub fn every_length_is_handed_over_whole(weft: &Weft) -> Outcome {
    let endpoint = weft.endpoint();
    let handled = counting(endpoint, 5, |message, _| {
        let [len, source] = weft::from_bytes::<[usize; 8]>(message.header).unwrap()[..2] else {
            unreachable!()
        };
        assert!(message.source == source && message.data == pattern(len, source));
    });
    for (to, len) in [0, 1].into_iter().flat_map(|to| LENGTHS.map(|len| (to, len))) {
        let header = [len, endpoint.rank(), 0, 0, 0, 0, 0, 0];
        endpoint.send(to, 5, weft::as_bytes(&header), &pattern(len, endpoint.rank()))?;
    }
    handled.wait(2 * LENGTHS.len() as u64, LONG)?;
    Ok(())
}

#[test]
fn messages_of_every_length_reach_a_closure() {
    in_both_modes(2, every_length_is_handed_over_whole);
    let small = [("btl_sm_max_send_size", "256"), ("btl_tcp_max_send_size", "2k")];
    with_parameters(2, &small, every_length_is_handed_over_whole);
}

/// Sends each long message where its header says, and logs its calls.
struct Sorter(Region, Sender<String>);

impl Handler for Sorter {
    fn arrived(&mut self, message: Message) {
        self.1.send(format!("arrived {}", message.data.len())).unwrap();
    }

    fn announced(&mut self, long: Announcement) -> Destination {
        self.1.send(format!("announced {}", long.len)).unwrap();
        match long.header {
            b"buffer" => Destination::Buffer(vec![1; 10]),
            b"region" => Destination::Region(self.0.clone(), 3),
            _ => Destination::Discard,
        }
    }

    fn landed(&mut self, long: Announcement, destination: Destination) {
        let mut data = vec![0; long.len];
        match destination {
            Destination::Buffer(buffer) => data = buffer,
            Destination::Region(region, offset) => region.read(offset, &mut data).unwrap(),
            Destination::Discard => {}
        }
        self.1.send(format!("landed {}", data == pattern(long.len, 0))).unwrap();
    }
}

pub fn long_messages_are_sorted(weft: &Weft) -> Outcome {
    let (world, endpoint, (log, logged)) = (weft.world(), weft.endpoint(), mpsc::channel());
    endpoint.register(3, Sorter(endpoint.region(1_100_003)?, log))?;
    let cases = [
        ("buffer", 4096, "arrived 4096"),
        ("buffer", 4097, "announced 4097, landed true"),
        ("region", 1_100_000, "announced 1100000, landed true"),
        ("nowhere", 150_000, "announced 150000, landed false"),
    ];
    for (header, len, calls) in cases {
        if world.rank() == 0 {
            endpoint.send_confirmed(1, 3, header.as_bytes(), &pattern(len, 0))?;
        }
        world.barrier()?;
        assert!(world.rank() == 0 || logged.try_iter().collect::<Vec<_>>().join(", ") == calls);
        world.barrier()?;
    }
    Ok(())
}

#[test]
fn a_long_message_goes_where_its_handler_says_before_it_is_confirmed() {
    in_both_modes(2, long_messages_are_sorted);
}

#[test]
fn floods_whose_handlers_answer_keep_their_order() {
    const FLOOD: usize = 3000;
    in_both_modes(2, |weft| {
        let endpoint = weft.endpoint();
        let answers = counting(endpoint, 2, |answer, seen| {
            assert!(answer.header == seen.to_ne_bytes() && answer.data == [seen as u8; 900]);
        });
        counting(endpoint, 1, move |it, _| {
            endpoint.send(it.source, 2, it.header, it.data).unwrap()
        });
        weft.world().barrier()?;
        for number in 0..FLOOD {
            endpoint.send(1 - endpoint.rank(), 1, &number.to_ne_bytes(), &[number as u8; 900])?;
        }
        answers.wait(FLOOD as u64, LONG)?;
        Ok(weft.world().barrier()?)
    });
}

#[test]
fn handlers_run_during_a_blocking_receive() {
    with_parameters(2, POLLING, |weft| {
        let (world, endpoint) = (weft.world(), weft.endpoint());
        endpoint.register(1, |_: Message| {})?;
        for round in 0..20u64 {
            if world.rank() == 0 {
                endpoint.send_confirmed(1, 1, &[], &[])?;
                world.send(1, 0, &[round])?;
            } else {
                assert_eq!(world.receive_one::<u64>(0, 0)?.0, round);
            }
        }
        Ok(())
    });
}

#[test]
fn early_messages_are_held_within_a_bound_and_then_refused_by_id() {
    const HELD: u64 = (4 << 20) / (4096 + 64);
    on_each_transport(2, |weft| {
        let (world, endpoint) = (weft.world(), weft.endpoint());
        if world.rank() == 0 {
            let mut data = [0; 4096];
            for number in 0..HELD + 3 {
                data[0] = number as u8;
                endpoint.send(1, 77, &[], &data)?;
                if number + 1 == HELD {
                    endpoint.flush(1)?;
                }
            }
            let refusal = endpoint.flush(1).unwrap_err();
            assert_eq!(refusal, Error::NoHandler { rank: 1, id: 77 });
            assert!(refusal.to_string().contains("handler 77"));
            assert_eq!(
                endpoint.send_confirmed(1, 78, &[], &data),
                Err(Error::NoHandler { rank: 1, id: 78 })
            );
        }
        world.barrier()?;
        if world.rank() == 1 {
            let handled = counting(endpoint, 77, |it, seen| assert_eq!(it.data[0], seen as u8));
            assert_eq!(handled.wait(HELD, LONG)?, HELD);
        }
        Ok(())
    });
}

#[test]
fn mistakes_are_errors() {
    Job::new(1).run(|weft| {
        let endpoint = weft.endpoint();
        let (region, counter) = (endpoint.region(8)?, endpoint.counter());
        counting(endpoint, 1, move |_, _| {
            let errors = [
                endpoint.flush(0).err(),
                endpoint.fetch_add(&region.key(), 0, 1).err(),
                counter.wait(1, None).err(),
                region.revoke().err(),
            ];
            assert_eq!(errors, [const { Some(Error::InHandler) }; 4]);
        });
        endpoint.send_confirmed(0, 1, &[], &[])?;
        assert_eq!(endpoint.register(1, |_: Message| {}), Err(Error::HandlerExists(1)));
        assert_eq!(endpoint.send(0, 1, &[0; 65], &[]), Err(Error::HeaderTooLong(65)));
        assert_eq!(endpoint.send(1, 1, &[], &[]), Err(Error::NoSuchRank { rank: 1, size: 1 }));
        Ok(())
    });
}

#[test]
fn the_helper_runs_handlers_but_not_in_a_critical_section() {
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    let main = || {
        let section = weft::critical_section();
        let weft = Weft::start().unwrap();
        let (world, endpoint) = (weft.world(), weft.endpoint());
        world.barrier().unwrap();
        if world.rank() == 0 {
            drop(section);
            endpoint.send_confirmed(1, 1, &[], &[]).unwrap();
            endpoint.send_confirmed(1, 1, &[], &pattern(1_100_000, 0)).unwrap();
            return weft.finish().unwrap();
        }
        counting(endpoint, 1, |_, _| {
            let _nested = weft::critical_section();
            assert_eq!(std::thread::current().name(), Some("weft-helper"));
            HANDLED.fetch_add(1, SeqCst);
        });
        std::thread::sleep(3 * PAUSE);
        assert_eq!(HANDLED.load(SeqCst), 0);
        drop(section);
        compute_until(|| HANDLED.load(SeqCst) == 2);
        let _to_the_end = weft::critical_section();
        weft.finish().unwrap();
    };
    jobs(2).iter().for_each(|job| job.run_main(main, None));
}
