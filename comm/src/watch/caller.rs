//! What the process itself shows of its callers, so that no call need leave a record.

use std::ffi::{CStr, c_void};
use std::fs;
use std::mem::MaybeUninit;

/// The thread that waits at the launcher's barrier. Like the helper, it acts only when acted on.
pub const BARRIER_THREAD: &str = "weft-barrier";
const OWN_THREADS: [&str; 2] = [weft_pml::HELPER_THREAD, BARRIER_THREAD];

/// Whether a thread exists that is neither ours nor one that `is_waiting`.
pub fn has_other_threads(is_waiting: impl Fn(i32) -> bool) -> bool {
    let Ok(mut threads) = fs::read_dir("/proc/self/task") else { return true };
    let is_harmless = |thread: fs::DirEntry| {
        let is_ours = || {
            let name = fs::read_to_string(thread.path().join("comm"));
            name.is_ok_and(|name| OWN_THREADS.contains(&name.trim_end()))
        };
        thread.file_name().to_str().and_then(|id| id.parse().ok()).is_some_and(&is_waiting)
            || is_ours()
    };
    !threads.all(|thread| thread.is_ok_and(is_harmless))
}

/// The function of the C interface that this thread is in, read from its stack.
pub fn mpi_call() -> Option<String> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: `frames` has room for as many addresses as we ask for.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let mut names = frames.into_iter().take(depth as usize).filter_map(exported_name);
    names.find_map(|name| {
        Some(name.trim_start_matches('P').to_owned()).filter(|name| name.starts_with("MPI_"))
    })
}

fn exported_name(address: *mut c_void) -> Option<String> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` only looks the address up. `found` is valid when all zero, and its name is
    // null or a C string in a library that stays loaded, since it has a frame on our stack.
    unsafe {
        libc::dladdr(address, found.as_mut_ptr());
        let name = found.assume_init().dli_sname.as_ref()?;
        Some(CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}
