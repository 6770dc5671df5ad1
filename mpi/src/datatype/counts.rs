//! The length in a status, counted in elements or in basic values.

use crate::prelude::*;

#[inline]
fn report(count: Number, found: Option<usize>) -> Result<()> {
    count.set(found.map_or(MPI_UNDEFINED.into(), |found| found as i64));
    Ok(())
}

#[inline]
pub fn mpi_get_count(
    status: &MPI_Status,
    datatype: Ref<MPI_Datatype>,
    count: Number,
) -> Result<()> {
    report(count, datatype.count_in(status.bytes()))
}

pub fn mpi_get_elements(status: &MPI_Status, of: Ref<MPI_Datatype>, count: Number) -> Result<()> {
    report(count, of.values_in(status.bytes()))
}

pub use self::mpi_get_elements as mpi_get_elements_x;

pub fn mpi_status_set_elements(
    status: &MPI_Status,
    datatype: Ref<MPI_Datatype>,
    count: usize,
) -> Result<()> {
    let len = datatype.len_of_values(count).filter(|&len| isize::try_from(len).is_ok());
    let too_many = || error!(MPI_ERR_COUNT, "no message of this datatype has {count} elements");
    status.set_bytes(len.ok_or_else(too_many)?);
    Ok(())
}

pub use self::mpi_status_set_elements as mpi_status_set_elements_x;
