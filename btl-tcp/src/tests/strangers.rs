//! Connections to a module's own port that do not come from its job.

use super::{listening_address, pair};
use crate::socket::with_descriptor;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use weft_btl::conformance::{Fragment, World, pattern};
use weft_btl::{Priority, Sweep};

/// Calls the receiver and says `words`.
fn stranger(world: &mut World, words: &[u8]) -> TcpStream {
    let address = listening_address(world.receiver());
    let mut stream = with_descriptor(|| TcpStream::connect(address)).unwrap();
    stream.write_all(words).unwrap();
    stream.set_nonblocking(true).unwrap();
    world.receiver().turn(Sweep::Full);
    stream
}

fn is_dropped(mut stream: &TcpStream) -> bool {
    match stream.read_to_end(&mut Vec::new()) {
        Ok(_) => true,
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    }
}

fn assert_traffic_flows(world: &mut World) {
    let fragment = Fragment::numbered(0, 0, 1000);
    world.send(world.descriptor(Priority::High), &fragment);
    world.expect(&[fragment]);
    assert!(world.ends.iter().all(|end| end.log.lost.is_empty() && end.log.connected.len() == 1));
}

#[test]
fn those_who_close_babble_or_stall_are_dropped() {
    let mut world = pair(&[("btl_tcp_connect_timeout", "1")]);
    world.link();
    drop(stranger(&mut world, b""));
    let words: [&[u8]; _] = [b"", b"Wft2\x01\0\0\0", b"GET / HTTP/1.1\r\n\r\n", &pattern(1, 5000)];
    let strangers = words.map(|words| stranger(&mut world, words));
    assert_traffic_flows(&mut world);
    world.until(|_| strangers.iter().all(is_dropped));
    assert_traffic_flows(&mut world);
}

#[test]
fn a_crowd_is_capped_and_keeps_no_peer_out() {
    let mut world = pair(&[("btl_tcp_connect_timeout", "3600")]);
    let mut crowd: Vec<_> = (0..1000).map(|_| stranger(&mut world, b"")).collect();
    assert!(world.connect(0, 1));
    crowd.extend((0..1000).map(|_| stranger(&mut world, b"Wft2")));
    world.link();
    assert_traffic_flows(&mut world);
    world.until(|_| crowd.iter().filter(|stream| !is_dropped(stream)).count() <= 64);
}

#[test]
fn a_peer_that_is_dropped_unheard_calls_again() {
    let mut world = pair(&[]);
    let address = listening_address(world.receiver());
    let published = world.receiver().btl.address().to_vec();
    // Its calls reach a listener of ours that hangs up, as a crowded rank would.
    let rude = std::net::TcpListener::bind((address.ip(), 0)).unwrap();
    let mut detour = crate::address::Address::decode(&published).unwrap();
    detour.sites[0].ports[0].v4 = rude.local_addr().unwrap().port();
    rude.set_nonblocking(true).unwrap();
    assert!(world.sender().connect(1, &detour.encode()));
    let mut calls = 0;
    world.spin(|world| {
        world.sender().turn(Sweep::Full);
        calls += usize::from(rude.accept().is_ok());
        calls == 3
    });
    assert_eq!(world.sender().log.lost, []);
    assert!(world.connect(1, 0));
    world.link();
    assert_traffic_flows(&mut world);
}
