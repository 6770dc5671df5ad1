//! Finding a predefined datatype by its properties.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;

use weft_datatype::Predefined::{self, *};

use super::recipe::{Given, Recipe};
use super::{Type, handle_of};
use crate::lock;
use crate::prelude::*;

/// Fortran's kinds, smallest first: the decimal precision and range, and the type that has them.
type Kinds = [([isize; 2], Predefined)];

const INTEGERS: &Kinds = &[
    ([0, 2], Integer1),
    ([0, 4], Integer2),
    ([0, 9], Integer4),
    ([0, 18], Integer8),
    ([0, 38], Integer16),
];
const REALS: &Kinds =
    &[([6, 37], Real4), ([15, 307], Real8), ([18, 4931], LongDouble), ([33, 4931], Real16)];
const COMPLEXES: &Kinds = &[
    ([6, 37], Complex8),
    ([15, 307], Complex16),
    ([18, 4931], CLongDoubleComplex),
    ([33, 4931], Complex32),
];

/// The handle for each combiner, precision and range. Asking again gives the same one.
static KINDS: Mutex<BTreeMap<(c_int, [isize; 2]), MPI_Datatype>> = Mutex::new(BTreeMap::new());

pub fn mpi_type_create_f90_integer(r: Given<i64>, newtype: Out<MPI_Datatype>) -> Result<()> {
    select_kind(MPI_COMBINER_F90_INTEGER, INTEGERS, [None, Some(r)], newtype)
}

pub fn mpi_type_create_f90_real(
    p: Given<i64>,
    r: Given<i64>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    select_kind(MPI_COMBINER_F90_REAL, REALS, [Some(p), Some(r)], new)
}

pub fn mpi_type_create_f90_complex(
    p: Given<i64>,
    r: Given<i64>,
    new: Out<MPI_Datatype>,
) -> Result<()> {
    select_kind(MPI_COMBINER_F90_COMPLEX, COMPLEXES, [Some(p), Some(r)], new)
}

fn select_kind(
    combiner: c_int,
    kinds: &Kinds,
    wanted: [Option<Given<i64>>; 2],
    newtype: Out<MPI_Datatype>,
) -> Result<()> {
    const ANY: isize = MPI_UNDEFINED as isize;
    let mut recipe = Recipe::new(combiner);
    let wanted = wanted.map(|digits| digits.map_or(ANY, |digits| *recipe.number(digits)));
    ensure!(wanted != [ANY; 2], MPI_ERR_ARG, "give a precision or a range, not only MPI_UNDEFINED");
    let Some(&(_, kind)) = kinds.iter().find(|([p, r], _)| wanted[0] <= *p && wanted[1] <= *r)
    else {
        let ([_, range], widest) = kinds[kinds.len() - 1];
        let name = widest.name();
        return Err(error!(
            MPI_ERR_ARG,
            "that is beyond the widest kind, {name}, of range {range}"
        ));
    };
    newtype.set(match lock(&KINDS).entry((combiner, wanted)) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(entry) => {
            let object = Type::new(kind.into(), recipe);
            object.commit();
            *entry.insert(handle::insert(object)?)
        }
    });
    Ok(())
}

pub fn mpi_type_match_size(typeclass: c_int, size: i64, datatype: Out<MPI_Datatype>) -> Result<()> {
    let candidates: &[Predefined] = match typeclass {
        MPI_TYPECLASS_INTEGER => &[Integer1, Integer2, Integer4, Integer8, Integer16],
        MPI_TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
        MPI_TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
        _ => return Err(error!(MPI_ERR_ARG, "{typeclass} is no MPI_TYPECLASS_ constant")),
    };
    let found = candidates.iter().find(|candidate| candidate.size() as i64 == size);
    let none = || error!(MPI_ERR_ARG, "no type of this class has {size} bytes");
    datatype.set(handle_of(*found.ok_or_else(none)?));
    Ok(())
}

pub fn mpi_type_get_value_index(
    value: Ref<MPI_Datatype>,
    index: Ref<MPI_Datatype>,
    pair_type: Out<MPI_Datatype>,
) -> Result<()> {
    let wanted = value.predefined().zip(index.predefined());
    let found = Predefined::ALL.iter().find(|pair| wanted.is_some() && pair.pair() == wanted);
    pair_type.set(found.map_or(MPI_DATATYPE_NULL, |&pair| handle_of(pair)));
    Ok(())
}
