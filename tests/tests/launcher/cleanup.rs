//! However a job ends, nothing of it stays.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use weft_tests::{Job, Running, compile, mpirun, scratch};

use crate::{repeat, scripted, user_script};

/// Each rank leaves a child in its group and one in a session of its own, and prints three pids.
const WRAPPER: &str = "sleep 1000 & child=$!; setsid sleep 1000 & echo $$ $child $!; wait";

struct Family {
    job: Running,
    pids: Vec<i32>,
}

impl Family {
    /// Waits until the job has printed that many lines of pids.
    fn of(job: Job, lines: usize) -> Self {
        let job = job.start();
        job.wait_until(|job| job.stdout().matches('\n').count() == lines);
        let pids = job.stdout().split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        Self { job, pids }
    }

    fn wait_for_states(&self, allowed: &str) {
        self.job
            .wait_until(|_| self.pids.iter().all(|&pid| allowed.contains(stat(pid, 0).as_str())));
    }

    fn supervisor(&self) -> Pid {
        Pid::from_raw(stat(self.pids[0], 1).parse().unwrap()).unwrap()
    }

    #[track_caller]
    fn ends_with(self, status: i32) {
        self.wait_for_states("ZX");
        self.job.finish().with_status(status);
    }
}

/// A field of a process's status, counting from its state. Empty if the process is gone.
fn stat(pid: i32, field: usize) -> String {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    text.rsplit(')').next().unwrap().split_whitespace().nth(field).unwrap_or_default().to_owned()
}

fn wrapped() -> Family {
    Family::of(scripted(mpirun(3), WRAPPER), 3)
}

#[test]
fn a_signal_to_the_launcher_ends_all_that_the_ranks_started() {
    repeat(2, || {
        let signals = [Signal::INT, Signal::TERM, Signal::HUP];
        let families = signals.map(|signal| (wrapped(), signal));
        families.iter().for_each(|(family, signal)| family.job.signal(*signal));
        families.into_iter().for_each(|(family, signal)| family.ends_with(128 + signal.as_raw()));
    });
}

#[test]
fn killing_the_launcher_or_its_group_ends_them_too() {
    for kill in [kill_process, kill_process_group] {
        repeat(10, || {
            let family = wrapped();
            kill(family.job.pid(), Signal::KILL).unwrap();
            family.ends_with(137);
        });
    }
}

#[test]
fn killing_the_supervisor_ends_them_too() {
    repeat(5, || {
        let family = wrapped();
        kill_process(family.supervisor(), Signal::KILL).unwrap();
        family.ends_with(137);
    });
}

#[test]
fn ranks_that_ignore_the_signal_are_killed() {
    for signals in [&[Signal::INT][..], &[Signal::INT, Signal::TERM]] {
        let family = Family::of(scripted(mpirun(2), &format!("trap '' INT TERM; {WRAPPER}")), 2);
        signals.iter().for_each(|&signal| family.job.signal(signal));
        family.wait_for_states("ZX");
        assert!([130, 143].contains(&family.job.finish().status));
    }
}

#[test]
fn a_reader_that_has_stopped_does_not_hold_the_job() {
    let script =
        "mkfifo full; exec 3<>full; exec mpirun -n 2 sh -c 'echo $$ >&4; exec yes' 4>&1 >full";
    for signal in [Signal::TERM, Signal::KILL] {
        let directory = scratch();
        let mut family = Family::of(user_script(script).in_directory(&directory), 2);
        family.wait_for_states("S");
        family.pids.push(family.supervisor().as_raw_pid());
        family.job.signal(signal);
        family.ends_with(128 + signal.as_raw());
    }
}

#[test]
fn ranks_stop_and_continue_with_the_launcher() {
    let family = Family::of(scripted(mpirun(2), "echo $$; exec sleep 1000"), 2);
    family.job.signal(Signal::TSTP);
    family.wait_for_states("T");
    family.job.wait_until(|job| stat(job.pid().as_raw_pid(), 0) == "T");
    family.job.signal(Signal::CONT);
    family.wait_for_states("S");
}

#[test]
fn user_signals_are_passed_on_and_nohup_is_respected() {
    let ranks = "trap 'exit 0' USR1; echo $$; while :; do sleep 0.01; done 2>/dev/null";
    let family = Family::of(user_script(r#"exec nohup mpirun -n 1 sh -c "$1""#).arg(ranks), 1);
    family.job.signal(Signal::HUP);
    family.job.signal(Signal::USR1);
    family.ends_with(0);
}

#[test]
fn a_background_child_is_heard_out_but_cannot_hold_the_job() {
    let outcome = scripted(mpirun(1), "(sleep 0.1; echo late) & sleep 1000 &").run();
    assert_eq!(outcome.with_status(0).saying("background").stdout, "late\n");
}

#[test]
fn a_killed_job_leaves_no_file() {
    let script = r#"
        mount -t tmpfs none /dev/shm
        for pause in 0.001 0.005 0.02 0.1; do
            mpirun -n 4 "$1" return=0 compute talk & sleep $pause; kill -9 $!
        done | cat >/dev/null
        ls -A /dev/shm"#;
    let directory = scratch();
    let job = user_script(r#"unshare --mount bash -ec "$@""#)
        .args([script, "bash"])
        .arg(compile("mishap"));
    let job = job.isolated().env("TMPDIR", directory.path()).in_directory(&directory);
    assert_eq!(job.succeeds(), "");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}
