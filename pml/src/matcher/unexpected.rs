//! Messages that wait for a receive. A receive gets the earliest that it accepts.

use super::{CLASSES, Filter, SHORT_QUEUE};
use crate::slots::{Id, Slots};
use crate::{Envelope, out_of_line};
use rustc_hash::FxHashMap;

const END: u32 = u32::MAX;
/// The link that chains all messages in order of arrival. The others chain each class's lines.
const ARRIVALS: usize = CLASSES;

#[derive(Clone, Copy)]
struct Link {
    before: u32,
    after: u32,
}

#[derive(Clone, Copy)]
struct Chain {
    first: u32,
    last: u32,
}

struct Node<T> {
    envelope: Envelope,
    arrival: u64,
    links: [Link; CLASSES + 1],
    /// One bit for each link that is in use. With none, the message has been set aside.
    linked: u8,
    message: T,
}

/// One class's view of the messages. It is brought up to date only when that class is searched.
struct Index {
    lines: FxHashMap<Filter, Chain>,
    /// The latest message in `lines`; all earlier ones are there too.
    latest: u32,
}

pub(crate) struct Unexpected<T> {
    nodes: Slots<Node<T>>,
    arrivals: Chain,
    arrived: u64,
    indices: [Index; CLASSES],
}

impl Chain {
    const EMPTY: Self = Self { first: END, last: END };

    /// Puts `node` behind `before`, or at the front if that is `END`.
    #[inline]
    fn insert<T>(&mut self, nodes: &mut Slots<Node<T>>, link: usize, before: u32, node: u32) {
        let after = std::mem::replace(self.after(nodes, link, before), node);
        *self.before(nodes, link, after) = node;
        let (_, node) = nodes.at(node);
        node.links[link] = Link { before, after };
        node.linked |= 1 << link;
    }

    #[inline]
    fn unlink<T>(&mut self, nodes: &mut Slots<Node<T>>, link: usize, place: Link) {
        *self.after(nodes, link, place.before) = place.after;
        *self.before(nodes, link, place.after) = place.before;
    }

    #[inline]
    fn after<'a, T>(
        &'a mut self,
        nodes: &'a mut Slots<Node<T>>,
        link: usize,
        of: u32,
    ) -> &'a mut u32 {
        if of == END { &mut self.first } else { &mut nodes.at(of).1.links[link].after }
    }

    #[inline]
    fn before<'a, T>(
        &'a mut self,
        nodes: &'a mut Slots<Node<T>>,
        link: usize,
        of: u32,
    ) -> &'a mut u32 {
        if of == END { &mut self.last } else { &mut nodes.at(of).1.links[link].before }
    }
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self {
            nodes: Slots::default(),
            arrivals: Chain::EMPTY,
            arrived: 0,
            indices: std::array::from_fn(|_| Index { lines: FxHashMap::default(), latest: END }),
        }
    }
}

