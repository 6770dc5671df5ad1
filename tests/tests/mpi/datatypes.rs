//! Derived datatypes in whole jobs.

use weft_tests::{compile, mpirun};

use crate::transports;

#[test]
fn on_each_transport() {
    for btl in transports() {
        mpirun(2).mca("btl", &format!("{btl},self")).arg(compile("datatypes")).succeeds();
    }
}

#[test]
fn in_small_fragments_of_an_odd_size() {
    let job = mpirun(2).mca("btl", "tcp,self").mca("btl_tcp_eager_limit", "1021");
    job.mca("btl_tcp_max_send_size", "4093").arg(compile("datatypes")).isolated().succeeds();
}
