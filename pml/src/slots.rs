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

    #[inline]
    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32
    }
}

const LAST_GENERATION: u32 = (1 << 24) - 1;

struct Slot<T> {
    generation: u32,
    next_vacant: u32,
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
        if self.vacant as usize >= self.slots.len() {
            self.grow();
        }
        let slot = &mut self.slots[self.vacant as usize];
        let id = Id::new(self.vacant, slot.generation);
        self.vacant = slot.next_vacant;
        // The slot is vacant, so there is nothing to drop.
        std::mem::forget(slot.value.replace(make()));
        id
    }

    #[cold]
    fn grow(&mut self) {
        self.slots.push(Slot { generation: 1, next_vacant: self.vacant + 1, value: None });
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.slots
            .get(id.index() as usize)
            .filter(|slot| slot.generation == id.generation())?
            .value
            .as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.slots
            .get_mut(id.index() as usize)
            .filter(|slot| slot.generation == id.generation())?
            .value
            .as_mut()
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<T> {
        let slot = self
            .slots
            .get_mut(id.index() as usize)
            .filter(|slot| slot.generation == id.generation())?;
        let value = slot.value.take()?;
        slot.generation = if slot.generation < LAST_GENERATION { slot.generation + 1 } else { 1 };
        slot.next_vacant = std::mem::replace(&mut self.vacant, id.index());
        Some(value)
    }

    /// The key and the value at an index that is known to be in use.
    #[inline]
    pub fn at(&mut self, index: u32) -> (Id, &mut T) {
        let slot = &mut self.slots[index as usize];
        (Id::new(index, slot.generation), slot.value.as_mut().expect("the slot is in use"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        (0..).zip(&self.slots).filter_map(|(index, slot)| {
            Some((Id::new(index, slot.generation), slot.value.as_ref()?))
        })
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
