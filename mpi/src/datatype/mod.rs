//! Datatype handles, and the buffers that calls describe with them.

pub mod caching;
pub mod construct;
pub mod counts;
pub mod inquiry;
pub mod matching;
pub mod pack;
pub mod recipe;
mod reissue;

use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use weft_datatype::{Buffer, Bytes, Datatype, Predefined};

use crate::attributes;
use crate::prelude::*;
use recipe::Recipe;

/// No program has data below this address.
const FIRST_PAGE: usize = 4096;

/// What a datatype handle stands for.
pub struct Type {
    /// The size of an element, once committed, if arrays of it are contiguous from their address on.
    /// Otherwise zero. It is all that most calls need to know.
    plain_size: AtomicUsize,
    committed: AtomicBool,
    datatype: Datatype,
    recipe: Recipe,
    name: Mutex<Vec<u8>>,
}

impl Kind for MPI_Datatype {
    type Object = Type;
    const ERROR: c_int = MPI_ERR_TYPE;
}

impl Type {
    fn new(datatype: Datatype, recipe: Recipe) -> Self {
        let (plain_size, committed, name) = Default::default();
        Self { plain_size, committed, datatype, recipe, name }
    }

    fn commit(&self) {
        self.committed.store(true, Relaxed);
        if self.is_contiguous(usize::MAX) && self.true_lower_bound() == 0 {
            self.plain_size.store(self.size(), Relaxed);
        }
    }

    /// The layout, if the type may be used to move data.
    #[inline]
    pub fn committed(&self) -> Result<&Datatype> {
        let committed = self.committed.load(Relaxed);
        ensure!(
            committed,
            MPI_ERR_TYPE,
            "the datatype is not committed; call MPI_Type_commit first"
        );
        Ok(&self.datatype)
    }
}

impl Deref for Type {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        &self.datatype
    }
}

impl From<weft_datatype::Error> for Error {
    #[cold]
    fn from(error: weft_datatype::Error) -> Self {
        let class = match error {
            weft_datatype::Error::TooLarge => MPI_ERR_COUNT,
            weft_datatype::Error::TooDeep => MPI_ERR_TYPE,
            weft_datatype::Error::UndefinedOp { .. } => MPI_ERR_OP,
            _ => MPI_ERR_ARG,
        };
        error!(class, "{error}")
    }
}

/// Makes the predefined handles valid.
pub fn start() {
    for &predefined in Predefined::ALL {
        let object = Type::new(predefined.into(), Recipe::new(MPI_COMBINER_NAMED));
        object.commit();
        *crate::lock(&object.name) = predefined.name().into();
        handle::define(handle_of(predefined), object);
    }
}

fn handle_of(predefined: Predefined) -> MPI_Datatype {
    let named = MPI_Datatype::PREDEFINED.iter().find(|(_, name)| *name == predefined.name());
    named.expect("the ABI names every predefined type").0
}

/// Looks up a datatype that is to move data.
#[inline]
pub fn committed(datatype: Arg<MPI_Datatype>) -> Result<Ref<MPI_Datatype>> {
    datatype.check(|handle| handle::get(handle).and_then(|it| it.committed().map(|_| it)))
}

/// Checks the three arguments that describe a message's memory.
///
/// # Safety
/// As for [`Buffer::typed`], which the standard demands of the program until the operation ends.
#[inline(always)]
pub unsafe fn buffer(
    buf: Arg<*const c_void>,
    count: usize,
    datatype: Arg<MPI_Datatype>,
) -> Result<Buffer> {
    // SAFETY: The caller's promise is the same.
    unsafe {
        match plain_bytes(buf.value, count, datatype.value) {
            Some(bytes) => Ok(bytes.into()),
            None => general_buffer(buf, count, datatype),
        }
    }
}

/// The quick way to a [`buffer`] that is contiguous and in order.
///
/// # Safety
/// As for [`buffer`].
#[inline(always)]
pub unsafe fn plain_bytes(
    buf: *const c_void,
    count: usize,
    datatype: MPI_Datatype,
) -> Option<Bytes> {
    let size = handle::find(datatype)?.plain_size.load(Relaxed);
    let len = (size as isize).checked_mul(count as isize)?;
    if len <= 0 || buf.addr() < FIRST_PAGE {
        std::hint::cold_path();
        if count != 0 || size == 0 {
            return None;
        }
    }
    // SAFETY: The elements are these bytes, for which the caller vouches.
    Some(unsafe { Bytes::new(buf.cast_mut().cast(), len as usize) })
}

/// The datatype of a [`buffer`] of any layout, if that is in order and not at `MPI_BOTTOM`.
#[inline(always)]
pub fn of_ordinary_buffer(
    buf: *const c_void,
    count: usize,
    datatype: MPI_Datatype,
) -> Option<Ref<MPI_Datatype>> {
    handle::find(datatype).filter(|datatype| {
        datatype.committed.load(Relaxed)
            && buf.addr() >= FIRST_PAGE
            && isize::try_from(count).is_ok()
            && datatype.packed_len(count).is_ok()
    })
}

/// # Safety
/// As for [`buffer`].
#[inline(never)]
unsafe fn general_buffer(
    buf: Arg<*const c_void>,
    count: usize,
    datatype: Arg<MPI_Datatype>,
) -> Result<Buffer> {
    let datatype = committed(datatype)?;
    let base = address(buf, count, &datatype)?;
    // SAFETY: The caller's promise is the same.
    Ok(unsafe { Buffer::typed(base, count, &datatype) })
}

/// Checks that `count` elements can be at `buf`.
#[inline]
pub fn address(buf: Arg<*const c_void>, count: usize, datatype: &Datatype) -> Result<*mut u8> {
    let len = datatype.packed_len(count)?;
    buf.check(|buf| {
        ensure!(
            buf != MPI_IN_PLACE || len == 0,
            MPI_ERR_BUFFER,
            "MPI_IN_PLACE is not allowed here"
        );
        ensure!(
            !buf.is_null() || len == 0 || datatype.true_lower_bound() >= FIRST_PAGE as isize,
            MPI_ERR_BUFFER,
            "the buffer is null; MPI_BOTTOM needs a datatype that holds absolute addresses"
        );
        Ok(buf.cast_mut().cast())
    })
}

pub fn mpi_type_commit(datatype: Arg<Out<MPI_Datatype>>) -> Result<()> {
    datatype.check(|datatype| handle::get(datatype.get()))?.commit();
    Ok(())
}

/// Operations in progress and larger types keep what they need of it.
pub fn mpi_type_free(datatype: Arg<Out<MPI_Datatype>>) -> Result<()> {
    datatype.check(|datatype| {
        let predefined = handle::get(datatype.get())?.recipe.is_predefined();
        ensure!(!predefined, MPI_ERR_TYPE, "a predefined datatype cannot be freed");
        attributes::delete_all(datatype.get())?;
        reissue::remove(datatype.replace(MPI_DATATYPE_NULL))
    })
}

pub fn mpi_type_dup(oldtype: Ref<MPI_Datatype>, newtype: Out<MPI_Datatype>) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_DUP);
    let duplicate = Type::new(recipe.datatype(oldtype).contiguous(1)?, recipe);
    if oldtype.committed.load(Relaxed) {
        duplicate.commit();
    }
    newtype.set(handle::insert(duplicate)?);
    attributes::copy_all(oldtype.handle(), newtype.get()).inspect_err(|_| {
        // The copy callback's error is the one to report.
        let _ = attributes::delete_all(newtype.get());
        let _ = handle::remove(newtype.replace(MPI_DATATYPE_NULL));
    })
}
