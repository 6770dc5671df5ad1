//! Plain data, and lending its memory to the layers below.

use crate::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;
use weft_datatype::{Buffer, Bytes};

/// A type that is nothing but its bytes: it has no padding and no pointers, and any bytes will do.
///
/// Numbers are plain, and so are arrays of plain types, structs that derive it, and whatever else
/// is `bytemuck::Pod`.
///
/// ```
/// #[derive(Clone, Copy, weft::Plain)]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     id: u64,
/// }
/// # weft::run(|weft| { let world = weft.world();
/// world.send(0, 0, &[Particle { position: [0.0; 3], id: 7 }])?;
/// assert_eq!(world.receive_one::<Particle>(0, 0)?.0.id, 7);
/// # Ok(()) });
/// ```
///
/// Not every byte is a `bool`, so one cannot be received:
///
/// ```compile_fail,E0277
/// # fn wrong(world: weft::Communicator) {
/// world.receive(0, 0, &mut [false]);
/// # }
/// ```
///
/// A pointer means nothing to another process:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, weft::Plain)]
/// #[repr(C)]
/// struct Named(&'static str);
/// ```
///
/// Padding would send bytes that were never written:
///
/// ```compile_fail,E0080
/// #[derive(Clone, Copy, weft::Plain)]
/// #[repr(C)]
/// struct Padded(u8, u64);
/// ```
///
/// Without `#[repr(C)]`, two programs might order the fields differently:
///
/// ```compile_fail
/// #[derive(Clone, Copy, weft::Plain)]
/// struct Loose(u32, u32);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data",
    note = "derive `weft::Plain` for a struct of numbers, or use `send_value` for any serde value"
)]
pub trait Plain: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Plain for T {}

/// The bytes of `values`, for an active message or an [`Operation`](crate::Operation).
///
/// ```
/// let bytes = weft::as_bytes(&[1u32, 2]);
/// assert_eq!(weft::from_bytes::<[u32; 2]>(bytes)?, [1, 2]);
/// assert_eq!(weft::vec_from_bytes::<u32>(bytes)?, [1, 2]);
/// assert!(weft::from_bytes::<u32>(bytes).is_err());
/// # Ok::<(), weft::Error>(())
/// ```
#[inline]
pub fn as_bytes<T: Plain>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// The one value that `bytes` hold, at any alignment.
///
/// ```
/// let bytes = [9, 1, 1];
/// assert_eq!(weft::from_bytes::<u16>(&bytes[1..])?, 0x101);
/// # Ok::<(), weft::Error>(())
/// ```
#[inline]
pub fn from_bytes<T: Plain>(bytes: &[u8]) -> Result<T> {
    bytemuck::try_pod_read_unaligned(bytes).map_err(|_| Element::of::<T>().unlike(bytes.len()))
}

/// The values that `bytes` hold, at any alignment.
///
/// ```
/// assert_eq!(weft::vec_from_bytes::<u16>(&[1, 1, 2, 2])?, [0x101, 0x202]);
/// assert!(weft::vec_from_bytes::<u16>(&[1, 1, 2]).is_err());
/// # Ok::<(), weft::Error>(())
/// ```
pub fn vec_from_bytes<T: Plain>(bytes: &[u8]) -> Result<Vec<T>> {
    Element::of::<T>().count_in(bytes.len()).map(|_| bytemuck::pod_collect_to_vec(bytes))
}

/// # Safety
/// Until the operation that gets the buffer has ended, `values` must stay valid and be written by
/// nothing else. To receive into them, they must be writable and not be read either.
#[inline(always)]
pub(crate) unsafe fn lend<T: Plain>(values: *const [T]) -> Buffer {
    // SAFETY: the caller's promise is the same.
    unsafe { lend_bytes(values) }.into()
}

/// # Safety
/// As for [`lend`].
#[inline(always)]
pub(crate) unsafe fn lend_bytes<T: Plain>(values: *const [T]) -> Bytes {
    let (start, len) = (values.cast_mut().cast(), values.len() * size_of::<T>());
    // SAFETY: the caller vouches for the memory, all of whose bytes are initialized and may be any.
    unsafe { Bytes::new(start, len) }
}

/// The type that a message is received as.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    size: usize,
    name: fn() -> &'static str,
}

impl Element {
    #[inline(always)]
    pub fn of<T: Plain>() -> Self {
        const { assert!(size_of::<T>() > 0, "elements of no size cannot be counted; use `u8`") };
        Self { size: size_of::<T>(), name: type_name::<T> }
    }

    /// How many of them make up `bytes`.
    #[inline(always)]
    pub fn count_in(self, bytes: usize) -> Result<usize> {
        if bytes.is_multiple_of(self.size) {
            Ok(bytes / self.size)
        } else {
            Err(self.unlike(bytes))
        }
    }

    #[cold]
    pub fn unlike(self, bytes: usize) -> Error {
        Error::WrongType { bytes, wanted: (self.name)(), size: self.size }
    }
}

/// Makes `values` just long enough for `bytes`.
#[inline]
pub(crate) fn fit<T: Plain>(values: &mut Vec<T>, bytes: usize) {
    let len = bytes.div_ceil(Element::of::<T>().size);
    if len > values.capacity() {
        *values = bytemuck::zeroed_vec(len);
    } else {
        values.resize(len, T::zeroed());
    }
}

/// Replaces `values` with a copy of `bytes`.
#[inline]
pub(crate) fn fill<T: Plain>(values: &mut Vec<T>, bytes: &[u8]) {
    fit(values, bytes.len());
    bytemuck::cast_slice_mut(values)[..bytes.len()].copy_from_slice(bytes);
}

pub(crate) fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Vec<u8>> {
    postcard::to_allocvec(value).map_err(unfit::<V>)
}

pub(crate) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    match postcard::take_from_bytes(bytes).map_err(unfit::<V>)? {
        (value, []) => Ok(value),
        (_, rest) => Err(unfit::<V>(format!(
            "{} bytes are left over; was it sent as another type?",
            rest.len()
        ))),
    }
}

fn unfit<V: ?Sized>(reason: impl ToString) -> Error {
    Error::Serde { value: type_name::<V>(), reason: reason.to_string() }
}
