//! What the command line asks for, and how a bad one is refused.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use weft_tests::{Job, bin, compile, mpirun, scratch};

use crate::{launch, scripted, sorted_lines, user_script};

#[test]
fn ranks_get_the_variables_that_wrappers_read() {
    let script =
        "echo $R $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALNRANKS $PMI_RANK";
    let printed = scripted(launch(2, "--oversubscribe --allow-run-as-root"), script).succeeds();
    assert_eq!(sorted_lines(&printed), ["0 2 0 2 0", "1 2 1 2 1"]);
}

#[test]
fn programs_joined_by_a_colon_make_one_job() {
    let place = compile("place");
    let printed = mpirun(1).arg(&place).args(["a b", "-n", ":", "-np", "2"]).arg(&place).succeeds();
    let expected =
        ["0 of 3, app 0, after 2 <a b> <-n>", "1 of 3, app 1, after 0", "2 of 3, app 1, after 1"];
    assert_eq!(sorted_lines(&printed), expected);
}

#[test]
fn variables_reach_the_programs_they_are_meant_for() {
    let script = "echo $R $A $B $C $D $E";
    let first = scripted(launch(1, "-x A=1=1 -x B=2 -x E -genv C -3 -env D 4"), script);
    let both = scripted(first.args([":", "-n", "1", "-x", "B=5"]), script).env("E", "6");
    assert_eq!(sorted_lines(&both.succeeds()), ["0 1=1 2 -3 4 6", "1 1=1 5 -3 6"]);
}

#[test]
fn arguments_need_not_be_text() {
    let job =
        scripted(mpirun(1), r#"printf %s "$1" | od -An -tx1"#).arg(OsStr::from_bytes(b"\xff$ "));
    assert_eq!(job.succeeds().trim(), "ff 24 20");
}

#[test]
fn a_program_is_found_from_either_directory() {
    let script = "mkdir work; cp /bin/pwd outside; cp /bin/pwd work/inside
        mpirun -n 1 --wdir work ./outside; mpirun -n 1 -wdir work inside; mpirun -n 1 outside";
    let directory = scratch();
    let top = directory.path().canonicalize().unwrap().display().to_string();
    let printed = user_script(script).in_directory(&directory).succeeds();
    assert_eq!(printed, format!("{top}/work\n{top}/work\n{top}\n"));
}

#[test]
fn ranks_are_pinned_only_on_request() {
    let own = user_script("grep Cpus_allowed_list /proc/self/status | cut -f2").succeeds();
    let cpus = |options| {
        let script = "grep Cpus_allowed_list /proc/$$/status | cut -f2";
        scripted(launch(2, options), script).run().with_status(0)
    };
    assert_eq!(cpus("").stdout, own.repeat(2));

    let bound = cpus("--bind-to hwthread --report-bindings");
    for cpu in bound.stdout.lines() {
        assert!(
            cpu.parse::<u32>().is_ok() && bound.stderr.contains(&format!("CPUs {cpu}\n")),
            "{bound}"
        );
    }
    let mut distinct = sorted_lines(&bound.stdout);
    distinct.dedup();
    assert_eq!(distinct.len(), if own.contains([',', '-']) { 2 } else { 1 }, "{bound}");
}

#[test]
fn host_files_that_name_this_host_read_the_same_in_both_dialects() {
    let directory = scratch();
    let file = directory.path().join("hosts");
    for text in ["localhost slots=3", "\u{feff}# mine\r\n\r\nlocalhost:2 # two\r\n127.0.0.1\r\n"] {
        fs::write(&file, text).unwrap();
        let job = scripted(Job::new(bin("mpiexec")).arg("-f").arg(&file), "echo $R");
        assert_eq!(sorted_lines(&job.succeeds()), ["0", "1", "2"]);
    }
}

#[test]
fn bad_input_is_refused_before_any_rank_starts() {
    let directory = scratch();
    for (name, text) in
        [("bad", "a\r\nb slots=two\r\n"), ("empty", "# none\n"), ("small", "localhost max_slots=1")]
    {
        fs::write(directory.path().join(name), text).unwrap();
    }
    for (words, status, complaint) in [
        ("--tag-ouput true", 2, "--tag-output"),
        ("-n many true", 2, "many"),
        ("--bind-to cor true", 2, "hwthread, core"),
        ("-n 1 ./absent", 127, "./absent"),
        ("-n 1 ./bad", 126, "permissions"),
        ("true", 1, "give -n"),
        ("-n 1 --wdir absent true", 1, "absent"),
        ("-n 1 --stdin 2 true", 1, "0 to 1"),
        ("-n 1 --hostfile bad true", 1, "bad:2: \"two\""),
        ("-n 1 --hostfile empty true", 1, "names no host"),
        ("-n 1 --hostfile absent true", 1, "absent"),
        ("-n 2 --hostfile small true", 1, "may have 1"),
        ("-n 1 --tune absent true", 1, "absent"),
        ("-n 1 --mca btl_tcp_eager_limit lots true", 1, "lots"),
        ("-n 16777216 true", 1, "at most"),
    ] {
        let job = launch(1, &format!("echo started : {words}")).in_directory(&directory);
        let outcome = job.run().with_status(status).saying(complaint);
        assert_eq!(outcome.stdout, "", "{outcome}");
    }
}

#[test]
fn the_limit_on_open_files_is_raised_for_the_launcher_alone() {
    assert_eq!(
        user_script("ulimit -Sn 32; mpirun -n 20 sh -c 'ulimit -Sn'").succeeds(),
        "32\n".repeat(20)
    );
    assert!(user_script("ulimit -n 100; mpirun -n 20 true").fails().contains("ulimit -Hn"));
}

#[test]
fn a_program_runs_alone_with_no_path_and_no_network() {
    let job = Job::new("env").args(["-i", "TMPDIR=/proc"]).arg(compile("place")).isolated();
    assert_eq!(job.succeeds(), "0 of 1, app 0, after 0\n");
}

#[test]
fn a_job_started_by_a_rank_is_a_job_of_its_own() {
    let job = mpirun(2).arg(bin("mpirun")).args(["-n", "1"]).arg(compile("place"));
    assert_eq!(job.succeeds(), "0 of 1, app 0, after 0\n".repeat(2));
}

#[test]
fn a_wrapper_may_run_one_program_after_another() {
    assert_eq!(scripted(mpirun(2), "$1 && $1").arg(compile("place")).succeeds().lines().count(), 4);
}

#[test]
fn memory_per_rank_stays_small_as_a_job_grows() {
    let kib =
        |ranks| mpirun(ranks).arg(compile("footprint")).succeeds().trim().parse::<u32>().unwrap();
    let (few, many) = (kib(16), kib(256));
    assert!(many < 2048 && many <= 2 * few, "{few} KiB among 16 ranks, {many} KiB among 256");
}

#[test]
fn the_command_explains_itself() {
    for (line, expected) in [
        ("weft --help", "weft run -n 4"),
        ("mpirun -h", "Examples:"),
        ("weft --version", env!("CARGO_PKG_VERSION")),
        ("mpiexec --version", env!("CARGO_PKG_VERSION")),
        ("weft completions zsh", "--bind-to"),
        ("source <(weft completions bash); complete -p weft", "_weft"),
    ] {
        assert!(user_script(line).succeeds().contains(expected), "{line}");
    }
}
