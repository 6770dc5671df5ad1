//! How a job starts and ends, well or badly.

use crate::*;
use weft::{Error, Message, ProgressMode};

/// Rank 1 does `mishap`, while rank 0 waits for it.
#[track_caller]
fn ends_the_job(text: &str, mishap: impl Fn(&Weft) -> Outcome) {
    for job in jobs(2) {
        job.fails_with(text, |weft| match weft.world().rank() {
            0 => Ok(weft.world().probe(1, 99).map(drop)?),
            _ => mishap(weft),
        });
    }
}

#[test]
fn an_error_or_a_panic_ends_the_job_with_its_message() {
    ends_the_job("rank 1 aborted with code 1: no such mesh", |_| Err("no such mesh".into()));
    ends_the_job("code 101: it panicked: out of cheese", |_| panic!("out of cheese"));
    ends_the_job("code 7: enough", |weft| weft.abort(7, "enough"));
    ends_the_job("panicked: in a thread", |weft| {
        std::thread::spawn(|| panic!("in a thread"));
        Ok(weft.world().probe(0, 0).map(drop)?)
    });
}

#[test]
fn a_main_that_fails_hangs_in_no_destructor() {
    let failing = |mishap: fn(&Weft) -> Outcome| {
        move || {
            let weft = Weft::start().unwrap();
            match weft.world().rank() {
                0 => compute_until(|| false),
                _ => eprintln!("{}", mishap(&weft).unwrap_err()),
            }
            drop(weft);
            std::process::exit(3);
        }
    };
    let job = &jobs(2)[0];
    job.run_main(failing(|_| Err("given up".into())), Some("rank 1 exited with status 3"));
    job.run_main(failing(|_| panic!("unwound")), Some("rank 1 aborted with code 101"));
    let leaves_a_send = |weft: &Weft| {
        let (world, data) = (weft.world(), pattern(1_100_000, 0));
        world.send(0, 1, &[0u8])?;
        world.scope(|scope| scope.send(0, 0, &data).map_or(Ok(()), |_| Err("in a scope".into())))
    };
    job.run_main(failing(leaves_a_send), Some("in a scope"));
}

#[test]
fn a_handler_that_panics_or_blocks_ends_the_job() {
    let handling = |handler: fn(&weft::Communicator)| {
        move || {
            let weft = Weft::start().unwrap();
            let (world, endpoint) = (weft.world(), weft.endpoint());
            endpoint.register(0, move |_: Message| handler(&world)).unwrap();
            endpoint.send_confirmed(0, 0, &[], &[]).unwrap();
        }
    };
    Job::new(1).run_main(handling(|_| panic!("bad")), Some("handler, it panicked: bad"));
    Job::new(1).run_main(handling(|world| drop(world.probe(0, 0))), Some("a call that blocks"));
}

#[test]
fn a_job_that_is_stuck_fails_at_its_time_limit() {
    // The harness's main thread could still act, so only the time limit ends this job.
    let job = jobs(2).remove(0).limit(Duration::from_secs(2));
    job.fails_with("time ran out", |weft| Ok(weft.world().probe(weft::Any, 0).map(drop)?));
}

#[test]
fn two_libraries_start_in_either_order_and_the_mode_is_never_lowered() {
    use ProgressMode::{Interrupt, Polling};
    let library = |mode, id| {
        let weft = Weft::start_in(mode).unwrap();
        let (endpoint, heard) = (weft.endpoint(), weft.endpoint().counter());
        let counted = heard.clone();
        endpoint.register(id, move |_: Message| counted.add(1)).unwrap();
        endpoint.send(1 - endpoint.rank(), id, &[], &[]).unwrap();
        (weft.progress_mode(), weft, heard)
    };
    let main = || {
        let order = [(Polling, 1), (Interrupt, 2)];
        let is_reversed = std::env::var("PMI_RANK").unwrap() == "1";
        let [first, second] = [is_reversed, !is_reversed].map(|place| order[usize::from(place)]);
        let libraries = [library(first.0, first.1), library(second.0, second.1)];
        assert_eq!([libraries[0].0, libraries[1].0], [first.0, Interrupt]);
        for (_, weft, heard) in libraries {
            heard.wait(1, LONG).unwrap();
            weft.finish().unwrap();
        }
        assert!(Weft::start().is_err());
    };
    jobs(2).iter().for_each(|job| job.run_main(main, None));
}

#[test]
fn calls_after_the_end_fail() {
    let main = || {
        let weft = Weft::start().unwrap();
        let (world, endpoint) = (weft.world(), weft.endpoint());
        let region = endpoint.region(20_000).unwrap();
        let key = world.all_gather(&[region.key()]).unwrap()[1 - world.rank()];
        endpoint.put(&key, 0, &[1u8; 20_000]).unwrap();
        weft.finish().unwrap();
        assert_eq!(region.read_one::<u8>(19_999), Ok(1));
        let errors = [
            world.send(0, 0, &[0u8]).err(),
            world.probe(weft::Any, 0).err(),
            endpoint.put(&key, 0, &[0u8]).err(),
            endpoint.counter().wait(1, None).err(),
        ];
        assert!(errors.iter().all(|it| matches!(it, Some(Error::PeerLost { .. }))), "{errors:?}");
    };
    jobs(2).iter().for_each(|job| job.run_main(main, None));
}
