//! Messages that wait for a receive. A receive gets the earliest that it accepts.

use super::chain::{Chain, END, Link};
use super::{CLASSES, Filter, SHORT_QUEUE};
use crate::Envelope;
use crate::slots::{Id, Slots};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const BUCKETS_PER_MESSAGE: usize = 2;
/// The bit of [`Node::chained`] for the order of arrival. Those below it are the classes'.
const ARRIVALS: u8 = 1 << CLASSES;

struct Node<T> {
    envelope: Envelope,
    arrival: u64,
    /// One bit for each chain that it is in. With none, the message has been set aside.
    chained: u8,
    message: T,
}

/// One class's view of the messages. It is brought up to date only when that class is searched.
struct Index {
    /// Each chains, in order of arrival, the messages that hash to it. Their number is a power of two.
    buckets: Vec<Chain>,
    links: Vec<Link>,
    /// The latest message in the buckets; all earlier ones are there too.
    latest: u32,
}

impl Index {
    #[inline(always)]
    fn bucket(&mut self, filter: Filter) -> (&mut Chain, &mut [Link]) {
        let place = FxBuildHasher.hash_one(filter) as usize & (self.buckets.len() - 1);
        (&mut self.buckets[place], &mut self.links)
    }
}

pub(crate) struct Unexpected<T> {
    nodes: Slots<Node<T>>,
    arrivals: Chain,
    /// One for each slot of `nodes`.
    links: Vec<Link>,
    arrived: u64,
    indices: [Index; CLASSES],
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        let index = |_| Index { buckets: Vec::new(), links: Vec::new(), latest: END };
        Self {
            nodes: Slots::default(),
            arrivals: Chain::EMPTY,
            links: Vec::new(),
            arrived: 0,
            indices: std::array::from_fn(index),
        }
    }
}

