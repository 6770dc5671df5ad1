//! Senders that run ahead of their receivers.

use crate::{TRANSPORTS, over, passes, passes_everywhere};
use weft_tests::mpirun;

#[test]
fn a_flood_of_empty_messages_stays_under_200_mib() {
    passes_everywhere(2, "flood", &["empty_messages"]);
}

#[test]
fn a_flood_from_32_senders_stays_under_200_mib() {
    passes_everywhere(33, "flood", &["kilobytes"]);
}

#[test]
fn envelopes_flow_after_credit_has_run_out() {
    passes_everywhere(2, "flood", &["the_last_of_100000_is_received_first"]);
}

#[test]
fn finalize_strands_nothing() {
    for transport in TRANSPORTS {
        for (mode, sends) in [("interrupt", "short"), ("polling", "buffered"), ("polling", "freed")]
        {
            passes(over(transport, 2).mca("pml_ob1_progress_mode", mode), "last_words", &[sends]);
        }
    }
}

#[test]
fn wildcards_keep_the_order_of_senders_on_self_sm_and_tcp() {
    let last_takes_tcp = r#"[ "$PMI_RANK" = 2 ] && export WEFT_MCA_btl=tcp,self; exec "$0""#;
    passes(mpirun(3).args(["sh", "-c", last_takes_tcp]), "wildcards", &[]);
}
