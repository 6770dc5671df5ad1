//! Guards speed by counting instructions, which unlike a time is the same on every run.

use weft_tests::{Job, bin, compile_with, mpirun, scratch};

/// Instructions for one `MPI_Send` and one `MPI_Recv` of 8 bytes over sm, on x86-64.
/// Lower it when they fall.
const SEND_AND_RECEIVE: u64 = 695;

#[test]
#[cfg(target_arch = "x86_64")]
fn a_short_send_and_receive_take_no_more_instructions_than_they_did() {
    const BATCHES: u64 = 9;
    const MESSAGES: u64 = 64;
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "dev") {
        return eprintln!("not counted: the installation is not optimised");
    }
    let (directory, program) = (scratch(), compile_with("instructions", &["-O2"]));
    let directory = directory.path();
    Job::new("mkfifo").args(["turn0", "turn1"]).in_directory(directory).succeeds();
    let counts = [BATCHES, MESSAGES].map(|count| count.to_string());
    mpirun(1)
        .args([
            "valgrind",
            "--tool=callgrind",
            "--collect-atstart=no",
            "--callgrind-out-file=count",
        ])
        .arg(&program)
        .args(&counts)
        .args([":", "-n", "1"])
        .arg(&program)
        .args(&counts)
        .in_directory(directory)
        .succeeds();

    let count_of = |batch| -> u64 {
        let report = std::fs::read_to_string(directory.join(format!("count.{batch}"))).unwrap();
        report.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse().unwrap()
    };
    // The first batches also pay for setting up the link.
    let counted = (1..=BATCHES).map(count_of).min().unwrap() / MESSAGES;
    println!("{counted} instructions");
    assert!(
        counted > 0 && counted <= SEND_AND_RECEIVE * 11 / 10,
        "{counted} instructions, up from {SEND_AND_RECEIVE}"
    );
}

fn bench() -> Job {
    Job::new(bin("weft")).arg("bench").isolated()
}

#[test]
fn the_bench_measures_each_usable_transport() {
    let table = bench().args(["--sizes", "0,8,100k"]).succeeds();
    let rows: Vec<Vec<&str>> =
        table.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    for transport in ["sm", "tcp"] {
        let sizes: Vec<&str> =
            rows.iter().filter(|row| row[0] == transport).map(|row| row[1]).collect();
        assert_eq!(sizes, ["0", "8", "102400"], "{table}");
    }
}

#[test]
fn the_bench_writes_values_and_a_plot() {
    let directory = scratch();
    let plot = directory.path().join("plot.svg");
    let values =
        bench().args(["--btl", "sm", "--sizes", "8,4k", "--csv", "--svg"]).arg(&plot).succeeds();
    let rows: Vec<Vec<&str>> = values.lines().map(|row| row.split(',').collect()).collect();
    assert_eq!(rows[0], ["transport", "bytes", "latency_us", "messages_per_s", "gigabytes_per_s"]);
    assert_eq!(
        (&rows[1][..2], &rows[2][..2], rows.len()),
        (&["sm", "8"][..], &["sm", "4096"][..], 3)
    );
    let drawing = std::fs::read_to_string(plot).unwrap();
    assert!(
        ["<svg", "<polyline", "Latency", "Bandwidth"].iter().all(|part| drawing.contains(part))
    );
}

#[test]
fn the_bench_names_a_transport_that_does_not_exist() {
    assert!(bench().args(["--btl", "tpc"]).fails().contains("tpc"));
}
