//! Reports on a job that is stuck, and the care not to end one that is not.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use weft_tests::{Job, Running, compile};

use crate::launch;

const DEADLOCK: &str = "weft: deadlock: every rank is waiting, and no message is on its way\n";

fn stuck(options: &str, case: &str) -> Job {
    launch(2, options).arg(compile("stuck")).arg(case)
}

/// Starts all the cases at once, since each spends its time asleep, and compares their reports.
#[track_caller]
fn assert_deadlocks(cases: &[(&str, &str, &[&str])]) {
    let jobs: Vec<_> =
        cases.iter().map(|(options, case, _)| stuck(options, case).start()).collect();
    for (job, (_, _, lines)) in jobs.into_iter().zip(cases) {
        let outcome = job.finish().with_status(1).saying(DEADLOCK);
        lines.iter().fold(outcome, |outcome, line| outcome.saying(line));
    }
}

#[test]
fn a_deadlock_ends_the_job_and_says_who_waits_for_whom() {
    let ring: &[&str] = &[
        "  rank 0 waits in MPI_Recv to receive up to 8 bytes from rank 1 with tag 1 on MPI_COMM_WORLD\n",
        "  rank 2 waits in MPI_Recv to receive up to 8 bytes from rank 0 with tag 1 on MPI_COMM_WORLD\n",
    ];
    let sends: &[&str] = &[
        "rank 0 waits in MPI_Send to send 4194304 bytes to rank 1 with tag 2",
        "rank 1 waits in MPI_Send to send 4194304 bytes to rank 0 with tag 2",
    ];
    assert_deadlocks(&[
        ("-n 3", "ring", ring),
        ("-n 3 --mca btl tcp,self", "ring", ring),
        ("-n 3 --mca pml_ob1_progress_mode polling", "ring", ring),
        ("-n 1", "ring", &["from rank 0"]),
        ("", "send_long", sends),
        ("--mca btl tcp,self", "send_long", sends),
        (
            "--mca pml_ob1_synchronous_sends 1",
            "send_short",
            &["MPI_Send to send 8 bytes to rank 1"],
        ),
        ("", "deserted", &["from any rank", "rank 1 has ended without calling MPI_Finalize"]),
        (
            "",
            "wrong_calls",
            &[
                "rank 0 waits in MPI_Bcast",
                "from rank 1 in a collective on MPI_COMM_WORLD",
                "rank 1 waits in MPI_Waitall\n    has yet to receive up to 4 bytes from any rank with any tag",
            ],
        ),
        (
            "",
            "near_misses",
            &[
                r#"rank 0 waits in MPI_Probe to find a message from rank 1 with tag 5 on "halo\n\u{1b}[2J""#,
                "4 bytes from rank 1 with tag 6 on \"halo\\n\\u{1b}[2J\"; only its tag differs",
                "12 bytes from rank 1 with tag 5 on MPI_COMM_WORLD; only its communicator differs",
                "rank 1 waits in MPI_Finalize",
            ],
        ),
        ("", "waiting_thread", &["with tag 1", "and on another thread in MPI_Recv", "with tag 9"]),
        ("", "idle_thread", &["with tag 1"]),
    ]);
}

#[test]
fn a_job_that_only_seems_stuck_goes_on() {
    let is_warned_once = |job: Running, warning| {
        let outcome = job.finish().with_status(0).saying(warning);
        assert_eq!(outcome.stderr.matches("weft:").count(), 1, "{outcome}");
    };
    let quiet = [stuck("", "late_thread").start(), stuck("", "send_short").start()];
    let suspected = stuck("--warn-after 0", "late_thread").start();
    let starved = stuck("--mca pml_ob1_unexpected_budget 256k", "flood").start();

    let stopped = stuck("", "stopped").start();
    stopped.wait_until(|job| job.stdout().ends_with('\n'));
    std::thread::sleep(Duration::from_secs(3));
    let pid = Pid::from_raw(stopped.stdout().trim().parse().unwrap()).unwrap();
    kill_process(pid, Signal::CONT).unwrap();

    for job in quiet.into_iter().chain([stopped]) {
        assert_eq!(job.finish().with_status(0).stderr, "");
    }
    is_warned_once(suspected, "unless another thread makes a call");
    is_warned_once(starved, "raising pml_ob1_unexpected_budget");
}

#[test]
fn a_report_comes_on_demand_and_at_the_time_limit() {
    let report = "  rank 0 waits in MPI_Recv to receive up to 4 bytes from rank 1 with tag 3 on \
                  MPI_COMM_WORLD\n  rank 1 is not in a long wait";
    let (source, feed) = std::io::pipe().unwrap();
    let timed = stuck("--stdin 1 --timeout 4", "input").stdin(source.try_clone().unwrap()).start();
    let kept = stuck("--keep-deadlocked", "ring").start();
    let asked = stuck("--stdin 1", "input").stdin(source).start();

    kept.wait_until(|job| job.stderr().contains(DEADLOCK));
    asked.wait_until(|job| {
        job.signal(Signal::QUIT);
        job.stderr().contains(report)
    });
    timed.finish().with_status(110).saying(report);
    drop(feed);
    asked.finish().with_status(0);
    kept.signal(Signal::TERM);
    kept.finish().with_status(143);
}

#[test]
fn stats_count_the_traffic_of_each_pair() {
    let printed =
        launch(3, "--stats --mca btl tcp,self").arg(compile("place")).run().with_status(0);
    let expected = "\
weft: what the ranks that finalized have sent
  from  to  transport  protocol  messages  bytes
     0   1        tcp     eager         1      4
     1   2        tcp     eager         1      4
     2   0        tcp     eager         1      4
";
    assert_eq!(printed.stderr, expected);

    for (flags, protocol) in [("send", "fragments"), ("send,put", "put"), ("send,get", "get")] {
        let job =
            stuck(&format!("--stats --mca btl tcp,self --mca btl_tcp_flags {flags}"), "stream");
        job.run().with_status(0).saying(&format!("{protocol}         3  12582912"));
    }
}
