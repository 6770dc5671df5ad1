//! Registrations of the program's memory, and the cache of those whose pages cannot change.
//!
//! A registration holds on to pages, not addresses: after `munmap` or `madvise` it would serve
//! stale bytes. So one outlives its use only inside memory that the layer above has vouched for.

use crate::verbs::{self, Domain, Region, Remote, Rights, Slice};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use weft_btl::{Access, Key, Refusal, Span};

const MOST_CACHED: usize = 256;
/// A longer promise is registered piece by piece, since a message may use little of it.
const LONGEST_WHOLE: usize = 64 << 20;

/// The third word of a key: the adapter's key, a serial number, and this bit.
const WRITABLE: u64 = 1;

struct Cached {
    region: Arc<Region>,
    access: Access,
}

pub struct Registry {
    domain: Arc<Domain>,
    live: FxHashMap<[u64; 3], Arc<Region>>,
    serial: u32,
    /// How often each (address, length) has been promised.
    promises: BTreeMap<(usize, usize), usize>,
    /// The user has vouched for all memory.
    leave_pinned: bool,
    /// Least recently used first.
    cache: Vec<Cached>,
    cache_limit: usize,
}

impl Registry {
    pub fn new(domain: &Arc<Domain>, leave_pinned: bool, cache_limit: usize) -> Self {
        let (live, promises, cache) = Default::default();
        Self { domain: domain.clone(), live, serial: 0, promises, leave_pinned, cache, cache_limit }
    }

    pub fn register(&mut self, memory: Span, access: Access) -> verbs::Result<Key> {
        let region = match self.find_cached(memory, access) {
            Some(region) => region,
            None => self.make(memory, access).or_else(|_| {
                self.cache.clear();
                self.pin(memory, access)
            })?,
        };
        self.serial = self.serial.wrapping_add(2);
        let writable = if access == Access::ReadWrite { WRITABLE } else { 0 };
        let name = u64::from(region.remote().key) << 32 | u64::from(self.serial) | writable;
        let key = [memory.address as u64, memory.len as u64, name];
        self.live.insert(key, region);
        Ok(Key(key))
    }

    pub fn deregister(&mut self, key: Key) {
        self.live.remove(&key.0);
    }

    pub fn remember(&mut self, memory: Span) {
        *self.promises.entry((memory.address, memory.len)).or_default() += 1;
    }

    pub fn forget(&mut self, memory: Span) {
        let promise = (memory.address, memory.len);
        if let Some(count @ 2..) = self.promises.remove(&promise) {
            self.promises.insert(promise, count - 1);
        }
        let mut cache = std::mem::take(&mut self.cache);
        cache.retain(|cached| {
            let span = cached.region.span();
            !overlap(span, memory) || self.promise_around(span).is_some()
        });
        self.cache = cache;
    }

    /// Our end of a transfer.
    pub fn local(
        &self,
        key: Key,
        offset: usize,
        len: usize,
        needed: Access,
    ) -> Result<Slice, Refusal> {
        let region = self.live.get(&key.0).ok_or(Refusal::BadKey)?;
        Ok(region.slice(remote(key, offset, len, needed)?.address as usize, len))
    }

    fn find_cached(&mut self, memory: Span, access: Access) -> Option<Arc<Region>> {
        let serves = |cached: &Cached| {
            holds(cached.region.span(), memory)
                && (cached.access == access || access == Access::Read)
        };
        let position = self.cache.iter().rposition(serves)?;
        self.cache[position..].rotate_left(1);
        self.cache.last().map(|cached| cached.region.clone())
    }

    fn make(&mut self, memory: Span, access: Access) -> verbs::Result<Arc<Region>> {
        let promise = self.promise_around(memory).or(self.leave_pinned.then_some(memory));
        let Some(promise) = promise.filter(|_| memory.len <= self.cache_limit) else {
            return self.pin(memory, access);
        };
        let span =
            if promise.len <= LONGEST_WHOLE.min(self.cache_limit) { promise } else { memory };
        let mut total =
            span.len + self.cache.iter().map(|old| old.region.span().len).sum::<usize>();
        while total > self.cache_limit || self.cache.len() >= MOST_CACHED {
            total -= self.cache.remove(0).region.span().len;
        }
        let region = self.pin(span, access)?;
        self.cache.push(Cached { region: region.clone(), access });
        Ok(region)
    }

    fn pin(&self, memory: Span, access: Access) -> verbs::Result<Arc<Region>> {
        let rights = if access == Access::Read { Rights::Read } else { Rights::ReadWrite };
        Region::new(&self.domain, memory, rights).map(Arc::new)
    }

    /// Looks only at the nearest promises: missing one costs a registration, never a wrong byte.
    fn promise_around(&self, memory: Span) -> Option<Span> {
        let nearest = self.promises.range(..=(memory.address, usize::MAX)).rev().take(16);
        nearest.map(|(&(address, len), _)| Span { address, len }).find(|&span| holds(span, memory))
    }
}

/// The far end of a transfer. A mistake that the key itself shows is caught here, since one that
/// the peer's adapter catches ends the connection.
pub fn remote(key: Key, offset: usize, len: usize, needed: Access) -> Result<Remote, Refusal> {
    let Key([address, whole, name]) = key;
    let allowed = needed == Access::Read || is_writable(key);
    let inside = offset.checked_add(len).is_some_and(|end| end as u64 <= whole);
    let start = Remote { address, key: (name >> 32) as u32 };
    if allowed && inside { Ok(start.offset(offset)) } else { Err(Refusal::BadKey) }
}

pub fn is_writable(Key([.., name]): Key) -> bool {
    name & WRITABLE != 0
}

fn holds(outer: Span, inner: Span) -> bool {
    let offset = inner.address.checked_sub(outer.address);
    offset.is_some_and(|offset| outer.part(offset, inner.len).is_some())
}

fn overlap(a: Span, b: Span) -> bool {
    a.address < b.address + b.len && b.address < a.address + a.len
}
