//! Questions about the library and the host. All may be asked before `MPI_Init`.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::info::Info;
use crate::lock;
use crate::prelude::*;

/// What a Fortran layer has declared about its compiler. Weft only keeps it for that layer.
static FORTRAN_INFO: OnceLock<Info> = OnceLock::new();
/// For each size of `LOGICAL`, the bytes of true and of false.
static FORTRAN_BOOLEANS: Mutex<BTreeMap<usize, [Vec<u8>; 2]>> = Mutex::new(BTreeMap::new());

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn mpi_wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn mpi_wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

pub fn mpi_aint_add(base: MPI_Aint, displacement: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(displacement)
}

pub fn mpi_aint_diff(address: MPI_Aint, base: MPI_Aint) -> MPI_Aint {
    address.wrapping_sub(base)
}

/// The standard leaves this call's meaning to the profiler that replaces it.
pub fn mpi_pcontrol(_level: c_int) -> Result<()> {
    Ok(())
}

pub fn mpi_get_version(version: Out<c_int>, subversion: Out<c_int>) -> Result<()> {
    version.set(MPI_VERSION);
    subversion.set(MPI_SUBVERSION);
    Ok(())
}

pub fn mpi_get_library_version(version: TextOut, len: Out<c_int>) -> Result<()> {
    let text = concat!("Weft ", env!("CARGO_PKG_VERSION"));
    // SAFETY: The standard promises this much room.
    len.set(unsafe { version.write(text, MPI_MAX_LIBRARY_VERSION_STRING) });
    Ok(())
}

pub fn mpi_get_processor_name(name: TextOut, len: Out<c_int>) -> Result<()> {
    let host = rustix::system::uname();
    // SAFETY: The standard promises this much room.
    len.set(unsafe { name.write(host.nodename().to_bytes(), MPI_MAX_PROCESSOR_NAME) });
    Ok(())
}

/// Weft scans no hardware, and the standard allows an answer with no keys.
pub fn mpi_get_hw_resource_info(info: Out<MPI_Info>) -> Result<()> {
    info.set(Info::default().into_handle()?);
    Ok(())
}

pub fn mpi_abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result<()> {
    major.set(MPI_ABI_VERSION);
    minor.set(MPI_ABI_SUBVERSION);
    Ok(())
}

pub fn mpi_abi_get_info(handle: Out<MPI_Info>) -> Result<()> {
    let mut info = Info::default();
    info.set("mpi_aint_size", size_of::<MPI_Aint>().to_string());
    info.set("mpi_count_size", size_of::<MPI_Count>().to_string());
    info.set("mpi_offset_size", size_of::<MPI_Offset>().to_string());
    handle.set(info.into_handle()?);
    Ok(())
}

pub fn mpi_abi_set_fortran_info(info: Info) -> Result<()> {
    FORTRAN_INFO.set(info).map_err(|_| error!(MPI_ERR_ABI, "it can be set only once"))
}

pub fn mpi_abi_get_fortran_info(handle: Out<MPI_Info>) -> Result<()> {
    handle.set(FORTRAN_INFO.get().cloned().map_or(Ok(MPI_INFO_NULL), Info::into_handle)?);
    Ok(())
}

fn check_booleans(size: usize, places: [*mut c_void; 2]) -> Result<()> {
    ensure!(size.is_power_of_two() && size <= 16, MPI_ERR_ARG, "no LOGICAL has {size} bytes");
    ensure!(!places.iter().any(|place| place.is_null()), MPI_ERR_ARG, "a pointer is null");
    Ok(())
}

/// # Safety
/// Both pointers must lead to `size` bytes.
pub unsafe fn mpi_abi_set_fortran_booleans(
    size: usize,
    yes: *mut c_void,
    no: *mut c_void,
) -> Result<()> {
    check_booleans(size, [yes, no])?;
    let mut booleans = lock(&FORTRAN_BOOLEANS);
    ensure!(!booleans.contains_key(&size), MPI_ERR_ABI, "each size can be set only once");
    // SAFETY: The pointers are not null, and the caller vouches for their length.
    let read =
        |place: *mut c_void| unsafe { std::slice::from_raw_parts(place.cast(), size) }.to_vec();
    booleans.insert(size, [yes, no].map(read));
    Ok(())
}

/// # Safety
/// Both pointers must lead to `size` bytes.
pub unsafe fn mpi_abi_get_fortran_booleans(
    size: usize,
    yes: *mut c_void,
    no: *mut c_void,
    is_set: Out<c_int>,
) -> Result<()> {
    check_booleans(size, [yes, no])?;
    let booleans = lock(&FORTRAN_BOOLEANS);
    is_set.set(booleans.contains_key(&size).into());
    for (place, bytes) in [yes, no].into_iter().zip(booleans.get(&size).into_iter().flatten()) {
        // SAFETY: The pointer is not null, the caller vouches for its length, and `bytes` has it.
        unsafe { place.cast::<u8>().copy_from(bytes.as_ptr(), size) };
    }
    Ok(())
}
