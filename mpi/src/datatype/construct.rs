//! The constructors of derived datatypes.
//!
//! Each passes its arguments through a [`Recipe`] in the order in which `MPI_Type_get_contents`
//! lists them.

use std::iter::{repeat, zip};

use weft_datatype::{Distribution, Order, Share, Slice};

use super::recipe::{Given, Recipe, not_negative};
use crate::prelude::*;

pub fn mpi_type_contiguous(
    count: Given<i64>,
    oldtype: Ref<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_CONTIGUOUS);
    let datatype = recipe.datatype(oldtype).contiguous(recipe.count(count)?)?;
    recipe.finish(datatype, newtype)
}

pub fn mpi_type_vector(
    count: Given<i64>,
    blocklength: Given<i64>,
    stride: Given<i64>,
    oldtype: Ref<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_VECTOR);
    let (count, block) = (recipe.count(count)?, recipe.length(blocklength)?);
    let datatype = recipe.datatype(oldtype).vector(count, block, *recipe.number(stride))?;
    recipe.finish(datatype, newtype)
}

pub fn mpi_type_create_hvector(
    count: Given<i64>,
    blocklength: Given<i64>,
    stride: Given<i64>,
    oldtype: Ref<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_HVECTOR);
    let (count, block) = (recipe.count(count)?, recipe.length(blocklength)?);
    let datatype = recipe.datatype(oldtype).hvector(count, block, *recipe.number(stride))?;
    recipe.finish(datatype, newtype)
}

/// Reads blocks of any lengths, as (displacement, length).
///
/// # Safety
/// Both arrays must have `count` elements.
unsafe fn blocks(
    recipe: &mut Recipe,
    count: Given<i64>,
    lengths: Given<Numbers>,
    displacements: Given<Numbers>,
) -> Result<Vec<(isize, usize)>> {
    let count = recipe.count(count)?;
    // SAFETY: The caller vouches for the length.
    let lengths = unsafe { recipe.lengths(lengths, count) }?;
    // SAFETY: The caller vouches for the length.
    Ok(zip(unsafe { recipe.numbers(displacements, count) }?, lengths).collect())
}

/// Reads blocks of one length, as (displacement, length).
///
/// # Safety
/// The array must have `count` elements.
unsafe fn equal_blocks(
    recipe: &mut Recipe,
    count: Given<i64>,
    length: Given<i64>,
    displacements: Given<Numbers>,
) -> Result<Vec<(isize, usize)>> {
    let (count, length) = (recipe.count(count)?, recipe.length(length)?);
    // SAFETY: The caller vouches for the length.
    Ok(zip(unsafe { recipe.numbers(displacements, count) }?, repeat(length)).collect())
}

/// Writes a constructor that reads a list of blocks, and places them in elements or in bytes.
macro_rules! listed {
    ($combiner:ident, $read:ident($($argument:ident),*), $old:ident.$place:ident, $new:ident) => {{
        let mut recipe = Recipe::new($combiner);
        // SAFETY: The program vouches that its arrays have `count` elements.
        let blocks = unsafe { $read(&mut recipe, $($argument),*) }?;
        let datatype = recipe.datatype($old).$place(blocks)?;
        recipe.finish(datatype, $new)
    }};
}

pub unsafe fn mpi_type_indexed(
    count: Given<i64>,
    lengths: Given<Numbers>,
    indices: Given<Numbers>,
    old: Ref<MPI_Datatype>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    listed!(MPI_COMBINER_INDEXED, blocks(count, lengths, indices), old.indexed, new)
}

pub unsafe fn mpi_type_create_hindexed(
    count: Given<i64>,
    lengths: Given<Numbers>,
    offsets: Given<Numbers>,
    old: Ref<MPI_Datatype>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    listed!(MPI_COMBINER_HINDEXED, blocks(count, lengths, offsets), old.hindexed, new)
}

pub unsafe fn mpi_type_create_indexed_block(
    count: Given<i64>,
    length: Given<i64>,
    indices: Given<Numbers>,
    old: Ref<MPI_Datatype>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    listed!(MPI_COMBINER_INDEXED_BLOCK, equal_blocks(count, length, indices), old.indexed, new)
}

pub unsafe fn mpi_type_create_hindexed_block(
    count: Given<i64>,
    length: Given<i64>,
    offsets: Given<Numbers>,
    old: Ref<MPI_Datatype>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    listed!(MPI_COMBINER_HINDEXED_BLOCK, equal_blocks(count, length, offsets), old.hindexed, new)
}

