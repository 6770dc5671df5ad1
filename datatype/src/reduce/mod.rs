//! Reduction operators.

mod combiner;
mod kernel;
mod select;
#[cfg(target_arch = "x86_64")]
mod x87;

use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::{Buffer, Datatype, Error, Predefined};
pub(crate) use combiner::Combiner;
pub use combiner::Side;
use kernel::Kernel;

/// An operator that MPI names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    MinLoc,
    MaxLoc,
    /// The left operand: the incoming value replaces the stored one.
    Replace,
    /// The right operand: the stored value stays.
    NoOp,
}

impl Builtin {
    /// Its name in C, such as `MPI_SUM`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "MPI_SUM",
            Self::Product => "MPI_PROD",
            Self::Min => "MPI_MIN",
            Self::Max => "MPI_MAX",
            Self::BitAnd => "MPI_BAND",
            Self::BitOr => "MPI_BOR",
            Self::BitXor => "MPI_BXOR",
            Self::LogicalAnd => "MPI_LAND",
            Self::LogicalOr => "MPI_LOR",
            Self::LogicalXor => "MPI_LXOR",
            Self::MinLoc => "MPI_MINLOC",
            Self::MaxLoc => "MPI_MAXLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }

    pub const fn is_commutative(self) -> bool {
        !matches!(self, Self::Replace | Self::NoOp)
    }
}

/// Called as `(input, inout, count)`, to set `inout = input op inout` for `count` elements.
type UserFunction = dyn Fn(*const u8, *mut u8, usize) + Send + Sync;

/// An associative operator. Cheap to clone.
#[derive(Clone)]
pub enum Op {
    Builtin(Builtin),
    User { function: Arc<UserFunction>, commutative: bool },
}

impl Op {
    /// An operator whose `function(input, inout, count)` sets `inout = input op inout`. The pointers
    /// are to `count` elements of the datatype that it is bound to.
    pub fn user(
        commutative: bool,
        function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static,
    ) -> Self {
        Self::User { function: Arc::new(function), commutative }
    }

    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.is_commutative(),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// Readies it for elements of `datatype`, if it is defined on them. A built-in operator takes
    /// the derived types that are made of one predefined type, too.
    #[inline]
    pub fn bind(&self, datatype: &Datatype) -> Result<Reduction, Error> {
        if let (Self::Builtin(builtin), Some(basic)) = (self, datatype.predefined())
            && let Some(reduction) = Reduction::arithmetic(*builtin, basic)
        {
            return Ok(reduction);
        }
        let method = match self {
            Self::Builtin(builtin) => Method::of(*builtin, datatype)?,
            Self::User { function, .. } => Method::User(function.clone()),
        };
        Ok(Reduction { method, commutative: self.is_commutative(), datatype: datatype.clone() })
    }
}

impl From<Builtin> for Op {
    fn from(builtin: Builtin) -> Self {
        Self::Builtin(builtin)
    }
}

/// An operator bound to a datatype.
#[derive(Clone)]
pub struct Reduction {
    method: Method,
    commutative: bool,
    datatype: Datatype,
}

#[derive(Clone)]
enum Method {
    /// The datatype is predefined.
    Direct(Kernel),
    /// The datatype is made of this predefined one.
    Derived(Kernel, Predefined),
    Left,
    Right,
    User(Arc<UserFunction>),
}

impl Method {
    fn of(op: Builtin, datatype: &Datatype) -> Result<Self, Error> {
        let undefined = |operand| Error::UndefinedOp { op, operand };
        let basic = match (op, datatype.uniform()) {
            (Builtin::Replace, _) => return Ok(Self::Left),
            (Builtin::NoOp, _) => return Ok(Self::Right),
            (_, Some(basic)) => basic,
            (_, None) if datatype.size() == 0 => return Ok(Self::Right),
            (_, None) => return Err(undefined("a mixture of types")),
        };
        let kernel = select::kernel(op, basic).ok_or_else(|| undefined(basic.name()))?;
        Ok(Self::Derived(kernel, basic))
    }
}

impl Reduction {
    /// The usual case of [`Op::bind`], in a few instructions: an operator that computes with values
    /// of a predefined type.
    #[inline(always)]
    pub fn arithmetic(op: Builtin, basic: Predefined) -> Option<Self> {
        let method = Method::Direct(select::kernel(op, basic)?);
        Some(Self { method, commutative: true, datatype: Datatype::of(basic) })
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline]
    pub fn is_commutative(&self) -> bool {
        self.commutative
    }

    /// Whether it calls the user's code, which may run only on the user's threads and under no lock.
    #[inline]
    pub fn is_user_defined(&self) -> bool {
        matches!(self.method, Method::User(_))
    }

