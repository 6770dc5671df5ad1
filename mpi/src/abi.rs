//! The types and constants of `mpi.h`, under their C names.

#![allow(non_camel_case_types, non_snake_case, dead_code, reason = "this mirrors the whole header")]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::marker::PhantomData;

pub type MPI_Aint = isize;
pub type MPI_Count = i64;
pub type MPI_Offset = i64;

/// The fields are cells because C may pass one status twice, and some calls leave some alone.
#[repr(C)]
#[derive(Clone, Default)]
pub struct MPI_Status {
    pub source: Cell<c_int>,
    pub tag: Cell<c_int>,
    pub error: Cell<c_int>,
    pub cancelled: Cell<c_int>,
    /// A `u64` that has only the alignment of the whole.
    len: Cell<[u8; 8]>,
    unused: [Cell<c_int>; 2],
}

const _: () = assert!(size_of::<MPI_Status>() == 32 && align_of::<MPI_Status>() == 4);

impl MPI_Status {
    /// The packed length of the message.
    #[inline]
    pub fn bytes(&self) -> usize {
        u64::from_ne_bytes(self.len.get()) as usize
    }

    #[inline]
    pub fn set_bytes(&self, len: usize) {
        self.len.set((len as u64).to_ne_bytes());
    }
}

/// A C function of type `F`, or a marker such as `MPI_COMM_DUP_FN` that must never be called.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Callback<F>(usize, PhantomData<F>);

impl<F: Copy> Callback<F> {
    const DUP: usize = 1;

    const fn marker(value: usize) -> Self {
        Self(value, PhantomData)
    }

    /// The function, unless this is null or a marker.
    pub fn function(self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let address = std::ptr::with_exposed_provenance::<()>(self.0);
        // SAFETY: Apart from markers, callbacks come only from C, as pointers to functions of type
        // `F`, which has the size of `address`.
        (self.0 > Self::DUP).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Whether this is one of the `MPI_*_DUP_FN` markers.
    pub fn is_dup(self) -> bool {
        self.0 == Self::DUP
    }

    /// # Safety
    /// `G` must be a function type with the same calling convention and layout of arguments.
    pub unsafe fn cast<G>(self) -> Callback<G> {
        Callback(self.0, PhantomData)
    }
}

macro_rules! handle_type {
    ($name:ident, $null:ident) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub usize);

        impl crate::handle::Handle for $name {
            const NULL: Self = $null;
            const NAMES: &[(Self, &str)] = Self::PREDEFINED;
            const TYPE_NAME: &str = stringify!($name);

            #[inline]
            fn bits(self) -> usize {
                self.0
            }

            #[inline]
            fn from_bits(bits: usize) -> Self {
                Self(bits)
            }
        }

        crate::args::unchecked!($name);
    };
}

include!(concat!(env!("OUT_DIR"), "/abi.rs"));
