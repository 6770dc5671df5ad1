//! Progress, and what it costs.

use crate::{TRANSPORTS, over, passes, passes_everywhere};
use weft_tests::Job;

fn polling(transport: &str, ranks: u32) -> Job {
    over(transport, ranks).mca("pml_ob1_progress_mode", "polling")
}

#[test]
fn small_messages_allocate_nothing() {
    passes_everywhere(2, "allocations", &[]);
}

#[test]
fn a_waiting_rank_sleeps() {
    passes_everywhere(2, "progress", &["waiting_takes_under_2_percent_of_a_core"]);
}

#[test]
fn a_long_first_message_moves_while_either_rank_computes() {
    for case in ["overlap_with_the_sender", "overlap_with_the_receiver", "overlap_with_both"] {
        passes_everywhere(2, "progress", &[case]);
    }
}

#[test]
fn a_burst_arrives_while_its_sender_computes() {
    passes_everywhere(2, "progress", &["a_burst_arrives_while_its_sender_computes"]);
}

#[test]
fn eager_messages_do_not_wake_the_helper() {
    passes_everywhere(2, "progress", &["eager_messages_do_not_wake_the_helper"]);
}

#[test]
fn in_polling_mode_only_calls_move_data_and_waits_still_sleep() {
    let cases = ["nothing_moves_between_calls", "waiting_takes_under_2_percent_of_a_core"];
    for transport in TRANSPORTS {
        passes(polling(transport, 2), "progress", &cases);
    }
}

#[test]
fn more_ranks_than_cores_need_no_flag() {
    passes_everywhere(8, "progress", &["a_token_goes_round_more_ranks_than_cores"]);
}

/// `make soak` runs this for minutes, by setting `WEFT_SOAK_SECONDS`.
#[test]
fn threads_mix_all_kinds_of_traffic() {
    let seconds = std::env::var("WEFT_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    std::thread::scope(|scope| {
        for transport in TRANSPORTS {
            let job = over(transport, 3).limit(seconds + 300);
            scope.spawn(|| passes(job, "mixed_traffic", &[]));
        }
    });
}

#[test]
fn threads_need_no_helper() {
    for transport in TRANSPORTS {
        passes(polling(transport, 2), "mixed_traffic", &[]);
    }
}
