//! The conformance suite, and all else that crosses, on both sides of the plugin boundary.

use weft_btl::conformance::World;
use weft_btl::plugin::{Entry, Plugin};
use weft_btl::{Btl, Component, Device, Fact, Job, Linked, Provider, Unusable};
use weft_mca::{Error, Settings};

fn first_module(plugin: Plugin, job: &Job) -> Box<dyn Btl> {
    plugin.open(job, &Settings::default()).unwrap().remove(0)
}

fn through_table<C: Component>() -> Plugin {
    Plugin::linked(const { &Entry::of::<C>() })
}

fn example() -> Plugin {
    let path = weft_tests::example_plugin();
    // SAFETY: cargo has just built this file from the crate under test.
    unsafe { Plugin::load(path) }.unwrap()
}

mod self_through_the_table {
    use super::*;

    weft_btl::conformance_suite!(loopback: |job| {
        first_module(through_table::<weft_btl_self::Loopback>(), job)
    });
}

/// Only a transport between ranks has a peer to lose.
mod tcp_through_the_table {
    use super::*;

    weft_btl::conformance_suite!(between_ranks: |job| {
        first_module(through_table::<weft_btl_tcp::Tcp>(), job)
    });
}

mod example_through_dlopen {
    use super::*;

    weft_btl::conformance_suite!(loopback: |job| first_module(example(), job));
}

#[test]
fn a_plugin_declares_its_parameters_and_learns_their_sources() {
    let settings = Settings::from_pairs([("btl_example_datagram_size", "1k")]);
    let plugin = example();
    assert_eq!(plugin.name(), "example");

    let size = plugin.parameters(&settings).unwrap().remove(0);
    assert_eq!(size.declaration.name, "btl_example_max_send_size");
    assert_eq!((size.default.as_str(), size.value.as_str()), ("8192", "1024"));
    assert_eq!(size.setting.as_ref(), settings.iter().next());
    assert_eq!(plugin.open(&World::job(1), &settings).unwrap()[0].attributes().max_send_size, 1024);
}

#[test]
fn a_plugin_refuses_a_value_out_of_range() {
    let settings = Settings::from_pairs([("btl_example_max_send_size", "1m")]);
    let size = example().parameters(&settings).unwrap().remove(0);
    assert!(matches!(size.error, Some(Error::Invalid { reason, .. }) if reason.contains("32768")));
    assert!(matches!(example().open(&World::job(1), &settings), Err(Unusable::Misconfigured(_))));
}

#[test]
fn log_lines_reach_the_hosts_subscriber() {
    let (sender, lines) = std::sync::mpsc::channel();
    weft_mca::log_lines(tracing::Level::INFO, move |level, line| {
        sender.send((level, line.to_owned())).ok();
    });
    example()
        .open(&World::job(1), &Settings::from_pairs([("btl_example_max_send_size", "3k")]))
        .unwrap();
    let expected = (tracing::Level::INFO, "example sends datagrams of up to 3.0 KiB".to_owned());
    assert!(lines.try_iter().any(|line| line == expected));
}

struct Faulty;

impl Component for Faulty {
    const NAME: &'static str = "faulty";
    type Params = ();

    fn open(_: &Job, _: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        panic!("this component never opens");
    }

    fn check(_: &Settings) -> Result<(), Unusable> {
        Err(Unusable::Misconfigured("nothing pleases it".into()))
    }

    fn devices(_: &Settings) -> Result<Vec<Device>, Unusable> {
        let mtu = Fact { name: "mtu".into(), value: "4k".into(), source: "a.ini:3".into() };
        Ok(vec![Device { name: "dev0".into(), facts: vec![mtu] }])
    }
}

#[test]
fn a_panic_while_opening_becomes_an_error() {
    let opened = through_table::<Faulty>().open(&World::job(1), &Settings::default());
    assert!(matches!(opened, Err(Unusable::Absent(reason)) if reason.contains("panicked")));
}

#[test]
fn checks_and_devices_cross_unchanged() {
    let (plugin, linked, none) =
        (through_table::<Faulty>(), Linked::<Faulty>::PROVIDER, Settings::default());
    assert_eq!(plugin.check(&none), linked.check(&none));
    assert_eq!(plugin.devices(&none), linked.devices(&none));
}
