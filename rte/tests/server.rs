//! The PMI-1 server's answers and verdicts, and what it makes of nonsense.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use weft_rte::Rank;
use weft_rte::pmi::{Action, MAX_LINE, Server};

#[derive(Clone, Debug)]
enum Step {
    Says(Rank, String),
    Exits(Rank, i32),
    Crashes(Rank),
    Timer,
}
use Step::{Crashes, Exits, Timer};

fn says(rank: Rank, words: &str) -> Step {
    Step::Says(rank, format!("cmd={words}\n"))
}

fn loses(rank: Rank, peer: Rank) -> Step {
    says(rank, &format!("abort exitcode=1 weft_reason= weft_lost={peer}"))
}

fn play(keep_going: bool, steps: &[Step]) -> Vec<Action> {
    let mut server = Server::new([0, 0, 1], 8, keep_going);
    for step in steps {
        match *step {
            Step::Says(rank, ref line) => server.on_line(rank, line),
            Exits(rank, code) => server.on_exit(rank, ExitStatus::from_raw(code << 8)),
            Crashes(rank) => server.on_exit(rank, ExitStatus::from_raw(11)),
            Timer => server.on_timer(),
        }
    }
    std::iter::from_fn(|| server.next_action()).collect()
}

/// Failures as `rank:status`, ranks let out of a barrier as `>rank`, and the job's end.
fn story(keep_going: bool, steps: &[Step]) -> String {
    let told = play(keep_going, steps).into_iter().filter_map(|action| match action {
        Action::Report(failure) => Some(format!("{}:{}", failure.rank, failure.cause.status())),
        Action::Reply(rank, line) if line.contains("barrier_out") => Some(format!(">{rank}")),
        Action::EndJob => Some("end".to_owned()),
        _ => None,
    });
    told.collect::<Vec<_>>().join(" ")
}

#[test]
fn requests_get_the_replies_that_clients_expect() {
    let steps = [
        says(0, "put kvsname=weft key=k value=v=1"),
        says(1, "get kvsname=weft key=k"),
        says(1, "get kvsname=weft key=other"),
        says(2, "get_appnum"),
        says(2, "get kvsname=weft key=PMI_process_mapping"),
    ];
    let expected = [
        (0, "put_result rc=0"),
        (1, "get_result rc=0 value=v=1"),
        (1, "get_result rc=1 msg=no_such_key"),
        (2, "appnum rc=0 appnum=1"),
        (2, "get_result rc=0 value=(vector,(0,1,3))"),
    ];
    assert_eq!(
        play(false, &steps),
        expected.map(|(rank, words)| Action::Reply(rank, format!("cmd={words}\n")))
    );
}

#[test]
fn the_first_cause_is_blamed_in_whatever_order_it_is_heard_of() {
    let fence = |rank| says(rank, "barrier_in");
    let finalize = |rank| says(rank, "finalize");
    for (steps, expected) in [
        (vec![fence(2), fence(0), fence(1), fence(0)], ">0 >1 >2"),
        (vec![Crashes(1), Exits(0, 3)], "1:139 end"),
        (vec![loses(0, 1), Exits(0, 1), Crashes(1)], "1:139 end"),
        (vec![loses(2, 0), loses(0, 1), Exits(0, 1), Exits(1, 3)], "1:3 end"),
        (vec![loses(0, 1), Exits(0, 1), Exits(1, 0)], "1:1 end"),
        (vec![Exits(1, 0), loses(0, 1)], "1:1 end"),
        (vec![loses(0, 1), Exits(0, 1), Timer], "0:1 end"),
        (vec![loses(0, 1), loses(1, 0), Exits(1, 1), Exits(0, 1)], "0:1 end"),
        (vec![Exits(0, 0), Exits(1, 0), Exits(2, 0)], ""),
        (vec![Exits(1, 0), fence(0)], "1:1 end"),
        (vec![finalize(0), Exits(1, 0)], "1:1 end"),
        (vec![finalize(1), Exits(1, 4)], "1:4"),
        (vec![says(2, "abort exitcode=256")], "2:1 end"),
        (vec![fence(0), fence(0)], "0:1 end"),
        (vec![says(1, &"x".repeat(MAX_LINE))], "1:1 end"),
    ] {
        assert_eq!(story(false, &steps), expected, "{:.300}", format!("{steps:?}"));
    }
}

