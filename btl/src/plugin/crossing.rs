//! The C form of each type that the transport's traits take or return.

use crate::{Access, Descriptor, Flow, Header, Key, Rank, Refusal, Sent, Span, Sweep, Transfer};
use std::ptr::NonNull;

/// A type that can pass through a C function.
pub trait Crossing: Sized {
    type Plain;

    /// The C form, which may point into `self`.
    fn lower(&mut self) -> Self::Plain;

    /// # Safety
    /// `plain` must come from `lower` of the same type. The result must not outlive what was
    /// lowered, nor `plain` itself, and neither may be used in another way meanwhile.
    unsafe fn raise(plain: &mut Self::Plain) -> Self;
}

macro_rules! already_plain {
    ($($type:ty),+) => {$(
        impl Crossing for $type {
            type Plain = Self;

            fn lower(&mut self) -> Self {
                *self
            }

            unsafe fn raise(plain: &mut Self) -> Self {
                *plain
            }
        }
    )+};
}

already_plain!((), bool, Rank, u64, usize, Access, Flow, Key, Sent, Span, Sweep);

macro_rules! borrowed {
    ($($type:ty),+) => {$(
        impl Crossing for &$type {
            type Plain = NonNull<$type>;

            fn lower(&mut self) -> Self::Plain {
                NonNull::from(*self)
            }

            unsafe fn raise(plain: &mut Self::Plain) -> Self {
                // SAFETY: it was a shared reference, which the caller says is still alive.
                unsafe { plain.as_ref() }
            }
        }
    )+};
}

borrowed!(Descriptor, Header, Transfer);

impl Crossing for &mut Descriptor {
    type Plain = NonNull<Descriptor>;

    fn lower(&mut self) -> Self::Plain {
        NonNull::from(&mut **self)
    }

    unsafe fn raise(plain: &mut Self::Plain) -> Self {
        // SAFETY: it was a unique reference, which the caller says is alive and otherwise unused.
        unsafe { plain.as_mut() }
    }
}

impl Crossing for &[u8] {
    type Plain = Span;

    fn lower(&mut self) -> Span {
        Span::new(self.as_ptr(), self.len())
    }

    unsafe fn raise(plain: &mut Span) -> Self {
        // SAFETY: these are the parts of a slice, which the caller says is still alive.
        unsafe { std::slice::from_raw_parts(plain.start(), plain.len) }
    }
}

impl Crossing for &mut [u8] {
    type Plain = Span;

    fn lower(&mut self) -> Span {
        Span::new(self.as_mut_ptr(), self.len())
    }

    unsafe fn raise(plain: &mut Span) -> Self {
        // SAFETY: these are the parts of a unique slice, alive and otherwise unused, says the caller.
        unsafe { std::slice::from_raw_parts_mut(plain.start(), plain.len) }
    }
}

impl Crossing for &str {
    type Plain = Span;

    fn lower(&mut self) -> Span {
        self.as_bytes().lower()
    }

    unsafe fn raise(plain: &mut Span) -> Self {
        // SAFETY: these are the bytes of a `str`, which the caller says is still alive.
        unsafe { str::from_utf8_unchecked(<&[u8]>::raise(plain)) }
    }
}

/// A `Result` whose layout is fixed.
#[repr(C, u8)]
pub enum Answer<T> {
    Done(T),
    Refused(Refusal),
}

impl<T: Crossing> Crossing for Result<T, Refusal> {
    type Plain = Answer<T::Plain>;

    fn lower(&mut self) -> Self::Plain {
        match self {
            Ok(value) => Answer::Done(value.lower()),
            Err(refusal) => Answer::Refused(*refusal),
        }
    }

    unsafe fn raise(plain: &mut Self::Plain) -> Self {
        match plain {
            // SAFETY: the caller's promise covers what the answer holds.
            Answer::Done(value) => Ok(unsafe { T::raise(value) }),
            Answer::Refused(refusal) => Err(*refusal),
        }
    }
}
