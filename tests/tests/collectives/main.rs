//! Collectives, communicators and topologies, in whole jobs of C programs that check themselves.

use weft_tests::{Job, bin, compile, mpirun, scratch, workspace};

/// Each size gives the tree another shape, and 9 is the first at which every algorithm is used.
const SIZES: [u32; 8] = [1, 2, 3, 4, 5, 6, 7, 9];

fn passes(program: &str, transports: &str, sizes: &[u32]) {
    let program = compile(&format!("coll/{program}"));
    for &ranks in sizes {
        let printed = mpirun(ranks).mca("btl", transports).arg(&program).succeeds();
        assert_eq!(printed.trim(), "passed", "on {ranks} ranks");
    }
}

#[test]
fn data_reaches_its_place_and_no_other() {
    passes("movement", "sm,self", &SIZES);
    passes("movement", "tcp,self", &[3]);
}

#[test]
fn reductions_keep_rank_order_and_round_alike() {
    passes("reductions", "sm,self", &SIZES);
    passes("reductions", "tcp,self", &[5]);
}

#[test]
fn communicators_can_be_made_in_every_way() {
    passes("communicators", "sm,self", &[1, 2, 5]);
}

#[test]
fn neighbours_in_every_topology_exchange_blocks() {
    passes("topologies", "sm,self", &[1, 2, 4, 6]);
}

#[test]
fn mistakes_give_their_error_class() {
    passes("errors", "sm,self", &[2, 5]);
}

#[test]
fn short_collectives_allocate_nothing() {
    passes("allocations", "sm,self", &[2, 5]);
}

#[test]
fn a_collective_goes_on_while_ranks_compute() {
    for transports in ["sm,self", "tcp,self"] {
        let folder = scratch();
        mpirun(4)
            .mca("btl", transports)
            .arg(compile("coll/progress"))
            .arg(folder.path())
            .succeeds();
    }
}

#[test]
fn a_lost_peer_fails_the_collective_on_every_survivor() {
    for transports in ["sm,self", "tcp,self"] {
        let job = mpirun(5).mca("btl", transports).arg("--keep-going");
        let outcome = job.arg(compile("coll/lost_peer")).run().with_status(137);
        assert_eq!(outcome.stdout.trim(), "passed", "{outcome}");
    }
}

#[test]
fn the_benchmark_times_each_size() {
    let (directory, source) = (scratch(), workspace().join("tests/bench/collectives.c"));
    let program = directory.path().join("collectives");
    Job::new(bin("mpicc")).args(["-Wall", "-Werror", "-o"]).arg(&program).arg(source).succeeds();
    let printed = mpirun(2).arg(program).arg("Allreduce").succeeds();
    let sizes: Vec<_> = printed.lines().filter_map(|row| row.split_whitespace().nth(1)).collect();
    assert_eq!(sizes, ["8", "8192", "1048576"]);
}
