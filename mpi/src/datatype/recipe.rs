//! The arguments that a datatype was made from, which a program can ask to see again.

use std::cell::Cell;
use std::sync::Arc;

use weft_datatype::Datatype;

use super::{Type, reissue};
use crate::prelude::*;

/// The list of a recipe that an argument belongs in. Its C type decides.
#[derive(Clone, Copy)]
enum List {
    Integers,
    Addresses,
    LargeCounts,
}

/// A constructor's argument, a number or an array, that remembers its C type.
#[derive(Clone, Copy)]
pub struct Given<T>(Arg<T>, List);

macro_rules! given {
    ($($number:ty => $list:ident),*) => {$(
        from_arg!([] $number => Given<i64>, |value, name| {
            Ok(Given(Arg { value: value as i64, name }, List::$list))
        });
        from_arg!([] *const $number => Given<Numbers>, |pointer, name| {
            // SAFETY: The caller's promise is the same.
            Ok(Given(unsafe { check(pointer, name) }?, List::$list))
        });
    )*};
}

given!(c_int => Integers, isize => Addresses, i64 => LargeCounts);

pub struct Recipe {
    combiner: c_int,
    lists: [Vec<i64>; 3],
    /// Each with the handle that it had, which still names it if it is predefined.
    datatypes: Vec<(MPI_Datatype, Arc<Type>)>,
}

impl Recipe {
    pub fn new(combiner: c_int) -> Self {
        Self { combiner, lists: Default::default(), datatypes: Vec::new() }
    }

    /// Whether the type is named, or one of those that Fortran's kinds stand for.
    pub fn is_predefined(&self) -> bool {
        matches!(
            self.combiner,
            MPI_COMBINER_NAMED
                | MPI_COMBINER_F90_INTEGER
                | MPI_COMBINER_F90_REAL
                | MPI_COMBINER_F90_COMPLEX
        )
    }

    /// Records the next argument and returns it, as the methods below do too.
    pub fn number(&mut self, Given(number, list): Given<i64>) -> Arg<isize> {
        self.lists[list as usize].push(number.value);
        Arg { value: number.value as isize, name: number.name }
    }

    pub fn count(&mut self, count: Given<i64>) -> Result<usize> {
        self.number(count).check(|count| crate::args::count(count as i64))
    }

    pub fn length(&mut self, length: Given<i64>) -> Result<usize> {
        self.number(length).check(not_negative)
    }

    /// # Safety
    /// `len` must be the length that the standard gives this array.
    pub unsafe fn numbers(&mut self, array: Given<Numbers>, len: usize) -> Result<Vec<isize>> {
        // SAFETY: The caller's promise is the same.
        let numbers = unsafe { array.0.read(len) }?;
        self.lists[array.1 as usize].extend(&numbers);
        Ok(numbers.into_iter().map(|number| number as isize).collect())
    }

    /// # Safety
    /// As for [`Self::numbers`].
    pub unsafe fn lengths(&mut self, array: Given<Numbers>, len: usize) -> Result<Vec<usize>> {
        // SAFETY: The caller's promise is the same.
        let numbers = unsafe { self.numbers(array, len) }?;
        array.0.check(|_| numbers.into_iter().map(not_negative).collect())
    }

    pub fn datatype(&mut self, datatype: Ref<MPI_Datatype>) -> Ref<MPI_Datatype> {
        self.datatypes.push((datatype.handle(), datatype.share()));
        datatype
    }

    /// Gives the type that was made from these arguments its handle.
    pub fn finish(self, datatype: Datatype, newtype: Out<MPI_Datatype>) -> Result<()> {
        newtype.set(reissue::insert(Type::new(datatype, self))?);
        Ok(())
    }

    fn check_no_large_counts(&self) -> Result<()> {
        let small = self.lists[List::LargeCounts as usize].is_empty();
        ensure!(small, MPI_ERR_TYPE, "a _c function made this datatype; call the _c form here too");
        Ok(())
    }
}

