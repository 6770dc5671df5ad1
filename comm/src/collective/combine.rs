//! The arithmetic of reductions. The operand from the lower ranks is always the left one.

use std::cell::OnceCell;

use weft_datatype::{Buffer, Reduction};

use super::data::Elements;
use super::scratch::Scratch;
use crate::tasks::Threads;

/// One rank's arguments to a reduction.
pub struct Operands {
    pub(super) send: Elements,
    pub(super) receive: Elements,
    pub(super) op: Reduction,
}

impl Operands {
    /// Each side is an address and a count of `op`'s datatype. A side that the caller's role has
    /// no use for is empty. A reduction is in place if the addresses are equal.
    ///
    /// # Safety
    /// As for [`Elements::new`], for both sides. They must not overlap unless they start together.
    #[inline]
    pub unsafe fn new(send: (*mut u8, usize), receive: (*mut u8, usize), op: Reduction) -> Self {
        // SAFETY: the caller's promise is the same.
        let elements = |base, count| unsafe { Elements::new(base, count, op.datatype().clone()) };
        let (send, receive) = (elements(send.0, send.1), elements(receive.0, receive.1));
        Self { send, receive, op }
    }

    pub(super) fn threads(&self) -> Threads {
        if self.op.is_user_defined() { Threads::Users } else { Threads::Any }
    }
}

/// Sets `out = left op right`. `out` may be either operand.
#[inline]
pub(super) fn combine(op: &Reduction, left: &Elements, right: &Elements, out: &Elements) {
    assert!(left.count() == out.count() && right.count() == out.count());
    // SAFETY: all three come from one `Operands` or from scratch like it, so they hold that many
    // elements of `op`'s datatype, and are the same or apart. Schedules write only to receiving
    // elements and to scratch.
    unsafe { op.combine(left.base(), right.base(), out.base(), out.count()) }
}

/// A running result. The caller's own operands are read where they are, and the first to arrive
/// land where the result will be, so one step needs neither a copy nor scratch.
pub(super) struct Accumulator<'a> {
    op: &'a Reduction,
    value: &'a Elements,
    result: &'a Elements,
    spare: OnceCell<Scratch>,
}

impl<'a> Accumulator<'a> {
    #[inline]
    pub fn new(op: &'a Reduction, own: &'a Elements, result: &'a Elements) -> Self {
        Self { op, value: own, result, spare: OnceCell::new() }
    }

    /// All that has been combined so far.
    #[inline]
    pub fn value(&self) -> Buffer {
        self.value.buffer()
    }

    /// Room for the next operands.
    #[inline]
    pub fn inbox(&self) -> Buffer {
        self.incoming().buffer()
    }

    #[inline]
    fn incoming(&self) -> &Elements {
        if self.value.is(self.result) {
            self.spare.get_or_init(|| Scratch::like(self.result))
        } else {
            self.result
        }
    }

    /// Combines what has arrived in the inbox.
    #[inline]
    pub fn absorb(&mut self, from_lower_ranks: bool) {
        let (ours, theirs) = (self.value, self.incoming());
        let (left, right) = if from_lower_ranks { (theirs, ours) } else { (ours, theirs) };
        combine(self.op, left, right, self.result);
        self.value = self.result;
    }

    /// Leaves the value in the result, even if nothing has arrived.
    #[inline]
    pub fn finish(&self) {
        self.value.copy_to(self.result);
    }
}
