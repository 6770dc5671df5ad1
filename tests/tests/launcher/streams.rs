//! Standard input, output and error.

use std::io::Write;

use weft_tests::{compile, mpirun, scratch};

use crate::{launch, repeat, scripted, sorted_lines, user_script};

#[test]
fn input_reaches_rank_zero_exactly_once() {
    let script = r#"
        head -c "$1" /dev/urandom >input
        cat input | mpirun -n 3 sh -c 'sleep 0.01; cat >got.$PMI_RANK'
        cmp input got.0 && cmp /dev/null got.1 && cmp /dev/null got.2"#;
    let directory = scratch();
    let case = |len: usize| {
        drop(user_script(script).arg(len.to_string()).in_directory(&directory).succeeds())
    };
    repeat(5, || [0, 65_537].into_iter().for_each(case));
    case(100 << 20);
}

#[test]
fn input_can_go_to_another_rank_or_to_none() {
    let read = |option| scripted(launch(2, option), "echo $R $(cat)").input("text").succeeds();
    assert_eq!(sorted_lines(&read("--stdin 1")), ["0", "1 text"]);
    assert_eq!(sorted_lines(&read("--stdin none")), ["0", "1"]);
}

#[test]
fn a_rank_may_stop_reading_early() {
    let script = "set +o pipefail; yes | mpirun -n 2 head -n 1";
    repeat(10, || assert_eq!(user_script(script).succeeds(), "y\n"));
}

#[test]
fn a_rank_can_prompt_and_read_at_a_terminal() {
    let (keyboard, mut keys) = std::io::pipe().unwrap();
    let ranks = r#"mpirun -n 2 sh -c 'printf "name$PMI_RANK? "; read name; echo hello $name'"#;
    let session = user_script(r#"script -qec "$1" /dev/null"#).arg(ranks).stdin(keyboard).start();
    session.wait_until(|session| session.stdout().contains("name0? "));
    keys.write_all(b"there\n").unwrap();
    assert!(session.finish().with_status(0).stdout.contains("hello there"));
}

#[test]
fn lines_written_in_pieces_come_whole_with_one_tag_each() {
    let script =
        "for i in $(seq 100); do printf a$R; printf b$R; echo c$R; printf d >&2; echo e >&2; done";
    repeat(3, || {
        let outcome = scripted(launch(16, "--tag-output"), script).run().with_status(0);
        let each = |line: fn(u32) -> String| {
            (0..16).map(|rank| line(rank).repeat(100)).collect::<String>()
        };
        assert_eq!(
            sorted_lines(&outcome.stdout),
            sorted_lines(&each(|r| format!("[1,{r}]<stdout>:a{r}b{r}c{r}\n")))
        );
        assert_eq!(
            sorted_lines(&outcome.stderr),
            sorted_lines(&each(|r| format!("[1,{r}]<stderr>:de\n")))
        );
    });
}

#[test]
fn a_line_of_a_mebibyte_is_not_broken_into() {
    let script =
        "if [ $R = 0 ]; then head -c 1048576 /dev/zero | tr '\\0' x; echo; else seq 20000; fi";
    repeat(3, || {
        let printed = scripted(launch(2, "-l"), script).succeeds();
        let (long, short): (Vec<_>, Vec<_>) =
            printed.lines().partition(|line| line.starts_with("[0] "));
        assert!(long == [format!("[0] {}", "x".repeat(1 << 20))]);
        assert!(short.into_iter().eq((1..=20000).map(|n| format!("[1] {n}"))));
    });
}

#[test]
fn one_writer_s_bytes_are_unchanged_even_for_a_slow_reader() {
    let script = r#"
        { head -c 3000000 /dev/urandom; head -c 9000000 /dev/zero; } >bytes
        mpirun $1 -n 1 cat bytes : -n 1 true | { sleep 0.1; cmp - bytes; }"#;
    let directory = scratch();
    for option in ["", "--no-pty"] {
        user_script(script).arg(option).in_directory(&directory).succeeds();
    }
}

#[test]
fn a_line_comes_at_once_though_the_program_does_not_flush() {
    let (source, mut feed) = std::io::pipe().unwrap();
    let job = launch(2, "sed s/in/out/").stdin(source).start();
    feed.write_all(b"in\n").unwrap();
    job.wait_until(|job| job.stdout() == "out\n");
    drop(feed);
    job.finish().with_status(0);
}

#[test]
fn unfinished_lines_are_kept_and_kept_apart() {
    repeat(20, || {
        assert_eq!(sorted_lines(&scripted(mpirun(4), "printf $R").succeeds()), ["0", "1", "2", "3"])
    });
    let abort = || mpirun(2).arg(compile("mishap")).args(["abort=7", "compute"]).run();
    repeat(10, || assert_eq!(abort().stdout, "last words"));
    let failed = scripted(mpirun(1), "printf oops >&2; exit 1").fails();
    assert!(failed.starts_with("oops\nweft: rank 0"), "{failed}");
}

#[test]
fn errors_can_join_the_output() {
    let job = scripted(launch(1, "--merge-stderr-to-stdout"), "echo oops >&2");
    assert_eq!(job.succeeds(), "oops\n");
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    assert_eq!(user_script("mpirun -n 2 yes | head -n 1").run().with_status(141).stdout, "y\n");
    user_script("mpirun -n 2 yes >/dev/full").run().with_status(1).saying("No space left");
}