pub fn not_negative(number: isize) -> Result<usize> {
    usize::try_from(number).map_err(|_| error!(MPI_ERR_ARG, "{number} is negative"))
}

pub fn mpi_type_get_envelope(
    datatype: Ref<MPI_Datatype>,
    integers: Number,
    addresses: Number,
    datatypes: Number,
    combiner: Out<c_int>,
) -> Result<()> {
    datatype.recipe.check_no_large_counts()?;
    let large_counts = Number::Wide(&Cell::new(0));
    mpi_type_get_envelope_c(datatype, integers, addresses, large_counts, datatypes, combiner)
}

pub fn mpi_type_get_envelope_c(
    datatype: Ref<MPI_Datatype>,
    integers: Number,
    addresses: Number,
    large_counts: Number,
    datatypes: Number,
    combiner: Out<c_int>,
) -> Result<()> {
    let recipe = &datatype.recipe;
    for (len, list) in [integers, addresses, large_counts].into_iter().zip(&recipe.lists) {
        len.try_set(list.len() as i64)?;
    }
    combiner.set(recipe.combiner);
    datatypes.try_set(recipe.datatypes.len() as i64)
}

pub unsafe fn mpi_type_get_contents(
    datatype: Ref<MPI_Datatype>,
    max_integers: Arg<usize>,
    max_addresses: Arg<usize>,
    max_datatypes: Arg<usize>,
    integers: ArrayOut<c_int>,
    addresses: ArrayOut<MPI_Aint>,
    datatypes: ArrayOut<MPI_Datatype>,
) -> Result<()> {
    datatype.recipe.check_no_large_counts()?;
    // SAFETY: The program vouches for its arrays, and the one that it lacks is given no room.
    unsafe {
        mpi_type_get_contents_c(
            datatype,
            max_integers,
            max_addresses,
            check(0, "")?,
            max_datatypes,
            integers,
            addresses,
            check(std::ptr::null_mut::<MPI_Count>(), "")?,
            datatypes,
        )
    }
}

pub unsafe fn mpi_type_get_contents_c(
    datatype: Ref<MPI_Datatype>,
    max_integers: Arg<usize>,
    max_addresses: Arg<usize>,
    max_large_counts: Arg<usize>,
    max_datatypes: Arg<usize>,
    integers: ArrayOut<c_int>,
    addresses: ArrayOut<MPI_Aint>,
    large_counts: ArrayOut<MPI_Count>,
    datatypes: ArrayOut<MPI_Datatype>,
) -> Result<()> {
    let Recipe { combiner, lists: [small, offsets, large], datatypes: parts } = &datatype.recipe;
    ensure!(*combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE, "a named datatype has no contents");
    // SAFETY: The program vouches that each array is as long as its maximum.
    unsafe {
        fill(integers, max_integers, small, |&number| Ok(number as c_int))?;
        fill(addresses, max_addresses, offsets, |&number| Ok(number as MPI_Aint))?;
        fill(large_counts, max_large_counts, large, |&number| Ok(number))?;
        fill(datatypes, max_datatypes, parts, |(handle, part)| {
            if part.recipe.is_predefined() { Ok(*handle) } else { handle::insert(part.clone()) }
        })
    }
}

/// # Safety
/// `array` must have `room` elements.
unsafe fn fill<T, U>(
    array: ArrayOut<U>,
    room: Arg<usize>,
    items: &[T],
    convert: impl Fn(&T) -> Result<U>,
) -> Result<()> {
    let len = items.len();
    room.check(|room| {
        ensure!(len <= room, MPI_ERR_ARG, "{room} is too few; MPI_Type_get_envelope gives {len}");
        Ok(())
    })?;
    // SAFETY: `len` is within `room`, for which the caller vouches.
    let cells = unsafe { array.slice(len) }?;
    cells.iter().zip(items).try_for_each(|(cell, item)| convert(item).map(|value| cell.set(value)))
}
