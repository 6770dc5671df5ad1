//! The table that turns handles into objects.
//!
//! A predefined handle is the index of its slot. Any other holds its kind in the top byte, then a
//! 24-bit generation, then its slot's index. A slot remembers the whole handle, so a freed or
//! foreign one matches nothing. A look-up takes no lock and writes nothing.

use std::hash::Hash;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use crate::abi::*;
use crate::error::{Error, Result};
use crate::lock;

/// Handles and their integer forms below this are the standard's.
pub const RESERVED: usize = 4096;
const KIND_SHIFT: u32 = 56;
const GENERATION_SHIFT: u32 = 32;
const BELOW_KIND: usize = (1 << KIND_SHIFT) - 1;
/// Set in the top byte of a handle that wraps a number of the messaging layer and has no slot.
const WRAPPER: usize = 0x80;
const SEGMENT_LEN: usize = RESERVED;
const SEGMENT_COUNT: usize = 1 << 14;

/// One of the standard's handle types.
pub trait Handle: Copy + Eq + Hash + 'static {
    const NULL: Self;
    /// The predefined handles, the null one first.
    const NAMES: &[(Self, &str)];
    const TYPE_NAME: &str;

    fn bits(self) -> usize;
    fn from_bits(bits: usize) -> Self;

    /// The top byte of this kind's handles, other than the predefined ones.
    #[inline(always)]
    fn kind() -> usize {
        Self::NULL.bits() >> 3
    }

    /// Whether this lies among the values that the standard keeps for its kind.
    #[inline(always)]
    fn is_predefined(self) -> bool {
        let (first, last) = (Self::NULL.bits(), Self::NAMES[Self::NAMES.len() - 1].0.bits());
        (first..=last).contains(&self.bits())
    }

    /// The handle of a request or a message that the messaging layer keeps and checks by itself.
    #[inline(always)]
    fn wrap(number: u64) -> Self {
        Self::from_bits((Self::kind() | WRAPPER) << KIND_SHIFT | number as usize)
    }

    /// Undoes [`Self::wrap`].
    #[inline(always)]
    fn wrapped(self) -> Option<u64> {
        let number = self.bits() ^ Self::wrap(0).bits();
        (number <= BELOW_KIND).then_some(number as u64)
    }

    /// The C name of a predefined handle.
    fn name(self) -> Option<&'static str> {
        Self::NAMES.iter().find(|(handle, _)| *handle == self).map(|(_, name)| *name)
    }
}

/// A handle type whose objects are in the table.
pub trait Kind: Handle {
    type Object: Send + Sync;
    /// The error class of a bad handle.
    const ERROR: std::ffi::c_int;
}

struct Slot {
    /// Zero while the slot is vacant. Its Release store publishes `object`.
    handle: AtomicUsize,
    /// From `Arc::into_raw`, of the object type of the handle's kind.
    object: AtomicPtr<()>,
}

type Segment = [Slot; SEGMENT_LEN];

static PREDEFINED: Segment = [const { Slot::vacant() }; SEGMENT_LEN];
static SEGMENTS: [OnceLock<Box<Segment>>; SEGMENT_COUNT] =
    [const { OnceLock::new() }; SEGMENT_COUNT];
static VACANCIES: Mutex<Vacancies> = Mutex::new(Vacancies { freed: Vec::new(), unused: RESERVED });

struct Vacancies {
    /// The generation and index that each freed slot's next handle gets.
    freed: Vec<usize>,
    unused: usize,
}

impl Slot {
    const fn vacant() -> Self {
        Self { handle: AtomicUsize::new(0), object: AtomicPtr::new(null_mut()) }
    }

    #[inline]
    fn at(index: u32) -> Option<&'static Self> {
        let segment = SEGMENTS.get(index as usize / SEGMENT_LEN)?.get()?;
        Some(&segment[index as usize % SEGMENT_LEN])
    }

    /// The slot that `handle` occupies.
    #[inline(always)]
    fn of<H: Handle>(handle: H) -> Option<&'static Self> {
        let bits = handle.bits();
        let slot = if handle.is_predefined() {
            &PREDEFINED[bits]
        } else if bits >> KIND_SHIFT == H::kind() {
            Self::at(bits as u32)?
        } else {
            return None;
        };
        (slot.handle.load(Acquire) == bits).then_some(slot)
    }

    fn fill<H: Kind>(&self, handle: H, object: Arc<H::Object>) {
        self.object.store(Arc::into_raw(object).cast_mut().cast(), Relaxed);
        self.handle.store(handle.bits(), Release); // Pairs with the Acquire in `Slot::of`.
    }
}

/// The object behind a live handle, for the length of one call.
///
/// The standard forbids freeing a handle while another thread's call uses it, so this holds no
/// count. Whatever outlasts the call, or runs a callback that may free the handle, must `share`.
pub struct Ref<H: Kind> {
    handle: H,
    object: NonNull<H::Object>,
}

impl<H: Kind> Copy for Ref<H> {}

impl<H: Kind> Clone for Ref<H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H: Kind> Ref<H> {
    #[inline(always)]
    pub fn handle(self) -> H {
        self.handle
    }

