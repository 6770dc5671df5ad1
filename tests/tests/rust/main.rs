//! Rust programs under `weft run`. The examples are those that `cargo test --workspace` has built.

use std::fs;
use std::path::Path;

use weft_tests::{Job, example, mpirun, scratch};

/// What the example prints with so many ranks, on each transport.
fn outputs(name: &str, ranks: u32) -> [String; 2] {
    ["sm,self", "tcp,self"].map(|btl| mpirun(ranks).mca("btl", btl).arg(example(name)).succeeds())
}

#[test]
fn the_ring_visits_every_rank() {
    assert_eq!(outputs("ring", 4), ["after 12 hops the sum is 18\n"; 2]);
}

#[test]
fn the_halo_exchange_gives_what_one_rank_computes() {
    let alone = Job::new(example("halo")).succeeds();
    assert!(alone.contains("the heat is 1000.000"), "{alone}");
    assert_eq!(outputs("halo", 5), [alone.clone(), alone]);
}

#[test]
fn the_work_queue_survives_its_time_outs() {
    for output in outputs("work_queue", 4) {
        assert!(output.starts_with("there are 1229 primes below 10000;"), "{output}");
    }
}

#[test]
fn the_hash_table_finds_what_every_rank_stored() {
    assert_eq!(outputs("hash_table", 3), ["found 600 of 610 keys; key 42 holds Some(336.0)\n"; 2]);
}

/// Its ranks all wait under a time-out, which must not pass for a deadlock.
#[test]
fn a_crate_outside_the_checkout_builds_on_a_git_dependency_and_runs() {
    let package = scratch();
    let repository =
        weft_tests::snapshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("depended-on"));
    let manifest = format!(
        r#"
        [package]
        name = "outside"
        edition = "2024"

        [dependencies]
        tokio = {{ version = "1", features = ["rt", "time"] }}
        weft = {{ git = "file://{}" }}

        [profile.dev]
        debug = false

        [workspace]
        "#,
        repository.display()
    );
    fs::create_dir(package.path().join("src")).unwrap();
    fs::write(package.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(package.path().join("src/main.rs"), include_str!("../../programs/outside.rs"))
        .unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let cargo = Job::new(env!("CARGO")).in_directory(&package).env("CARGO_TARGET_DIR", &target);
    cargo.args(["build", "--quiet"]).limit(900).succeeds();

    let outcome = mpirun(3).arg(target.join("debug/outside")).run();
    assert_eq!((outcome.status, &*outcome.stdout), (0, "3 ranks timed out\n"), "{outcome}");
    assert_eq!(outcome.stderr, "");
}
