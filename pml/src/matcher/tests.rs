//! The hashed queues against two plain lists.

use super::{Posted, Ticket, Unexpected};
use crate::slots::Id;
use crate::{ANY_SOURCE, ANY_TAG, Envelope};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
enum Step {
    Arrive(Envelope),
    Receive(Envelope),
    Claim(Envelope),
    PutBack(usize),
    Cancel(usize),
}

fn accepts(wanted: Envelope, sent: Envelope) -> bool {
    wanted.context == sent.context
        && [sent.source, ANY_SOURCE].contains(&wanted.source)
        && [sent.tag, ANY_TAG].contains(&wanted.tag)
}

fn envelope(wildcards: u32) -> impl Strategy<Value = Envelope> {
    let source = prop_oneof![8 => 0..3, wildcards => Just(ANY_SOURCE)];
    let tag = prop_oneof![8 => 0..6, wildcards => Just(ANY_TAG)];
    (0..2u64, source, tag).prop_map(|(context, source, tag)| Envelope { context, source, tag })
}

/// Runs of one kind of step, so that the queues grow long enough to be hashed.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let run = |step: BoxedStrategy<Step>, most| prop::collection::vec(step, 1..most);
    let runs = prop_oneof![
        4 => run(envelope(0).prop_map(Step::Arrive).boxed(), 40),
        4 => run(envelope(2).prop_map(Step::Receive).boxed(), 40),
        1 => run(envelope(4).prop_map(Step::Claim).boxed(), 5),
        1 => run(any::<usize>().prop_map(Step::PutBack).boxed(), 5),
        1 => run(any::<usize>().prop_map(Step::Cancel).boxed(), 5),
    ];
    prop::collection::vec(runs, 1..30).prop_map(|runs| runs.concat())
}

/// Both matchers side by side. Every message and receive is named by the step that made it.
#[derive(Default)]
struct Pair {
    posted: Posted<usize>,
    unexpected: Unexpected<usize>,
    plain_posted: Vec<(usize, Envelope, Ticket)>,
    plain_unexpected: Vec<(usize, Envelope)>,
    claimed: Vec<(usize, Envelope, Id)>,
}

impl Pair {
    fn find(&mut self, wanted: Envelope) -> Option<(usize, Envelope, Id)> {
        let place = self.plain_unexpected.iter().position(|&(_, sent)| accepts(wanted, sent));
        let expected = place.map(|place| self.plain_unexpected.remove(place));
        let id = self.unexpected.find(wanted);
        let found = id.and_then(|id| self.unexpected.get(id)).map(|(sent, name)| (*name, sent));
        assert_eq!(found, expected);
        found.zip(id).map(|((name, sent), id)| (name, sent, id))
    }

    fn take(&mut self, name: usize, step: &Step) {
        match *step {
            Step::Arrive(sent) => {
                let place = self.plain_posted.iter().position(|entry| accepts(entry.1, sent));
                let expected = place.map(|place| self.plain_posted.remove(place).0);
                assert!(expected.is_none() || !self.posted.surely_misses(sent));
                assert_eq!(self.posted.take(sent), expected);
                if expected.is_none() {
                    self.unexpected.push(sent, name);
                    self.plain_unexpected.push((name, sent));
                }
            }
            Step::Receive(wanted) => match self.find(wanted) {
                Some((name, sent, id)) => assert_eq!(self.unexpected.remove(id), (sent, name)),
                None => {
                    self.posted.post(wanted, |ticket| {
                        self.plain_posted.push((name, wanted, ticket));
                        name
                    });
                }
            },
            Step::Claim(wanted) => {
                if let Some(found) = self.find(wanted) {
                    self.unexpected.set_aside(found.2);
                    self.claimed.push(found);
                }
            }
            Step::PutBack(choice) if !self.claimed.is_empty() => {
                let (name, sent, id) = self.claimed.remove(choice % self.claimed.len());
                self.unexpected.put_back(id);
                self.plain_unexpected.push((name, sent));
                self.plain_unexpected.sort_by_key(|&(name, _)| name);
            }
            Step::Cancel(choice) if !self.plain_posted.is_empty() => {
                let (_, wanted, ticket) =
                    self.plain_posted.remove(choice % self.plain_posted.len());
                self.posted.withdraw(wanted, ticket);
            }
            Step::PutBack(_) | Step::Cancel(_) => {}
        }
        assert_eq!(self.posted.is_empty(), self.plain_posted.is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    })]

    #[test]
    fn the_matcher_agrees_with_plain_lists(steps in steps()) {
        let mut pair = Pair::default();
        for (name, step) in steps.iter().enumerate() {
            pair.take(name, step);
        }
    }
}
