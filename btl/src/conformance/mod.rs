//! The tests that every transport must pass: the contract of [`Btl`](crate::Btl), as code.
//!
//! A transport enrols by handing [`conformance_suite!`](crate::conformance_suite) a function that
//! opens one module for a given job. All of a test's ranks live in one thread of one process.
//!
//! ```text
//! weft_btl::conformance_suite!(between_ranks: |job| Box::new(MyModule::open(job).unwrap()));
//! ```
//!
//! A transport that reaches only its own rank says `loopback:` instead. Cases for `put` and `get`
//! run when the module's attributes offer them.

pub mod fragments;
pub mod links;
pub mod sleeping;
pub mod transfers;
mod world;

pub use world::{End, Fragment, Log, Subject, World, pattern};

/// Makes a `#[test]` of each case in [`conformance`](crate::conformance) that applies.
#[macro_export]
macro_rules! conformance_suite {
    (loopback: $open:expr) => {
        $crate::conformance_suite!(@every_transport $open, true);
    };
    (between_ranks: $open:expr) => {
        $crate::conformance_suite!(@every_transport $open, false);
        $crate::conformance_suite!(@cases
            links::crossed_connects_make_one_link,
            links::connecting_again_changes_nothing,
            links::several_peers_are_told_apart,
            links::a_disconnect_is_heard_after_the_last_fragment,
            links::a_peer_that_vanishes_raises_the_alarm,
            links::a_peer_that_is_gone_cannot_be_connected,
            links::another_jobs_secret_is_refused,
            sleeping::a_stalled_sender_raises_the_alarm,
        );
    };
    (@every_transport $open:expr, $loopback:expr) => {
        const SUBJECT: $crate::conformance::Subject =
            $crate::conformance::Subject { open: $open, loopback: $loopback };
        $crate::conformance_suite!(@cases
            fragments::every_size_arrives_intact,
            fragments::an_overlong_fragment_is_refused,
            fragments::only_sending_sets_the_order_tag,
            fragments::a_tag_keeps_order_whatever_the_priority,
            fragments::a_tag_that_names_no_queue_is_refused,
            fragments::what_is_gone_or_flushed_needs_no_further_call,
            fragments::a_full_transport_refuses_and_loses_nothing,
            fragments::a_sink_that_has_had_enough_loses_nothing,
            links::nothing_is_sent_without_a_link,
            transfers::every_size_lands_in_its_range,
            transfers::many_transfers_each_complete_once,
            transfers::a_fragment_under_a_puts_tag_finds_the_data_landed,
            transfers::a_bad_local_key_touches_nothing,
            transfers::a_bad_remote_key_touches_nothing,
            transfers::operations_not_on_offer_are_refused,
            sleeping::an_arrival_wakes_the_sleeper,
            sleeping::an_arrival_just_before_arming_is_not_missed,
            sleeping::polling_does_not_disarm,
            sleeping::a_completion_wakes_the_sleeper,
            sleeping::room_wakes_a_refused_sender,
            sleeping::an_idle_module_lets_its_owner_sleep,
        );
    };
    (@cases $($topic:ident::$case:ident,)*) => {
        $(
            #[test]
            fn $case() {
                $crate::conformance::$topic::$case(SUBJECT);
            }
        )*
    };
}
