//! A module's links, found by peer or by queue pair.

use super::Link;
use rustc_hash::FxHashMap;
use weft_btl::{Rank, Refusal};

#[derive(Default)]
pub enum Standing {
    #[default]
    Unused,
    Live(Box<Link>),
    /// For good.
    Closed,
}

pub struct Links {
    by_peer: Box<[Standing]>,
    by_queue_pair: FxHashMap<u32, (Rank, u8)>,
}

impl Links {
    pub fn new(ranks: u32) -> Self {
        let by_peer = (0..ranks).map(|_| Standing::Unused).collect();
        Self { by_peer, by_queue_pair: FxHashMap::default() }
    }

    /// A rank outside the job counts as closed.
    pub fn standing(&self, peer: Rank) -> &Standing {
        self.by_peer.get(peer as usize).unwrap_or(&Standing::Closed)
    }

    #[inline]
    pub fn get(&mut self, peer: Rank) -> Option<&mut Link> {
        match self.by_peer.get_mut(peer as usize)? {
            Standing::Live(link) => Some(link),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn usable(&mut self, peer: Rank) -> Result<&mut Link, Refusal> {
        self.get(peer).filter(|link| link.is_usable()).ok_or(Refusal::NotConnected)
    }

    /// The link that a queue pair belongs to, and which of its lanes it is.
    #[inline(always)]
    pub fn owner(&mut self, queue_pair: u32) -> Option<(&mut Link, usize)> {
        let &(peer, lane) = self.by_queue_pair.get(&queue_pair)?;
        Some((self.get(peer)?, lane.into()))
    }

    /// The peers that have a link, in no particular order.
    pub fn peers(&self) -> Vec<Rank> {
        self.by_queue_pair.values().filter(|(_, lane)| *lane == 0).map(|&(peer, _)| peer).collect()
    }

    pub fn insert(&mut self, link: Link) {
        let peer = link.peer;
        for (lane, index) in link.lanes.iter().zip(0..) {
            self.by_queue_pair.insert(lane.queue_pair.number(), (peer, index));
        }
        self.by_peer[peer as usize] = Standing::Live(Box::new(link));
    }

    /// Lets a peer that has just been closed be connected after all.
    pub fn reopen(&mut self, peer: Rank) {
        self.by_peer[peer as usize] = Standing::Unused;
    }

    /// Takes out the peer's link, if it has one, and leaves it closed.
    pub fn close(&mut self, peer: Rank) -> Option<Box<Link>> {
        let standing = std::mem::replace(self.by_peer.get_mut(peer as usize)?, Standing::Closed);
        let Standing::Live(link) = standing else { return None };
        for lane in &link.lanes {
            self.by_queue_pair.remove(&lane.queue_pair.number());
        }
        Some(link)
    }
}
