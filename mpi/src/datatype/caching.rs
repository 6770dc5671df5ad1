//! What a program attaches to a datatype: a name, and attributes.

use crate::prelude::*;
use crate::{attributes, lock};

pub fn mpi_type_set_name(datatype: Ref<MPI_Datatype>, name: &CStr) -> Result<()> {
    *lock(&datatype.name) = name.to_bytes().trim_ascii_end().into();
    Ok(())
}

pub unsafe fn mpi_type_get_name(
    datatype: Option<Ref<MPI_Datatype>>,
    name: TextOut,
    len: Out<c_int>,
) -> Result<()> {
    let text = datatype.map_or_else(|| "MPI_DATATYPE_NULL".into(), |it| lock(&it.name).clone());
    // SAFETY: The standard demands that much room.
    len.set(unsafe { name.write(text, MPI_MAX_OBJECT_NAME) });
    Ok(())
}

pub fn mpi_type_create_keyval(
    copy: Callback<MPI_Type_copy_attr_function>,
    delete: Callback<MPI_Type_delete_attr_function>,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    attributes::create_keyval(copy, delete, keyval, extra_state)
}

pub fn mpi_type_free_keyval(keyval: Arg<Out<c_int>>) -> Result<()> {
    attributes::free_keyval::<MPI_Datatype>(keyval)
}

pub fn mpi_type_set_attr(
    of: Ref<MPI_Datatype>,
    keyval: Arg<c_int>,
    value: *mut c_void,
) -> Result<()> {
    attributes::set(of.handle(), keyval, value)
}

pub fn mpi_type_get_attr(
    datatype: Ref<MPI_Datatype>,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result<()> {
    attributes::get(datatype.handle(), keyval, value, flag)
}

pub fn mpi_type_delete_attr(datatype: Ref<MPI_Datatype>, keyval: Arg<c_int>) -> Result<()> {
    attributes::delete(datatype.handle(), keyval)
}
