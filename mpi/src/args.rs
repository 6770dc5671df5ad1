//! The types in which a binding receives its arguments. The type chooses the check, and a failed
//! check names the argument.
//!
//! | In C | In the binding | Check |
//! |---|---|---|
//! | anything | the same type | none |
//! | `int`, `MPI_Aint`, `MPI_Count` | `i64` | none |
//! | | `usize` | `MPI_ERR_COUNT` if negative |
//! | `int` | `bool` | none |
//! | a handle | [`Ref`], `Option<Ref>` | live, and of its kind; the option allows the null handle |
//! | `T*` | [`Out<T>`], `Option<Out<T>>` | not null; the option allows it |
//! | `int*`, `MPI_Aint*`, `MPI_Count*` | [`Number`] | not null |
//! | `const int[]`, `MPI_Aint[]`, `MPI_Count[]` | [`Numbers`] | not null when read |
//! | `T[]` | [`Array<T>`], [`ArrayOut<T>`] | not null when used |
//! | `const char*`, `char*` | `&CStr`, [`TextOut`] | not null |
//! | `MPI_Status*` | `&MPI_Status`, `Option<&MPI_Status>` | not ignored; the option allows it |
//! | a pointer, a count and a datatype | `Buffer` | all that the standard asks |
//! | a count and `MPI_Request[]` | `Requests` | not negative, not null |
//! | anything | [`Arg<T>`] | that of `T`; it keeps the name for later checks |

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Deref;

use weft_datatype::Buffer;

use crate::abi::*;
use crate::error::{Error, Result};
use crate::handle::{self, Kind, Ref};

/// A checked form of the C argument type `C`.
pub trait FromArg<C>: Sized {
    /// # Safety
    /// A pointer must be null, or valid for what the standard does with it while the result lives.
    unsafe fn from_arg(value: C, name: &'static str) -> Result<Self>;
}

/// # Safety
/// As for [`FromArg::from_arg`].
#[inline(always)]
pub unsafe fn check<C, T: FromArg<C>>(value: C, name: &'static str) -> Result<T> {
    // SAFETY: The caller's promise is the same.
    unsafe { T::from_arg(value, name) }.map_err(|error| error.about(name))
}

/// Implements [`FromArg`]. The generic parameters go in the brackets.
macro_rules! from_arg {
    ([$($generics:tt)*] $from:ty => $to:ty, |$value:ident, $name:pat_param| $body:expr) => {
        impl<$($generics)*> $crate::args::FromArg<$from> for $to {
            #[inline(always)]
            unsafe fn from_arg($value: $from, $name: &'static str) -> $crate::error::Result<Self> {
                $body
            }
        }
    };
}

macro_rules! unchecked {
    ($($kind:ty),*) => { $($crate::args::from_arg!([] $kind => $kind, |value, _| Ok(value));)* };
}

pub(crate) use {from_arg, unchecked};

unchecked!(c_int, isize, i64);
from_arg!([T] *const T => *const T, |pointer, _| Ok(pointer));
from_arg!([T] *mut T => *mut T, |pointer, _| Ok(pointer));
from_arg!([T] *mut T => *const T, |pointer, _| Ok(pointer));
from_arg!([F] Callback<F> => Callback<F>, |callback, _| Ok(callback));
from_arg!([] c_int => i64, |number, _| Ok(number.into()));
from_arg!([] isize => i64, |number, _| Ok(number as i64));
from_arg!([] c_int => bool, |number, _| Ok(number != 0));
from_arg!([] c_int => usize, |number, _| count(number.into()));
from_arg!([] isize => usize, |number, _| count(number as i64));
from_arg!([] i64 => usize, |number, _| count(number));
from_arg!([H: Kind] H => Ref<H>, |handle, _| handle::get(handle));
from_arg!([H: Kind] H => Option<Ref<H>>, |handle, _| {
    (handle != H::NULL).then(|| handle::get(handle)).transpose()
});

from_arg!([N: Into<i64>] (Arg<*const c_void>, Arg<N>, Arg<MPI_Datatype>) => Buffer, |data, _| {
    let (start, elements, datatype) = data;
    let elements = elements.check(|elements| count(elements.into()))?;
    // SAFETY: The caller vouches for the memory.
    match unsafe { crate::datatype::buffer(start, elements, datatype) } {
        // MPICH accepts this for an empty message, so programs do it.
        Err(_) if elements == 0 && *datatype == MPI_DATATYPE_NULL => Ok(Buffer::EMPTY),
        result => result,
    }
});
from_arg!([N: Into<i64>] (Arg<*mut c_void>, Arg<N>, Arg<MPI_Datatype>) => Buffer, |data, name| {
    let start = Arg { value: data.0.cast_const(), name: data.0.name };
    // SAFETY: The caller's promise is the same.
    unsafe { Self::from_arg((start, data.1, data.2), name) }
});

/// Checks that a count is not negative.
#[inline(always)]
pub fn count(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| error!(MPI_ERR_COUNT, "{number} is negative"))
}

