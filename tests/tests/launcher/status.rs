//! The exit status, and the one message that goes with it.

use weft_tests::{Job, Outcome, compile, mpirun};

use crate::{launch, repeat, scripted, sorted_lines};

fn mishap(launcher: Job, words: &str) -> Outcome {
    launcher.arg(compile("mishap")).args(words.split(' ')).run()
}

#[track_caller]
fn assert_blames_rank_one(outcome: Outcome, status: i32, cause: &str) {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let outcome = outcome.with_status(status).saying(&format!("weft: rank 1 on {host} {cause}"));
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

const ENDS: [(&str, i32, &str); 5] = [
    ("exit=3", 3, "exited with status 3"),
    ("crash", 139, "was killed by signal 11 (SIGSEGV)"),
    ("abort=7", 7, "aborted with code 7"),
    ("abort=256", 1, "aborted with code 256"),
    ("exit=0", 1, "exited without calling MPI_Finalize"),
];

fn each_end_is_reported(transports: &str, wait: &str) {
    for (end, status, cause) in ENDS {
        repeat(10, || {
            let outcome = mishap(mpirun(3).mca("btl", transports), &format!("{end} {wait}"));
            assert_blames_rank_one(outcome, status, cause);
        });
    }
}

#[test]
fn the_first_failure_is_reported_and_not_the_lost_links_that_follow() {
    each_end_is_reported("sm,self", "receive talk");
    each_end_is_reported("tcp,self", "receive talk");
}

#[test]
fn a_failure_ends_ranks_that_are_finalizing() {
    each_end_is_reported("sm,self", "finalize");
}

#[test]
fn a_rank_that_left_is_missed_by_one_that_never_heard_from_it() {
    let (_, status, cause) = ENDS[4];
    assert_blames_rank_one(mishap(mpirun(2), "exit=0 receive"), status, cause);
}

#[test]
fn a_failure_ends_ranks_that_never_call_the_library_again() {
    repeat(10, || assert_blames_rank_one(mishap(mpirun(3), "exit=3 compute"), 3, "exited"));
}

#[test]
fn leaving_without_finalizing_is_no_failure_if_nobody_minds() {
    repeat(10, || assert_eq!(mishap(mpirun(3), "exit=0 leave").with_status(0).stderr, ""));
}

#[test]
fn a_program_that_never_joins_is_missed_by_those_that_do() {
    let outcome = mpirun(1).arg(compile("place")).args([":", "-n", "1", "true"]).run();
    assert_blames_rank_one(outcome, 1, "exited without calling MPI_Finalize");
}

#[test]
fn a_status_returned_after_finalizing_lets_the_others_finish() {
    let outcome = mishap(mpirun(2), "return=4 finalize");
    assert_eq!(sorted_lines(&outcome.stdout), ["last words", "rank 0 finished"]);
    assert_blames_rank_one(outcome, 4, "exited with status 4");
}

#[test]
fn a_wrapper_cannot_hide_a_failure() {
    let hidden = |words| mishap(scripted(mpirun(2), r#""$@"; true"#), words);
    assert_blames_rank_one(hidden("abort=7 compute"), 7, "aborted");
    assert_blames_rank_one(hidden("exit=3 finalize"), 1, "exited without");
}

#[test]
fn survivors_keep_going_if_asked() {
    repeat(5, || {
        let outcome = mishap(launch(3, "--keep-going"), "crash finalize");
        assert_eq!(sorted_lines(&outcome.stdout), ["rank 0 finished", "rank 2 finished"]);
        assert_blames_rank_one(outcome, 139, "was killed");
    });
    assert_blames_rank_one(mishap(launch(3, "--keep-going"), "abort=7 compute"), 7, "aborted");
}

#[test]
fn a_time_limit_ends_the_job() {
    launch(2, "--timeout 0.1 sleep 1000").run().with_status(110).saying("time limit");
    launch(2, "sleep 1000").env("MPIEXEC_TIMEOUT", "0.1").run().with_status(110);
    launch(2, "--timeout 1000 true").succeeds();
}

#[test]
fn nonsense_on_the_pmi_socket_is_a_failure() {
    let script = "[ $PMI_RANK = 0 ] || echo cmd=dance >&$PMI_FD; sleep 1000";
    assert_blames_rank_one(
        mpirun(2).args(["bash", "-c", script]).run(),
        1,
        "broke the PMI-1 protocol",
    );
}
