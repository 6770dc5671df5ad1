//! Programs that check point-to-point communication by themselves.

use weft_tests::{Job, compile, mpirun};

use crate::transports;

fn pair(transport: &str) -> Job {
    mpirun(2).mca("btl", &format!("{transport},self")).limit(300)
}

fn passes_on_every_transport(program: &str, cases: &[&str]) {
    for transport in transports() {
        pair(&transport).arg(compile(program)).args(cases).succeeds();
    }
}

#[test]
fn truncation_writes_nothing_past_the_buffer_on_any_protocol() {
    for transport in transports() {
        for flags in ["send", "send,put", "send,put,get"] {
            let job = pair(&transport).mca(&format!("btl_{transport}_flags"), flags);
            job.arg(compile("truncation")).succeeds();
        }
    }
}

#[test]
fn a_cancelled_message_is_received_once_or_never() {
    passes_on_every_transport("cancel", &[]);
}

#[test]
fn buffered_partitioned_and_combined_requests_work() {
    passes_on_every_transport("requests", &[]);
}

#[test]
fn buffers_that_are_used_again_and_again_get_the_right_bytes() {
    passes_on_every_transport("reuse", &[]);
}

#[test]
fn a_message_can_pass_4_gib() {
    passes_on_every_transport(
        "limits",
        &["a_message_past_4_gib", "a_scattered_message_past_4_gib"],
    );
}

#[test]
fn tags_communicators_and_requests_have_no_small_limit() {
    passes_on_every_transport(
        "limits",
        &["the_largest_tag", "many_communicators", "a_million_requests"],
    );
}

#[test]
fn an_object_lives_until_its_operations_end() {
    passes_on_every_transport("limits", &["objects_freed_while_in_use"]);
}

#[test]
fn bad_input_gives_the_standard_class() {
    passes_on_every_transport("bad_input", &[]);
}

#[test]
fn a_fatal_error_names_the_call_and_the_argument() {
    let mistakes = [
        (2, "rank", "MPI_Send: argument `dest`: there is no rank 99", "[MPI_ERR_RANK]"),
        (2, "tag", "MPI_Sendrecv: argument `recvtag`: -9", "[MPI_ERR_TAG]"),
        (2, "count", "MPI_Irecv: argument `count`: -3", "[MPI_ERR_COUNT]"),
        (2, "handle", "MPI_Send: argument `datatype`: MPI_DATATYPE_NULL", "[MPI_ERR_TYPE]"),
        (2, "truncation", "MPI_Waitall: the message from rank 0 with tag 5", "[MPI_ERR_TRUNCATE]"),
        (2, "unsupported", "MPI_Win_create_dynamic: ", "[MPI_ERR_UNSUPPORTED_OPERATION]"),
        (2, "twice", "MPI_Init: MPI can be started only once", "[MPI_ERR_OTHER]"),
        (2, "early", "MPI_Comm_rank: argument `comm`", "only between MPI_Init and MPI_Finalize"),
        (1, "late", "MPI_Wait: MPI_Finalize has been called", "[MPI_ERR_OTHER]"),
    ];
    for (ranks, mistake, beginning, ending) in mistakes {
        let report = mpirun(ranks).arg(compile("fatal_error")).arg(mistake).fails();
        assert!(report.contains(beginning) && report.contains(ending), "{mistake}: {report}");
    }
}
