//! The arithmetic of reductions. The operand from the lower ranks is always the left one.

use weft_datatype::{Buffer, Reduction, Side};

use super::elements::{Elements, Kind};
use super::scratch::Scratch;
use crate::steps::Data;
use crate::tasks::Threads;

/// Long operands flow from rank to rank in segments of this length, so that one is combined while
/// the next is on its way.
pub(super) const SEGMENT: usize = 64 << 10;

/// A reduction with the facts about its datatype that every step needs.
pub struct Operator {
    reduction: Reduction,
    size: usize,
    is_plain: bool,
}

/// How a collective holds its operator.
pub enum Held {
    /// Prepared once and kept, so that a short reduction neither allocates nor counts references.
    Lasting(&'static Operator),
    Own(Box<Operator>),
}

impl Operator {
    pub fn new(reduction: Reduction) -> Self {
        let Kind { size, scattered } = Kind::of(reduction.datatype());
        Self { size, is_plain: scattered.is_none(), reduction }
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }
}

impl From<Reduction> for Held {
    fn from(reduction: Reduction) -> Self {
        Self::Own(Box::new(Operator::new(reduction)))
    }
}

impl std::ops::Deref for Held {
    type Target = Operator;

    #[inline]
    fn deref(&self) -> &Operator {
        match self {
            Self::Lasting(operator) => operator,
            Self::Own(operator) => operator,
        }
    }
}

/// One rank's arguments to a reduction.
pub struct Operands {
    send: (*mut u8, usize),
    receive: (*mut u8, usize),
    operator: Held,
}

// SAFETY: `new` asks for memory that any thread may use for as long as the value is in use.
unsafe impl Send for Operands {}

impl Operands {
    /// Each side is an address and a count of the operator's datatype. A side that the caller's
    /// role has no use for is empty. A reduction is in place if the addresses are equal.
    ///
    /// # Safety
    /// Until the collective ends, `send` must be readable and `receive` writable, from any thread
    /// and with nothing else writing to them. They must not overlap unless they start together.
    #[inline]
    pub unsafe fn new(
        send: (*mut u8, usize),
        receive: (*mut u8, usize),
        operator: impl Into<Held>,
    ) -> Self {
        Self { send, receive, operator: operator.into() }
    }

    /// What is sent, the room for the result, and how they combine.
    #[inline(always)]
    pub(super) fn parts(&self) -> (Elements<'_>, Elements<'_>, &Reduction) {
        let Operator { reduction, size, is_plain } = &*self.operator;
        let kind = Kind { size: *size, scattered: (!is_plain).then(|| reduction.datatype()) };
        // SAFETY: `new` was promised this memory.
        let elements = |(base, count)| unsafe { Elements::new(base, count, kind) };
        (elements(self.send), elements(self.receive), reduction)
    }

    pub(super) fn threads(&self) -> Threads {
        if self.operator.reduction.is_user_defined() { Threads::Users } else { Threads::Any }
    }
}

/// Sets `out = left op right`. `out` may be either operand.
#[inline(always)]
pub(super) fn combine(op: &Reduction, left: Elements, right: Elements, out: Elements) {
    assert!(left.count() == out.count() && right.count() == out.count());
    // SAFETY: all three come from one `Operands` or from scratch like it, so they hold that many
    // elements of `op`'s datatype, and are the same or apart. Schedules write only to receiving
    // elements and to scratch.
    unsafe { op.combine(left.base(), right.base(), out.base(), out.count()) }
}

/// Room for an operand that is combined with `other` into `out` as it arrives, if that is possible
/// and worth the while. `out` may be `other`.
pub(super) fn inlet(op: &Reduction, side: Side, other: Elements, out: Elements) -> Option<Buffer> {
    const SHORTEST: usize = 16 << 10;
    assert!(other.count() == out.count());
    if out.len() < SHORTEST {
        return None;
    }
    // SAFETY: as in `combine`. The buffer goes to one receive, which unpacks each byte once.
    unsafe { op.inlet(side, other.base(), out.base(), out.count()) }
}

/// A running result. The caller's own operands are read where they are, and the first to arrive
/// land where the result will be, so one step needs neither a copy nor scratch.
pub(super) struct Accumulator<'a, 'spare> {
    op: &'a Reduction,
    value: Elements<'a>,
    result: Elements<'a>,
    /// Borrowed, so that an accumulator has nothing to drop and can live in registers.
    spare: &'spare mut Option<Scratch<'a>>,
}

impl<'a, 'spare> Accumulator<'a, 'spare> {
    #[inline(always)]
    pub fn new(
        op: &'a Reduction,
        own: Elements<'a>,
        result: Elements<'a>,
        spare: &'spare mut Option<Scratch<'a>>,
    ) -> Self {
        *spare = None;
        Self { op, value: own, result, spare }
    }

    /// All that has been combined so far.
    #[inline(always)]
    pub fn value(&self) -> Elements<'a> {
        self.value
    }

    /// Room for the next operands.
    #[inline(always)]
    pub fn inbox(&mut self) -> Elements<'a> {
        if self.value.is(self.result) { self.result.stand_in(self.spare) } else { self.result }
    }

    /// Combines what has arrived in the inbox.
    #[inline(always)]
    pub fn absorb(&mut self, from_lower_ranks: bool) {
        let (ours, theirs) = (self.value, self.inbox());
        let (left, right) = if from_lower_ranks { (theirs, ours) } else { (ours, theirs) };
        combine(self.op, left, right, self.result);
        self.value = self.result;
    }

    /// Leaves the value in the result, even if nothing has arrived.
    #[inline(always)]
    pub fn finish(&self) {
        self.value.copy_to(self.result);
    }
}
