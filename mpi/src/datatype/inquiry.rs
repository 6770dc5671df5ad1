//! Sizes, bounds and addresses.

use crate::prelude::*;

pub fn mpi_type_size(datatype: Ref<MPI_Datatype>, size: Number) -> Result<()> {
    size.set(datatype.size() as i64);
    Ok(())
}

pub use self::mpi_type_size as mpi_type_size_x;

pub fn mpi_type_get_extent(datatype: Ref<MPI_Datatype>, lb: Number, extent: Number) -> Result<()> {
    lb.set(datatype.lower_bound() as i64);
    extent.set(datatype.extent() as i64);
    Ok(())
}

pub use self::mpi_type_get_extent as mpi_type_get_extent_x;

pub fn mpi_type_get_true_extent(of: Ref<MPI_Datatype>, lb: Number, extent: Number) -> Result<()> {
    lb.set(of.true_lower_bound() as i64);
    extent.set(of.true_extent() as i64);
    Ok(())
}

pub use self::mpi_type_get_true_extent as mpi_type_get_true_extent_x;

pub fn mpi_get_address(location: *const c_void, address: Out<MPI_Aint>) -> Result<()> {
    address.set(location.expose_provenance() as MPI_Aint);
    Ok(())
}
