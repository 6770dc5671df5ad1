//! The C interface: its ABI, point-to-point, and a short part of the outside suites.
//!
//! `WEFT_TEST_BTL=openib` replaces the transports on which jobs run.

mod abi;
mod datatypes;
mod outside;
mod p2p;

fn transports() -> Vec<String> {
    let list = std::env::var("WEFT_TEST_BTL").unwrap_or("sm,tcp".into());
    list.split(',').map(String::from).collect()
}
