//! The tcp transport over real sockets.

use weft_btl::{Btl, Component, Job};
use weft_btl_tcp::Tcp;
use weft_mca::Settings;

fn open(job: &Job, settings: &[(&str, &str)]) -> Vec<Box<dyn Btl>> {
    Tcp::open(job, &Settings::from_pairs(settings.iter().copied())).unwrap()
}

mod conformance {
    weft_btl::conformance_suite!(between_ranks: |job| crate::open(job, &[]).remove(0));
}

/// Small buffers cut every frame at every place, and keep the backlog in use.
mod conformance_with_small_buffers {
    const SETTINGS: &[(&str, &str)] = &[("btl_tcp_sndbuf", "16k"), ("btl_tcp_rcvbuf", "128k")];
    weft_btl::conformance_suite!(between_ranks: |job| crate::open(job, SETTINGS).remove(0));
}