    /// Keeps the object alive even after its handle is freed.
    pub fn share(self) -> Arc<H::Object> {
        // SAFETY: The pointer came from `Arc::into_raw`, and the table still holds that count.
        unsafe {
            Arc::increment_strong_count(self.object.as_ptr());
            Arc::from_raw(self.object.as_ptr())
        }
    }
}

impl<H: Kind> Deref for Ref<H> {
    type Target = H::Object;

    #[inline(always)]
    fn deref(&self) -> &H::Object {
        // SAFETY: The table holds a count on the object for as long as the handle is live.
        unsafe { self.object.as_ref() }
    }
}

#[inline(always)]
pub fn find<H: Kind>(handle: H) -> Option<Ref<H>> {
    let object = Slot::of(handle)?.object.load(Relaxed).cast();
    // SAFETY: `fill` stored a pointer from an `Arc` before the handle that `Slot::of` has seen, and
    // nothing ever stores null.
    Some(Ref { handle, object: unsafe { NonNull::new_unchecked(object) } })
}

#[inline(always)]
pub fn get<H: Kind>(handle: H) -> Result<Ref<H>> {
    find(handle).ok_or_else(|| invalid(handle))
}

/// The error for a handle that names no object.
#[inline]
pub fn invalid<H: Kind>(handle: H) -> Error {
    invalid_as(H::ERROR, handle)
}

#[cold]
#[inline(never)]
pub fn invalid_as<H: Handle>(class: std::ffi::c_int, handle: H) -> Error {
    let (kind, bits) = (H::TYPE_NAME, handle.bits());
    match handle.name() {
        Some(name) if handle == H::NULL => error!(class, "{name} is not allowed here"),
        Some(name) => error!(class, "{name} can be used only between MPI_Init and MPI_Finalize"),
        None => error!(class, "{bits:#x} is not a live {kind}: it was freed, or never was one"),
    }
}

/// Gives a predefined handle its object.
pub fn define<H: Kind>(handle: H, object: impl Into<Arc<H::Object>>) {
    assert!(handle.is_predefined());
    PREDEFINED[handle.bits()].fill(handle, object.into());
}

/// Makes a predefined handle invalid. Its object stays, since other threads may be looking at it.
pub fn undefine<H: Kind>(handle: H) {
    PREDEFINED[handle.bits()].handle.store(0, Relaxed);
}

/// Makes a handle for `object`.
pub fn insert<H: Kind>(object: impl Into<Arc<H::Object>>) -> Result<H> {
    let mut vacancies = lock(&VACANCIES);
    let bits = vacancies.freed.pop().unwrap_or_else(|| {
        vacancies.unused += 1;
        vacancies.unused - 1
    });
    let index = bits as u32 as usize;
    let Some(segment) = SEGMENTS.get(index / SEGMENT_LEN) else {
        let limit = SEGMENT_LEN * SEGMENT_COUNT - RESERVED;
        return Err(error!(MPI_ERR_NO_MEM, "{limit} MPI objects are live; free those not in use"));
    };
    let segment = segment.get_or_init(|| Box::new([const { Slot::vacant() }; SEGMENT_LEN]));
    let handle = H::from_bits(H::kind() << KIND_SHIFT | bits);
    segment[index % SEGMENT_LEN].fill(handle, object.into());
    Ok(handle)
}

/// Frees a handle that is not predefined, and returns the table's share of its object.
pub fn remove<H: Kind>(handle: H) -> Result<Arc<H::Object>> {
    if let Some(name) = handle.is_predefined().then(|| handle.name()).flatten() {
        return Err(error!(H::ERROR, "{name} is predefined and cannot be freed"));
    }
    let mut vacancies = lock(&VACANCIES);
    let slot = Slot::of(handle).ok_or_else(|| invalid(handle))?;
    slot.handle.store(0, Relaxed);
    vacancies.freed.push(successor(handle));
    // SAFETY: The slot held a handle of this kind, so `fill` stored an `Arc` of this type. The lock
    // lets only one caller see it live and take it.
    Ok(unsafe { Arc::from_raw(slot.object.load(Relaxed).cast()) })
}

/// Lets the slot of a freed handle give that handle out once more, unless it has been used since.
pub fn rewind<H: Kind>(freed: H) {
    if let Some(next) = lock(&VACANCIES).freed.last_mut().filter(|next| **next == successor(freed))
    {
        *next = freed.bits() & BELOW_KIND;
    }
}

/// The generation and index of the next handle in the same slot.
fn successor<H: Handle>(handle: H) -> usize {
    (handle.bits() + (1 << GENERATION_SHIFT)) & BELOW_KIND
}

/// The index of a live handle that is not predefined.
pub fn index_of<H: Handle>(handle: H) -> Option<u32> {
    Slot::of(handle).map(|_| handle.bits() as u32)
}

/// The live handle of this kind with this index.
pub fn at_index<H: Handle>(index: u32) -> Option<H> {
    let bits = Slot::at(index)?.handle.load(Acquire);
    (bits >> KIND_SHIFT == H::kind()).then(|| H::from_bits(bits))
}
