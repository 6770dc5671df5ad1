//! Choosing the modules that serve a peer.

use super::{Active, Engine};
use crate::protocol::{Chore, ModuleId};
use weft_btl::Rank;

/// A module this many times slower than another active one is polled less often while spinning.
const SLUGGISH: u32 = 10;
const SLUGGISH_SKIP_MASK: u32 = 15;

impl Engine {
    pub(super) fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Connect(rank) => self.connect(rank),
            Chore::Activate(module) => self.activate(module),
            Chore::Disconnect(module, rank) => {
                self.transports[usize::from(module)].btl.disconnect(rank)
            }
            Chore::Deregister(it) => self.transports[usize::from(it.module)].btl.deregister(it.key),
            // Both ends learn of it, and one speaks.
            Chore::Warn(module, rank) if self.rank < rank => {
                let (component, reason) =
                    (self.transports[usize::from(module)].component.clone(), self.why_lost(rank));
                (self.warn)(&format!(
                    "one {component} rail between ranks {} and {rank} has failed, \
                     and its traffic has moved to the others ({reason})",
                    self.rank
                ));
            }
            Chore::Warn(..) => {}
            Chore::WarnOfHold(handler) => (self.warn)(&format!(
                "rank {} refuses active messages for handler {handler}, which is not registered: \
                 it holds {} MiB for such handlers already",
                self.rank,
                crate::HOLD_LIMIT >> 20
            )),
        }
    }

    fn connect(&mut self, rank: Rank) {
        let found = self.find_rails(rank);
        self.protocol.peers.get(rank).searching = false;
        match found {
            Ok(()) => self.protocol.review_rails(rank),
            Err(reason) => self.protocol.lose_peer(rank, reason),
        }
        self.log_choice(rank);
    }

    /// Starts links on the equals of the rail that the peer has begun or, if there is none, on the
    /// most exclusive modules that reach it and have not been tried.
    fn find_rails(&mut self, rank: Rank) -> Result<(), String> {
        let peer = self.protocol.peers.get(rank);
        match peer.rails.last().map(|rail| rail.attributes.exclusivity) {
            _ if peer.lost => return Ok(()),
            Some(level) => return self.connect_level(rank, level),
            None => {}
        }
        while let peer = self.protocol.peers.get(rank)
            && peer.rails.is_empty()
        {
            let levels = self.transports.iter().map(|transport| transport.attributes.exclusivity);
            let untried =
                levels.filter(|&level| peer.tried_down_to.is_none_or(|tried| level < tried));
            let level = match untried.max() {
                Some(level) => level,
                None if peer.failures.is_empty() => return Err(self.why_unreachable()),
                None => return Err("no other transport reaches it".into()),
            };
            peer.tried_down_to = Some(level);
            self.connect_level(rank, level)?;
        }
        Ok(())
    }

    fn connect_level(&mut self, rank: Rank, exclusivity: u32) -> Result<(), String> {
        for module in (0..=ModuleId::MAX).take(self.transports.len()) {
            let transport = &mut self.transports[usize::from(module)];
            if transport.attributes.exclusivity == exclusivity
                && self.protocol.peers.get(rank).rail(module).is_none()
                && let Some(address) = self.directory.address(rank, &transport.component)?
                && transport.btl.connect(rank, &address)
            {
                self.protocol.add_rail(rank, module, transport.attributes);
                self.activate(module);
            }
        }
        Ok(())
    }

    fn why_unreachable(&self) -> String {
        let mut components: Vec<&str> =
            self.transports.iter().map(|it| it.component.as_str()).collect();
        components.dedup();
        format!(
            "none of the transports in use ({}) reaches it; check that it is running, and that \
             `--mca btl` leaves both ranks a transport in common",
            components.join(", ")
        )
    }

    fn log_choice(&mut self, rank: Rank) {
        for rail in &self.protocol.peers.get(rank).rails {
            let component = &self.transports[usize::from(rail.module)].component;
            tracing::info!(target: "btl", "rank {} reaches rank {rank} by {component}", self.rank);
        }
    }

    fn activate(&mut self, module: ModuleId) {
        if self.active.iter().any(|active| active.module == module) {
            return;
        }
        self.active.push(Active { module, skip_mask: 0 });
        let latency =
            |active: &Active| self.transports[usize::from(active.module)].attributes.latency;
        let quickest =
            self.active.iter().map(latency).filter(|&latency| latency > 0).min().unwrap_or(0);
        for active in &mut self.active {
            let sluggish = latency(active) > quickest.saturating_mul(SLUGGISH);
            active.skip_mask = if sluggish { SLUGGISH_SKIP_MASK } else { 0 };
        }
    }
}
