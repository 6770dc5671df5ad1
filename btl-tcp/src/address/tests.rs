use super::*;
use crate::tests::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

/// A host whose `n`th interface listens on port `100 * id + n`.
fn host<S: AsRef<str>>(id: u8, interfaces: &[S]) -> Address {
    let site = |(networks, port): (&S, u16)| Site {
        networks: networks.as_ref().split(' ').map(|network| network.parse().unwrap()).collect(),
        ports: vec![Ports { v4: port, v6: port }],
    };
    Address {
        host: [id; 16],
        sites: interfaces.iter().zip(100 * u16::from(id)..).map(site).collect(),
    }
}

fn plans(ours: &Address, peer: &Address, is_lower: bool) -> Vec<Option<Plan>> {
    let plan = |interface| ours.plan(Rail { interface, link: 0 }, peer, is_lower);
    (0..ours.sites.len()).map(plan).collect()
}

/// For each of our interfaces, where it dials. A star marks an address on a shared subnet.
fn targets(ours: &Address, peer: &Address) -> Vec<String> {
    let show = |route: &Route| format!("{}{}", route.to, route.from.map_or("", |_| "*"));
    let routes = plans(ours, peer, true).into_iter().map(|plan| plan.unwrap_or_default().routes);
    routes.map(|routes| routes.iter().map(show).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn shared_subnets_pair_off_and_a_duplicate_bridge_is_left_out() {
    let a = host(1, &["172.17.0.1/16", "10.0.0.1/24", "10.1.0.1/24 fd00::1/64"]);
    let b = host(2, &["10.1.0.2/24 fd00::2/64", "172.17.0.1/16", "10.0.0.2/24"]);
    assert_eq!(targets(&a, &b), ["", "10.0.0.2:202*", "10.1.0.2:200* [fd00::2]:200*"]);
    let first = plans(&a, &b, true).remove(1).unwrap();
    assert_eq!(first.duplicates, ["172.17.0.1".parse::<IpAddr>().unwrap()]);
}

#[test]
fn a_routed_address_is_tried_even_beside_a_subnet_that_only_looks_shared() {
    let a = host(1, &["10.1.0.1/24", "172.17.0.1/16"]);
    assert_eq!(targets(&a, &host(2, &["10.2.0.1/24"])), ["10.2.0.1:200", ""]);
    let b = host(2, &["10.2.0.1/24", "172.17.0.2/16"]);
    assert_eq!(targets(&a, &b), ["", "172.17.0.2:201* 10.2.0.1:201"]);
}

#[test]
fn another_hosts_loopback_is_never_dialled() {
    assert_eq!(targets(&host(1, &["10.0.0.1/24"]), &host(2, &["127.0.0.1/32"])), [""]);
}

fn any_host(id: u8) -> impl Strategy<Value = Address> {
    let network = (0..3, 1..4, prop::sample::select(vec![8, 24, 32]))
        .prop_map(|(subnet, last, prefix)| format!("10.0.{subnet}.{last}/{prefix}"));
    let interface = vec(network, 1..3).prop_map(|networks| networks.join(" "));
    vec(interface, 1..5).prop_map(move |interfaces| host(id, &interfaces))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_ends_pair_alike_and_every_distinct_address_is_tried(a in any_host(1), b in any_host(2)) {
        let (forth, back) = (plans(&a, &b, true), plans(&b, &a, false));
        let mut tried = Vec::new();
        for (ours, plan) in (100..).zip(forth) {
            for route in plan.unwrap_or_default().routes {
                let partner = back[usize::from(route.to.port() - 200)].as_ref().unwrap();
                prop_assert!(partner.routes.iter().all(|back| back.to.port() == ours));
                tried.push(route.to.ip());
            }
        }
        prop_assert!(b.ips().all(|ip| tried.contains(&ip) != a.has(ip)));
    }

    #[test]
    fn a_damaged_address_is_refused_or_harmless(
        a in any_host(1),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
    ) {
        let mut bytes = a.encode();
        prop_assert_eq!(Address::decode(&bytes), Some(a.clone()));
        prop_assert_eq!(Address::decode(&bytes[..bytes.len() - 1]), None);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Some(damaged) = Address::decode(&bytes) {
            let plans = plans(&a, &damaged, true).into_iter().flatten();
            let mut routes = plans.flat_map(|plan| plan.routes);
            prop_assert!(routes.all(|route| damaged.has(route.to.ip())));
        }
    }
}
