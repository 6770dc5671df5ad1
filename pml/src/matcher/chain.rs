//! Doubly linked lists of indices. The links lie in an array of their own, which stays in the cache
//! when the things that they chain do not.

pub(super) const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub before: u32,
    pub after: u32,
}

impl Link {
    pub const LOOSE: Self = Self { before: END, after: END };
}

#[derive(Clone, Copy)]
pub(super) struct Chain {
    pub first: u32,
    pub last: u32,
}

impl Chain {
    pub const EMPTY: Self = Self { first: END, last: END };

    #[inline(always)]
    pub fn push(&mut self, links: &mut [Link], node: u32) {
        links[node as usize] = Link { before: self.last, after: END };
        *self.after(links, self.last) = node;
        self.last = node;
    }

    /// Puts `node` before the first one that `is_later`.
    pub fn insert(&mut self, links: &mut [Link], node: u32, mut is_later: impl FnMut(u32) -> bool) {
        let after = self.iter(links).find(|&other| is_later(other)).unwrap_or(END);
        let before = std::mem::replace(self.before(links, after), node);
        *self.after(links, before) = node;
        links[node as usize] = Link { before, after };
    }

    /// Leaves the node's own link as it was.
    #[inline(always)]
    pub fn remove(&mut self, links: &mut [Link], node: u32) {
        let Link { before, after } = links[node as usize];
        *self.after(links, before) = after;
        *self.before(links, after) = before;
    }

    #[inline(always)]
    pub fn iter(self, links: &[Link]) -> impl Iterator<Item = u32> {
        let mut next = self.first;
        std::iter::from_fn(move || {
            let after = links.get(next as usize)?.after;
            Some(std::mem::replace(&mut next, after))
        })
    }

    /// What follows a node, or with `END` what comes first.
    #[inline(always)]
    pub fn after<'a>(&'a mut self, links: &'a mut [Link], node: u32) -> &'a mut u32 {
        links.get_mut(node as usize).map_or(&mut self.first, |link| &mut link.after)
    }

    #[inline(always)]
    fn before<'a>(&'a mut self, links: &'a mut [Link], node: u32) -> &'a mut u32 {
        links.get_mut(node as usize).map_or(&mut self.last, |link| &mut link.before)
    }
}