impl<T> Unexpected<T> {
    /// What one message takes up here, apart from its payload.
    pub const FOOTPRINT: usize = size_of::<Node<T>>() + size_of::<Id>();

    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: T) -> Id {
        self.push_with(envelope, || message)
    }

    /// Queues a message that is made in its place.
    #[inline(always)]
    pub fn push_with(&mut self, envelope: Envelope, make: impl FnOnce() -> T) -> Id {
        let (arrival, before) = (self.arrived, self.arrivals.last);
        let id = self.nodes.insert_with(|| {
            let links = [Link { before, after: END }; CLASSES + 1];
            Node { envelope, arrival, links, linked: 1 << ARRIVALS, message: make() }
        });
        self.arrived += 1;
        *self.arrivals.after(&mut self.nodes, ARRIVALS, before) = id.index();
        self.arrivals.last = id.index();
        id
    }

    /// The earliest message that `wanted` accepts. It stays where it is.
    #[inline(always)]
    pub fn find(&mut self, wanted: Envelope) -> Option<Id> {
        if self.arrivals.first == END {
            None
        } else {
            out_of_line(move || self.search(Filter(wanted)))
        }
    }

    #[inline]
    fn search(&mut self, filter: Filter) -> Option<Id> {
        let class = filter.class();
        if self.indices[class].latest == END {
            let mut next = self.arrivals.first;
            for _ in 0..SHORT_QUEUE {
                let (id, node) = self.nodes.at(next);
                if filter.accepts(node.envelope) {
                    return Some(id);
                }
                next = Some(node.links[ARRIVALS].after).filter(|&after| after != END)?;
            }
        }
        if let Some(line) = self.indices[class].lines.get(&filter) {
            return Some(self.nodes.at(line.first).0);
        }
        self.index_until(filter)
    }

    /// Hashes messages in order of arrival until `filter` accepts one.
    fn index_until(&mut self, filter: Filter) -> Option<Id> {
        let class = filter.class();
        let index = &mut self.indices[class];
        loop {
            let next = *self.arrivals.after(&mut self.nodes, ARRIVALS, index.latest);
            if next == END {
                return None;
            }
            let (id, &mut Node { envelope, .. }) = self.nodes.at(next);
            if filter.accepts(envelope) {
                return Some(id);
            }
            let line =
                index.lines.entry(Filter::accepting(envelope, class)).or_insert(Chain::EMPTY);
            line.insert(&mut self.nodes, class, line.last, next);
            index.latest = next;
        }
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
            place = node.links[ARRIVALS].before;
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
            first = self.nodes.at(first).1.links[ARRIVALS].after;
            last = self.nodes.at(last).1.links[ARRIVALS].before;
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
        self.nodes.get(id).is_some_and(|node| node.linked == 0)
    }

    /// Hides a message from searches, but keeps it.
    #[inline(always)]
    pub fn set_aside(&mut self, id: Id) {
        let node = &mut self.nodes[id];
        let (place, linked) = (node.links[ARRIVALS], std::mem::take(&mut node.linked));
        if linked != 0 {
            self.arrivals.unlink(&mut self.nodes, ARRIVALS, place);
        }
        let mut classes = linked & !(1 << ARRIVALS);
        while classes != 0 {
            self.unindex(id, classes.trailing_zeros() as usize);
            classes &= classes - 1;
        }
    }

    #[inline]
    fn unindex(&mut self, id: Id, class: usize) {
        let (node, index) = (&self.nodes[id], &mut self.indices[class]);
        let (filter, place) = (Filter::accepting(node.envelope, class), node.links[class]);
        if index.latest == id.index() {
            index.latest = node.links[ARRIVALS].before;
        }
        if (place.before, place.after) == (END, END) {
            index.lines.remove(&filter);
        } else if let Some(line) = index.lines.get_mut(&filter) {
            line.unlink(&mut self.nodes, class, place);
        }
    }

    /// Returns a message that was set aside to its place in the order of arrival.
    pub fn put_back(&mut self, id: Id) {
        let Node { arrival, envelope, .. } = self.nodes[id];
        let before = last_before(&mut self.nodes, self.arrivals, ARRIVALS, arrival);
        self.arrivals.insert(&mut self.nodes, ARRIVALS, before, id.index());
        for (class, index) in self.indices.iter_mut().enumerate() {
            if index.latest != END && self.nodes.at(index.latest).1.arrival > arrival {
                let filter = Filter::accepting(envelope, class);
                let line = index.lines.entry(filter).or_insert(Chain::EMPTY);
                let before = last_before(&mut self.nodes, *line, class, arrival);
                line.insert(&mut self.nodes, class, before, id.index());
            }
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> (Envelope, T) {
        self.set_aside(id);
        let node = self.nodes.remove(id).expect("it was just set aside");
        (node.envelope, node.message)
    }
}

/// The last node of `chain` that came before `arrival`, or `END`.
fn last_before<T>(nodes: &mut Slots<Node<T>>, chain: Chain, link: usize, arrival: u64) -> u32 {
    let (mut before, mut next) = (END, chain.first);
    while next != END && nodes.at(next).1.arrival < arrival {
        (before, next) = (next, nodes.at(next).1.links[link].after);
    }
    before
}
