//! A table of registered memory, for transports that have no adapter to check keys for them.

use crate::{Access, Key, Refusal, Span};
use slab::Slab;

/// The live registrations of one module.
///
/// A key is `[generation << 32 | index, address, length]`, and is honoured only while it equals
/// the one that was handed out, so neither a stale key nor a made-up one reaches memory.
#[derive(Default)]
pub struct Regions {
    live: Slab<(Key, Access)>,
    generation: u32,
}

impl Regions {
    /// Records `memory` and names it.
    pub fn insert(&mut self, memory: Span, access: Access) -> Key {
        self.generation = self.generation.checked_add(1).unwrap_or(1); // An all-zero key is never valid.
        let slot = u64::from(self.generation) << 32 | self.live.vacant_key() as u64;
        let key = Key([slot, memory.address as u64, memory.len as u64]);
        self.live.insert((key, access));
        key
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// Revokes `key`. One that is not live is ignored.
    pub fn remove(&mut self, key: Key) {
        if self.access(key).is_some() {
            self.live.remove(index(key));
        }
    }

    /// The `len` bytes at `offset` in `key`'s region, if it is live, holds them and allows `needed`.
    pub fn find(
        &self,
        key: Key,
        offset: usize,
        len: usize,
        needed: Access,
    ) -> Result<Span, Refusal> {
        Self::resolve(key, self.access(key), (offset, len), needed)
    }

    /// Like [`find`](Self::find), for a key whose owner has `granted` this access, if any.
    pub fn resolve(
        key: Key,
        granted: Option<Access>,
        (offset, len): (usize, usize),
        needed: Access,
    ) -> Result<Span, Refusal> {
        let Key([_, address, whole]) = key;
        granted
            .filter(|&granted| granted == Access::ReadWrite || needed == Access::Read)
            .and_then(|_| Span { address: address as usize, len: whole as usize }.part(offset, len))
            .ok_or(Refusal::BadKey)
    }

    fn access(&self, key: Key) -> Option<Access> {
        self.live.get(index(key)).filter(|(live, _)| *live == key).map(|&(_, access)| access)
    }
}

fn index(key: Key) -> usize {
    key.0[0] as u32 as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: Span = Span { address: 0x1000, len: 0x1000 };

    #[test]
    fn a_key_reaches_only_its_own_range_and_access() {
        let mut regions = Regions::default();
        let key = regions.insert(PAGE, Access::Read);
        assert_eq!(regions.find(key, 8, 16, Access::Read), Ok(Span { address: 0x1008, len: 16 }));
        assert_eq!(regions.find(key, 8, 16, Access::ReadWrite), Err(Refusal::BadKey));
        assert_eq!(regions.find(key, 1, PAGE.len, Access::Read), Err(Refusal::BadKey));
        assert_eq!(regions.find(key, usize::MAX, 2, Access::Read), Err(Refusal::BadKey));
        let widened = Key([key.0[0], key.0[1], u64::MAX]);
        assert_eq!(regions.find(widened, 0, 1, Access::Read), Err(Refusal::BadKey));
    }

    #[test]
    fn a_revoked_key_stays_dead_when_its_slot_is_reused() {
        let mut regions = Regions::default();
        let old = regions.insert(PAGE, Access::ReadWrite);
        regions.remove(old);
        let new = regions.insert(PAGE, Access::ReadWrite);
        regions.remove(old);
        assert_eq!(regions.find(old, 0, 1, Access::Read), Err(Refusal::BadKey));
        assert_eq!(regions.find(new, 0, PAGE.len, Access::ReadWrite), Ok(PAGE));
    }
}
