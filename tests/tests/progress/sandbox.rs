//! Shared memory where a container denies the calls that make it quick.

use crate::{over, passes};
use weft_tests::{compile, scratch};

/// What the job prints on standard error.
fn sandboxed(arguments: [&str; 4], verbosity: &str) -> String {
    let directory = scratch();
    let job = over("sm", 3).mca("btl_base_verbose", verbosity).arg(compile("sandboxed"));
    job.args(arguments).in_directory(&directory).run().with_status(0).stderr
}

#[test]
fn a_long_message_needs_no_call_and_no_helper_on_its_senders_side() {
    let job = over("sm", 3).mca("pml_ob1_progress_mode", "polling");
    passes(job, "sandboxed", &["nothing", "EPERM", "before", "0"]);
}

#[test]
fn denied_copies_fall_back_to_the_ring_quietly() {
    for error in ["EPERM", "ENOSYS"] {
        // With only the sender confined, it is the sender's share of a copy that fails.
        for (moment, confined) in [("before", "3"), ("after", "3"), ("after", "1")] {
            assert_eq!(sandboxed(["copies", error, moment, confined], "0"), "");
        }
    }
}

#[test]
fn the_fallback_shows_in_the_diagnostics() {
    assert!(
        sandboxed(["copies", "EPERM", "before", "3"], "30").contains("sm cannot copy straight")
    );
    assert!(
        sandboxed(["copies", "EPERM", "after", "3"], "30").contains("sm stops copying straight")
    );
}

#[test]
fn denied_fences_lose_no_wake_up() {
    for (moment, confined) in [("before", "3"), ("before", "1"), ("after", "3")] {
        assert_eq!(sandboxed(["fences", "EPERM", moment, confined], "0"), "");
    }
}