#[cold]
fn null_pointer() -> Error {
    error!(MPI_ERR_ARG, "the pointer is null")
}

/// An argument with its name, for checks that need more than the argument itself.
#[derive(Clone, Copy)]
pub struct Arg<T> {
    pub value: T,
    pub name: &'static str,
}

from_arg!([C, T: FromArg<C>] C => Arg<T>, |value, name| {
    // SAFETY: The caller's promise is the same.
    Ok(Arg { value: unsafe { T::from_arg(value, name) }?, name })
});

impl<T> Arg<T> {
    /// Runs a check on the value, and blames this argument if it fails.
    #[inline(always)]
    pub fn check<U, E: Into<Error>>(self, check: impl FnOnce(T) -> Result<U, E>) -> Result<U> {
        let Self { value, name } = self;
        check(value).map_err(|error| error.into().about(name))
    }
}

impl<H: Kind> Arg<H> {
    /// Looks up a handle that is not always significant.
    #[inline(always)]
    pub fn object(self) -> Result<Arg<Ref<H>>> {
        Ok(Arg { value: self.check(handle::get)?, name: self.name })
    }
}

impl<T> Deref for Arg<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// Where a result goes, or an argument that is both read and written.
pub type Out<'call, T> = &'call Cell<T>;

from_arg!(['call, T] *mut T => Option<Out<'call, T>>, |pointer, _| {
    // SAFETY: The caller vouches for the pointer, and a cell has the layout of its content.
    Ok(unsafe { pointer.cast::<Cell<T>>().as_ref() })
});
from_arg!(['call, T] *mut T => Out<'call, T>, |pointer, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { Option::<Self>::from_arg(pointer, name) }?.ok_or_else(null_pointer)
});
// The standard writes `void*` for the address of a pointer, to spare its callers a cast.
from_arg!(['call] *mut c_void => Out<'call, *mut c_void>, |pointer, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { Self::from_arg(pointer.cast::<*mut c_void>(), name) }
});
from_arg!(['call] *mut MPI_Status => Option<&'call MPI_Status>, |status, _| {
    // SAFETY: The caller vouches for the pointer. `MPI_STATUS_IGNORE` is null.
    Ok(unsafe { status.as_ref() })
});
from_arg!(['call] *const MPI_Status => &'call MPI_Status, |status, _| {
    // SAFETY: The caller vouches for the pointer.
    unsafe { status.as_ref() }.ok_or_else(|| error!(MPI_ERR_ARG, "this status cannot be ignored"))
});
from_arg!(['call] *mut MPI_Status => &'call MPI_Status, |status, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { Self::from_arg(status.cast_const(), name) }
});
from_arg!(['call] *const c_char => &'call CStr, |text, _| {
    // SAFETY: The caller vouches that a pointer which is not null leads to a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }).ok_or_else(null_pointer)
});

/// Where an integer goes that is wider in a function's large-count form.
#[derive(Clone, Copy)]
pub enum Number<'call> {
    Narrow(Out<'call, c_int>),
    Wide(Out<'call, i64>),
}

from_arg!(['call] *mut c_int => Number<'call>, |pointer, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { check(pointer, name) }.map(Number::Narrow)
});
from_arg!(['call] *mut i64 => Number<'call>, |pointer, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { check(pointer, name) }.map(Number::Wide)
});
from_arg!(['call] *mut isize => Number<'call>, |pointer, name| {
    // SAFETY: The caller's promise is the same, and the two integers have one layout.
    unsafe { check(pointer.cast::<i64>(), name) }.map(Number::Wide)
});
const _: () = assert!(size_of::<isize>() == size_of::<i64>(), "Weft needs a 64-bit host");

impl Number<'_> {
    pub fn get(self) -> i64 {
        match self {
            Self::Narrow(cell) => cell.get().into(),
            Self::Wide(cell) => cell.get(),
        }
    }

    /// Stores the number, or `MPI_UNDEFINED` if it does not fit.
    #[inline]
    pub fn set(self, number: i64) {
        match self {
            Self::Narrow(cell) => cell.set(number.try_into().unwrap_or(MPI_UNDEFINED)),
            Self::Wide(cell) => cell.set(number),
        }
    }

    /// Stores the number, or fails if it does not fit.
    pub fn try_set(self, number: i64) -> Result<()> {
        self.set(number);
        let fits = self.get() == number;
        ensure!(fits, MPI_ERR_VALUE_TOO_LARGE, "{number} does not fit an int; call the _c form");
        Ok(())
    }
}

/// An input array, whose length other arguments give.
#[derive(Clone, Copy)]
pub struct Array<T>(Arg<*const T>);

from_arg!([T] *const T => Array<T>, |value, name| Ok(Array(Arg { value, name })));
from_arg!([T] *mut T => Array<T>, |pointer, name| Ok(Array(Arg { value: pointer, name })));

impl<T> Array<T> {
    /// # Safety
    /// `len` must be the length that the standard gives this array, and the slice must not outlive
    /// the call.
    #[inline]
    pub unsafe fn slice<'call>(&self, len: usize) -> Result<&'call [T]> {
        match self.0.value {
            _ if len == 0 => Ok(&[]),
            start if start.is_null() => Err(null_pointer().about(self.0.name)),
            // SAFETY: The pointer is not null, and the caller vouches for the length.
            start => Ok(unsafe { std::slice::from_raw_parts(start, len) }),
        }
    }

    /// The pointer with its name, for arrays that have special values such as `MPI_UNWEIGHTED`.
    pub fn pointer(&self) -> Arg<*const T> {
        self.0
    }
}

/// An output array, whose length other arguments give.
pub struct ArrayOut<T>(Array<Cell<T>>);

from_arg!([T] *mut T => ArrayOut<T>, |pointer, name| {
    Ok(ArrayOut(Array(Arg { value: pointer.cast(), name })))
});

impl<T> Deref for ArrayOut<T> {
    type Target = Array<Cell<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// An input array of integers that are wider in a function's large-count form.
#[derive(Clone, Copy)]
pub enum Numbers {
    Narrow(Array<c_int>),
    Wide(Array<i64>),
}

from_arg!([] *const c_int => Numbers, |value, name| Ok(Self::Narrow(Array(Arg { value, name }))));
from_arg!([] *const i64 => Numbers, |value, name| Ok(Self::Wide(Array(Arg { value, name }))));
from_arg!([] *const isize => Numbers, |pointer, name| {
    Ok(Self::Wide(Array(Arg { value: pointer.cast(), name })))
});

impl Numbers {
    /// # Safety
    /// `len` must be the length that the standard gives this array.
    pub unsafe fn read(self, len: usize) -> Result<Vec<i64>> {
        // SAFETY: The caller vouches for the length, and the slices end here.
        unsafe {
            match self {
                Self::Narrow(array) => Ok(array.slice(len)?.iter().map(|&n| n.into()).collect()),
                Self::Wide(array) => Ok(array.slice(len)?.to_vec()),
            }
        }
    }
}

/// Where a string goes.
pub struct TextOut(*mut u8);

from_arg!([] *mut c_char => TextOut, |text, _| {
    (!text.is_null()).then(|| TextOut(text.cast())).ok_or_else(null_pointer)
});
from_arg!([] *mut c_char => Option<TextOut>, |text, _| {
    Ok((!text.is_null()).then(|| TextOut(text.cast())))
});

impl TextOut {
    /// Writes as much of `text` as fits, and a terminator. Returns the length without that.
    ///
    /// # Safety
    /// The standard must promise `room` bytes here.
    pub unsafe fn write(self, text: impl AsRef<[u8]>, room: c_int) -> c_int {
        let Ok(longest) = usize::try_from(room.saturating_sub(1)) else { return 0 };
        let text = text.as_ref();
        let len = text.len().min(longest);
        // SAFETY: `len + 1` is at most `room`, for which the caller vouches.
        unsafe {
            self.0.copy_from(text.as_ptr(), len);
            self.0.add(len).write(0);
        }
        len as c_int
    }
}

/// Checks that a callback is a function.
pub fn required<F: Copy>(callback: Callback<F>) -> Result<F> {
    callback.function().ok_or_else(null_pointer)
}