pub unsafe fn mpi_type_create_struct(
    count: Given<i64>,
    lengths: Given<Numbers>,
    offsets: Given<Numbers>,
    types: Array<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_STRUCT);
    // SAFETY: The program vouches that its arrays have `count` elements.
    let blocks = unsafe { blocks(&mut recipe, count, lengths, offsets) }?;
    // SAFETY: There are `count` blocks.
    let handles = unsafe { types.slice(blocks.len()) }?;
    let look_up = |&handle| handle::get(handle).map(|object| recipe.datatype(object));
    let types =
        types.pointer().check(|_| handles.iter().map(look_up).collect::<Result<Vec<_>>>())?;
    let fields = zip(blocks, &types).map(|((offset, len), field)| (offset, len, &field.datatype));
    recipe.finish(weft_datatype::Datatype::structure(fields)?, newtype)
}

pub fn mpi_type_create_resized(
    oldtype: Ref<MPI_Datatype>,
    lb: Given<i64>,
    extent: Given<i64>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_RESIZED);
    let datatype = recipe.datatype(oldtype).resized(*recipe.number(lb), *recipe.number(extent))?;
    recipe.finish(datatype, newtype)
}

pub unsafe fn mpi_type_create_subarray(
    ndims: Given<i64>,
    sizes: Given<Numbers>,
    subsizes: Given<Numbers>,
    starts: Given<Numbers>,
    order: Given<i64>,
    oldtype: Ref<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_SUBARRAY);
    let ndims = recipe.length(ndims)?;
    // SAFETY: The program vouches that its arrays have `ndims` elements.
    let mut read = |array| unsafe { recipe.lengths(array, ndims) };
    let (sizes, lens, starts) = (read(sizes)?, read(subsizes)?, read(starts)?);
    let slice = |index| Slice { size: sizes[index], start: starts[index], len: lens[index] };
    let slices: Vec<_> = (0..ndims).map(slice).collect();
    let order = recipe.number(order).check(storage_order)?;
    let datatype = recipe.datatype(oldtype).subarray(&slices, order)?;
    recipe.finish(datatype, newtype)
}

pub unsafe fn mpi_type_create_darray(
    size: Given<i64>,
    rank: Given<i64>,
    ndims: Given<i64>,
    gsizes: Given<Numbers>,
    distribs: Given<Numbers>,
    dargs: Given<Numbers>,
    psizes: Given<Numbers>,
    order: Given<i64>,
    oldtype: Ref<MPI_Datatype>,
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_DARRAY);
    let (size, rank, ndims) = (recipe.length(size)?, recipe.length(rank)?, recipe.length(ndims)?);
    // SAFETY: The program vouches that its arrays have `ndims` elements.
    let (sizes, kinds, blocks, grid) = unsafe {
        (
            recipe.lengths(gsizes, ndims)?,
            recipe.numbers(distribs, ndims)?,
            recipe.numbers(dargs, ndims)?,
            recipe.lengths(psizes, ndims)?,
        )
    };
    let share = |index: usize| {
        let distribution = distribution(kinds[index] as c_int, blocks[index])?;
        Ok(Share { size: sizes[index], distribution, processes: grid[index] })
    };
    let shares = (0..ndims).map(share).collect::<Result<Vec<_>>>()?;
    let order = recipe.number(order).check(storage_order)?;
    let datatype = recipe.datatype(oldtype).darray(size, rank, &shares, order)?;
    recipe.finish(datatype, newtype)
}

fn storage_order(order: isize) -> Result<Order> {
    match order as c_int {
        MPI_ORDER_C => Ok(Order::RowMajor),
        MPI_ORDER_FORTRAN => Ok(Order::ColumnMajor),
        _ => Err(error!(MPI_ERR_ARG, "{order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

fn distribution(kind: c_int, block: isize) -> Result<Distribution> {
    let given = (block != MPI_DISTRIBUTE_DFLT_DARG as isize).then(|| not_negative(block));
    let block = given.transpose().map_err(|error| error.about("array_of_dargs"));
    match kind {
        MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
        MPI_DISTRIBUTE_BLOCK => block.map(Distribution::Block),
        MPI_DISTRIBUTE_CYCLIC => block.map(Distribution::Cyclic),
        _ => Err(error!(MPI_ERR_ARG, "{kind} is not MPI_DISTRIBUTE_NONE, _BLOCK or _CYCLIC")
            .about("array_of_distribs")),
    }
}