    /// Room for one operand, whose values are combined with `other` into `out` as they are unpacked.
    /// There is none unless the operator is built in and the elements are plain values.
    ///
    /// # Safety
    /// As for [`combine`](Self::combine), for as long as the buffer is in use. Nothing may be packed
    /// from it, and no byte unpacked twice.
    pub unsafe fn inlet(
        &self,
        arriving: Side,
        other: *const u8,
        out: *mut u8,
        count: usize,
    ) -> Option<Buffer> {
        let Method::Direct(kernel) = self.method else { return None };
        let size =
            Some(self.datatype.size()).filter(|&size| size as isize == self.datatype.extent())?;
        let combiner = Combiner::new(kernel, size, other, arriving)?;
        // SAFETY: the caller's contract.
        Some(unsafe { Buffer::combining(out, count * size, combiner) })
    }

    /// Sets `inout = input op inout`.
    ///
    /// # Safety
    /// As for [`combine`](Self::combine).
    #[inline]
    pub unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.combine(input, inout, inout, count) }
    }

    /// Sets `out = left op right`. Built-in operators do it in one pass. For a user's, `right` is
    /// first copied unless it is `out`; to a temporary if `left` is `out`.
    ///
    /// # Safety
    /// Each pointer is the address of `count` elements of the datatype, which need no alignment
    /// unless a user's function does. `out` is writable, and overlaps an operand wholly or not at all.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.method {
                Method::Direct(kernel) => kernel(left, right, out, count),
                Method::Derived(kernel, basic) => {
                    let buffers = [left, right, out].map(|base| self.buffer(base, count));
                    combine_derived(*kernel, *basic, buffers);
                }
                Method::Left => self.copy(left, out, count),
                Method::Right => self.copy(right, out, count),
                Method::User(function) => self.call_user(&**function, left, right, out, count),
            }
        }
    }

    /// # Safety
    /// As for [`combine`](Self::combine).
    unsafe fn call_user(
        &self,
        function: &UserFunction,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        count: usize,
    ) {
        if count == 0 {
            return;
        }
        let mut temporary = Vec::<u128>::new();
        let mut inout = out;
        if left == out {
            let span = self.datatype.span(count).expect("elements that are in memory have a span");
            // Rounding down keeps the temporary elements aligned.
            let start = span.start & !(align_of::<u128>() as isize - 1);
            temporary.resize(span.end.abs_diff(start).div_ceil(size_of::<u128>()), 0);
            inout = temporary.as_mut_ptr().cast::<u8>().wrapping_offset(start.wrapping_neg());
        }
        // SAFETY: `inout` is `out`, or has the elements' whole span inside `temporary`.
        unsafe {
            self.copy(right, inout, count);
            function(left, inout, count);
            self.copy(inout, out, count);
        }
    }

    /// # Safety
    /// Both are `count` elements, the same or apart, and `to` is writable.
    unsafe fn copy(&self, from: *const u8, to: *mut u8, count: usize) {
        if from != to {
            // SAFETY: the caller's contract.
            unsafe { self.buffer(from, count).copy_to(&self.buffer(to, count)) }
        }
    }

    /// # Safety
    /// As for [`Buffer::typed`].
    unsafe fn buffer(&self, base: *const u8, count: usize) -> Buffer {
        // SAFETY: the caller's contract.
        unsafe { Buffer::typed(base.cast_mut(), count, &self.datatype) }
    }
}

/// Combines buffers of equal length that hold only `basic` values. Unless they are plain arrays,
/// it gathers them into such, a batch at a time.
fn combine_derived(kernel: Kernel, basic: Predefined, [left, right, out]: [Buffer; 3]) {
    const BATCH: usize = 4096;
    let (datatype, size) = (Datatype::of(basic), basic.size());
    let values = out.len() / size;
    if datatype.is_contiguous(values)
        && let [Some(left), Some(right), Some(out)] =
            [&left, &right, &out].map(Buffer::as_contiguous)
    {
        // SAFETY: each buffer is `values` values in a row.
        return unsafe { kernel(left, right, out, values) };
    }
    let mut stages = [[MaybeUninit::<u8>::uninit(); BATCH]; 3];
    let [packed, first, second] = &mut stages;
    let [first, second] = [first, second].map(|stage| stage.as_mut_ptr().cast::<u8>());
    let batch = BATCH / datatype.extent() as usize;
    for done in (0..values).step_by(batch) {
        let count = batch.min(values - done);
        let (offset, packed) = (done * size, &mut packed[..count * size]);
        // SAFETY: a stage has room for `batch` values, and only these buffers and the kernel use it.
        let arrays = [first, second].map(|stage| unsafe { Buffer::typed(stage, count, &datatype) });
        arrays[0].unpack(0, left.pack_uninit(offset, packed));
        arrays[1].unpack(0, right.pack_uninit(offset, packed));
        // SAFETY: both stages were just filled with `count` values.
        unsafe { kernel(first, second, second, count) };
        out.unpack(offset, arrays[1].pack_uninit(0, packed));
    }
}