#[test]
fn a_job_that_keeps_going_waits_for_no_dead_rank() {
    let fence = |rank| says(rank, "barrier_in");
    for (steps, expected) in [
        (vec![fence(0), fence(2), Crashes(1), fence(2), fence(0)], "1:139 >0 >2 >0 >2"),
        (vec![fence(1), Crashes(1), fence(0), fence(2)], "1:139 >0 >2"),
        (vec![Exits(1, 0), fence(0), fence(2)], "1:1 >0 >2"),
        (vec![Crashes(1), loses(0, 1)], "1:139 0:1 end"),
    ] {
        assert_eq!(story(true, &steps), expected, "{steps:?}");
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    let command = "(init|put|get|barrier_in|barrier_in|finalize|abort|get_maxes|\\PC{0,4})";
    let words = "( (key|value|exitcode|weft_lost|weft_reason|pmi_version|cmd)?=?(-?[0-9]{0,3}|[0-2]|\\PC{0,3})){0,4}";
    prop_oneof![
        6 => (0..3u32, command, words).prop_map(|(rank, command, words)| says(rank, &(command + &words))),
        2 => (0..3u32, 0..2).prop_map(|(rank, code)| Exits(rank, code)),
        1 => Just(Timer),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_that_ranks_do_upsets_the_server(
        keep_going: bool,
        steps in prop::collection::vec(any_step(), 0..20),
    ) {
        let (mut has_failed, mut has_ended) = (false, false);
        for action in play(keep_going, &steps) {
            match action {
                Action::Reply(_, line) => prop_assert_eq!(line.find('\n'), Some(line.len() - 1)),
                Action::Report(failure) => {
                    prop_assert!(!has_ended && failure.cause.status() != 0);
                    has_failed = true;
                }
                Action::EndJob => prop_assert!(has_failed && !std::mem::replace(&mut has_ended, true)),
                _ => {}
            }
        }
    }
}

/// Rank `rank` reports a stall, having heard of `round`. `change` overrides the usual words.
fn stalls(rank: Rank, round: u32, change: &str) -> Step {
    let usual = "serial=1 sent=0 received=0 moving=false threads=false short=false barrier=false";
    says(rank, &format!("weft_stall {change} {usual} seconds=0 round={round} description=77"))
}

#[test]
fn a_deadlock_needs_every_rank_to_confirm_that_nothing_moves() {
    let verdicts = |change: &str, between: &[Step]| {
        let round = |round| [stalls(0, round, ""), stalls(1, round, change), stalls(2, round, "")];
        let steps = [&round(0), between, &round(1)].concat();
        let told = play(false, &steps).into_iter().filter_map(|action| match action {
            Action::Deadlock(_) => Some("deadlock"),
            Action::Warn(_) => Some("warning"),
            _ => None,
        });
        told.collect::<String>()
    };
    assert_eq!(verdicts("", &[]), "deadlock");
    assert_eq!(verdicts("short=true", &[]), "warning");
    for change in ["round=0", "sent=1", "moving=true", "threads=true", "barrier=true"] {
        assert_eq!(verdicts(change, &[]), "", "{change}");
    }
    for between in [says(1, "weft_awake"), stalls(1, 1, "serial=2"), Exits(1, 0)] {
        assert_eq!(verdicts("", std::slice::from_ref(&between)), "", "{between:?}");
    }
}

#[test]
fn an_abort_that_is_held_back_is_not_taken_for_a_deadlock() {
    let rounds = (0..3).flat_map(|round| [stalls(1, round, ""), stalls(2, round, "")]);
    let steps: Vec<_> = [loses(0, 1), Exits(0, 1)].into_iter().chain(rounds).collect();
    assert!(!play(false, &steps).iter().any(|action| matches!(action, Action::Deadlock(_))));
}
