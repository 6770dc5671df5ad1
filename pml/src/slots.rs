//! A table whose keys can be checked, so that they may go to users and over the wire.

/// A key into [`Slots`]: an index, and the generation of that slot. It fits in 56 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub u64);

impl Id {
    /// Never the key of anything.
    pub const NONE: Self = Self::new(u32::MAX, 1);

    #[inline]
    const fn new(index: u32, generation: u32) -> Self {
        Self((generation as u64) << 32 | index as u64)
    }

    /// The same generation with another index.
    #[inline(always)]
    fn at(self, index: u32) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(index))
    }

    /// Generations are odd, so that none is zero.
    #[inline(always)]
    fn successor(self) -> Self {
        Self((self.0 + (2 << 32)) & ((1 << 56) - 1))
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32
    }

    /// A form that fits one byte, if the index does. It is no key until [`Slots::unabridged`].
    #[inline(always)]
    pub fn abridged(self) -> Option<u8> {
        self.index().try_into().ok()
    }
}

impl From<u8> for Id {
    #[inline(always)]
    fn from(abridged: u8) -> Self {
        Self::new(abridged.into(), 0)
    }
}

struct Slot<T> {
    /// The value's key. While there is none, the next one's generation and the next vacant index.
    key: Id,
    value: Option<T>,
}

pub(crate) struct Slots<T> {
    slots: Vec<Slot<T>>,
    /// The slot to fill next, or the table's length if none is vacant.
    vacant: u32,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: 0 }
    }
}

impl<T> Slots<T> {
    #[inline]
    pub fn insert(&mut self, value: T) -> Id {
        self.insert_with(|| value)
    }

    /// Inserts a value that is made in its place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Id {
        if !self.has_room() {
            self.grow();
        }
        let slot = &mut self.slots[self.vacant as usize];
        let key = slot.key.at(self.vacant);
        (slot.key, self.vacant) = (key, slot.key.index());
        // The slot is vacant, so there is nothing to drop.
        std::mem::forget(slot.value.replace(make()));
        key
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        (self.vacant as usize) < self.slots.len()
    }

    /// The key that the next value will have.
    #[inline]
    pub fn next_key(&mut self) -> Id {
        if !self.has_room() {
            self.grow();
        }
        self.slots[self.vacant as usize].key.at(self.vacant)
    }

    /// The key that an abridged one stands for now. Any other is answered as it is.
    #[inline(always)]
    pub fn unabridged(&self, id: Id) -> Id {
        let slot = u8::try_from(id.0).ok().and_then(|index| self.slots.get(usize::from(index)));
        slot.map_or(id, |slot| slot.key.at(id.index()))
    }

    #[cold]
    fn grow(&mut self) {
        self.slots.push(Slot { key: Id::new(self.vacant + 1, 1), value: None });
    }

    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<&T> {
        let slot = self.slots.get(id.index() as usize)?;
        if slot.key == id { slot.value.as_ref() } else { None }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        let slot = self.slots.get_mut(id.index() as usize)?;
        if slot.key == id { slot.value.as_mut() } else { None }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> Option<T> {
        let slot = self.slots.get_mut(id.index() as usize)?;
        let value = if slot.key == id { slot.value.take()? } else { return None };
        (slot.key, self.vacant) = (id.successor().at(self.vacant), id.index());
        Some(value)
    }

    /// The key and the value at an index that is known to be in use.
    #[inline]
    pub fn at(&mut self, index: u32) -> (Id, &mut T) {
        let slot = &mut self.slots[index as usize];
        (slot.key, slot.value.as_mut().expect("the slot is in use"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.slots.iter().filter_map(|slot| Some((slot.key, slot.value.as_ref()?)))
    }

    /// The keys of the values that `chosen` accepts.
    pub fn select(&self, chosen: impl Fn(&T) -> bool) -> Vec<Id> {
        self.iter().filter(|(_, value)| chosen(value)).map(|(id, _)| id).collect()
    }
}

impl<T> std::ops::Index<Id> for Slots<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).expect("the key is live")
    }
}

impl<T> std::ops::IndexMut<Id> for Slots<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.get_mut(id).expect("the key is live")
    }
}