impl<T> Unexpected<T> {
    /// What one message takes up here with one class's index, apart from its payload.
    pub const FOOTPRINT: usize =
        size_of::<(Id, Node<T>, [Link; 2], [Chain; BUCKETS_PER_MESSAGE])>();

    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: T) -> Id {
        self.push_with(envelope, || message)
    }

    /// Queues a message that is made in its place.
    #[inline(always)]
    pub fn push_with(&mut self, envelope: Envelope, make: impl FnOnce() -> T) -> Id {
        let arrival = self.arrived;
        let id = self.nodes.insert_with(
            #[inline(always)]
            || Node { envelope, arrival, chained: ARRIVALS, message: make() },
        );
        self.arrived += 1;
        if id.index() as usize == self.links.len() {
            self.links.push(Link::LOOSE);
        }
        self.arrivals.push(&mut self.links, id.index());
        id
    }

    /// The earliest message that `wanted` accepts. It stays where it is.
    #[inline(always)]
    pub fn find(&mut self, wanted: Envelope) -> Option<Id> {
        if self.is_empty() { None } else { self.search(wanted.context, wanted.label()) }
    }

    /// Whether there is none, apart from those that are set aside.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.arrivals.first == END
    }

    /// It takes the envelope as two words, so that they come in registers.
    #[inline(never)]
    fn search(&mut self, context: u64, label: u64) -> Option<Id> {
        let filter = Filter(Envelope::labelled(context, label));
        let class = filter.class();
        if self.indices[class].latest == END {
            let mut queue = self.arrivals.iter(&self.links);
            for _ in 0..SHORT_QUEUE {
                if let Some(id) = accepted(&mut self.nodes, queue.next()?, filter) {
                    return Some(id);
                }
            }
        }
        if self.indices[class].links.len() < self.links.len() {
            self.start_afresh(class);
        }
        let (bucket, links) = self.indices[class].bucket(filter);
        let indexed = bucket.iter(links).find_map(|node| accepted(&mut self.nodes, node, filter));
        indexed.or_else(|| self.index_until(filter))
    }

    /// Empties an index, and gives it room for all messages.
    #[cold]
    fn start_afresh(&mut self, class: usize) {
        for node in self.arrivals.iter(&self.links) {
            self.nodes.at(node).1.chained &= !(1 << class);
        }
        let room = self.links.len().next_power_of_two();
        let buckets = vec![Chain::EMPTY; BUCKETS_PER_MESSAGE * room];
        self.indices[class] = Index { buckets, links: vec![Link::LOOSE; room], latest: END };
    }

    /// Hashes messages in order of arrival until `filter` accepts one.
    #[inline(never)]
    fn index_until(&mut self, filter: Filter) -> Option<Id> {
        let class = filter.class();
        let index = &mut self.indices[class];
        let first = *self.arrivals.after(&mut self.links, index.latest);
        for place in (Chain { first, ..self.arrivals }).iter(&self.links) {
            let (id, node) = self.nodes.at(place);
            if filter.accepts(node.envelope) {
                return Some(id);
            }
            node.chained |= 1 << class;
            let (bucket, links) = index.bucket(Filter::accepting(node.envelope, class));
            bucket.push(links, place);
            index.latest = place;
        }
        None
    }

    /// How many messages have ever been pushed.
    #[inline]
    pub fn arrived(&self) -> u64 {
        self.arrived
    }

    /// Those that were pushed after the first `count` and are not set aside, in order.
    pub fn since(&mut self, count: u64) -> Vec<Id> {
        let (mut found, mut place) = (Vec::new(), self.arrivals.last);
        while place != END
            && let (id, node) = self.nodes.at(place)
            && node.arrival >= count
        {
            found.push(id);
            place = self.links[place as usize].before;
        }
        found.reverse();
        found
    }

    /// A message that is not set aside and that `chosen` accepts, searched for from both ends.
    pub fn find_by(&mut self, chosen: impl Fn(&T) -> bool) -> Option<Id> {
        let Chain { mut first, mut last } = self.arrivals;
        while first != END {
            for end in [first, last] {
                let (id, node) = self.nodes.at(end);
                if chosen(&node.message) {
                    return Some(id);
                }
            }
            (first, last) = (self.links[first as usize].after, self.links[last as usize].before);
        }
        None
    }

    #[inline]
    pub fn get(&mut self, id: Id) -> Option<(Envelope, &mut T)> {
        self.nodes.get_mut(id).map(|node| (node.envelope, &mut node.message))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Envelope, &T)> {
        self.nodes.iter().map(|(_, node)| (node.envelope, &node.message))
    }

    pub fn is_set_aside(&self, id: Id) -> bool {
        self.nodes.get(id).is_some_and(|node| node.chained == 0)
    }

    /// Hides a message from searches, but keeps it.
    #[inline(always)]
    pub fn set_aside(&mut self, id: Id) {
        let (node, place) = (&mut self.nodes[id], id.index());
        let chained = std::mem::take(&mut node.chained);
        if chained != 0 {
            self.arrivals.remove(&mut self.links, place);
        }
        let mut classes = chained & !ARRIVALS;
        while classes != 0 {
            let class = classes.trailing_zeros() as usize;
            classes &= classes - 1;
            let index = &mut self.indices[class];
            if index.latest == place {
                index.latest = self.links[place as usize].before;
            }
            let (bucket, links) = index.bucket(Filter::accepting(node.envelope, class));
            bucket.remove(links, place);
        }
    }

    /// Returns a message that was set aside to its place in the order of arrival.
    pub fn put_back(&mut self, id: Id) {
        let Node { arrival, envelope, .. } = self.nodes[id];
        let mut chained = ARRIVALS;
        let mut is_later = |other| self.nodes.at(other).1.arrival > arrival;
        self.arrivals.insert(&mut self.links, id.index(), &mut is_later);
        for (class, index) in self.indices.iter_mut().enumerate() {
            if index.latest != END && is_later(index.latest) {
                let (bucket, links) = index.bucket(Filter::accepting(envelope, class));
                bucket.insert(links, id.index(), &mut is_later);
                chained |= 1 << class;
            }
        }
        self.nodes[id].chained = chained;
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> (Envelope, T) {
        self.set_aside(id);
        let node = self.nodes.remove(id).expect("it was just set aside");
        (node.envelope, node.message)
    }
}

#[inline(always)]
fn accepted<T>(nodes: &mut Slots<Node<T>>, place: u32, filter: Filter) -> Option<Id> {
    let (id, node) = nodes.at(place);
    filter.accepts(node.envelope).then_some(id)
}
