//! The transport on a real verbs device. `make test` runs these in the RDMA guest; on a host with
//! an adapter, run `cargo test -p weft-btl-openib --test device`.
//!
//! Skip `not_iwarp` or `only_iwarp`, according to the device.

mod links;
mod registration;
mod split;

use weft_btl::conformance::Subject;
use weft_btl::{Btl, Component, Job};
use weft_btl_openib::Openib;
use weft_mca::Settings;

/// The module of the first port. Names lack `btl_openib_`, unless they begin with `mpi_`.
fn open(job: &Job, parameters: &[(&str, &str)]) -> Box<dyn Btl> {
    let mut settings = Settings::from_pairs([("btl", "openib"), ("btl_openib_max_btls", "1")]);
    for (name, value) in parameters {
        let prefix = if name.starts_with("mpi_") { "" } else { "btl_openib_" };
        settings.set(&format!("{prefix}{name}"), value);
    }
    Openib::open(job, &settings).unwrap().remove(0)
}

/// A transport with these parameters, to hand to a case of the conformance suite.
macro_rules! subject {
    ($($name:ident = $value:expr),*) => {
        weft_btl::conformance::Subject {
            open: |job| $crate::open(job, &[$((stringify!($name), $value)),*]),
            loopback: false,
        }
    };
}
use subject;

/// Runs the cases of the conformance suite that a setting bears on.
macro_rules! cases {
    ($subject:expr; $($topic:ident::$case:ident),* $(,)?) => {$(
        #[test]
        fn $case() {
            weft_btl::conformance::$topic::$case($subject);
        }
    )*};
}

const DEFAULTS: Subject = subject!();

mod defaults {
    weft_btl::conformance_suite!(between_ranks: |job| crate::open(job, &[]));
}

/// Credits run out at almost every step.
mod few_credits {
    cases!(subject!(receive_queues = "P,128,2:P,8192,3,2,1", max_inline_data = "0");
        fragments::a_tag_keeps_order_whatever_the_priority,
        fragments::a_full_transport_refuses_and_loses_nothing,
        transfers::many_transfers_each_complete_once,
        sleeping::room_wakes_a_refused_sender,
        sleeping::a_stalled_sender_raises_the_alarm,
        sleeping::an_idle_module_lets_its_owner_sleep,
    );
}

mod rings {
    cases!(subject!(use_eager_rdma = "1", eager_rdma_threshold = "0", eager_rdma_num = "4");
        fragments::every_size_arrives_intact,
        links::several_peers_are_told_apart,
        links::a_disconnect_is_heard_after_the_last_fragment,
        sleeping::an_arrival_wakes_the_sleeper,
        sleeping::an_arrival_just_before_arming_is_not_missed,
        sleeping::polling_does_not_disarm,
        sleeping::an_idle_module_lets_its_owner_sleep,
    );
}

mod only_iwarp {
    use std::time::{Duration, Instant};
    use weft_btl::Priority;
    use weft_btl::conformance::{Fragment, World};

    /// siw gives up on a call after ten seconds.
    #[test]
    fn a_rank_that_is_slow_to_answer_is_called_again() {
        let (mut world, start) = (World::apart(crate::DEFAULTS), Instant::now());
        assert!(world.connect(0, 1));
        while start.elapsed() < Duration::from_secs(11) {
            world.sender().wakes_within(Duration::from_millis(100));
            world.sender().attend();
        }
        world.link();
        let fragment = Fragment::numbered(0, 0, 8);
        world.send(world.descriptor(Priority::Bulk), &fragment);
        world.expect(&[fragment]);
    }
}

mod not_iwarp {
    /// How InfiniBand ports without an IP address connect.
    mod datagrams {
        cases!(subject!(cpc_include = "udcm");
            links::crossed_connects_make_one_link,
            links::several_peers_are_told_apart,
            links::a_peer_that_vanishes_raises_the_alarm,
            transfers::a_fragment_under_a_puts_tag_finds_the_data_landed,
        );
        // Nothing answers these calls.
        cases!(subject!(cpc_include = "udcm", connect_timeout = "1");
            links::a_peer_that_is_gone_cannot_be_connected,
            links::another_jobs_secret_is_refused,
        );
    }

    mod open_mpis_queues {
        cases!(subject!(receive_queues =
                "P,128,256,192,128:S,2048,256,128,32:S,12288,256,128,32:S,65536,256,128,32");
            fragments::every_size_arrives_intact,
            sleeping::a_stalled_sender_raises_the_alarm,
        );
    }
}
