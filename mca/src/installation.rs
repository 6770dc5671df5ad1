//! Finds the installation that this code runs from, wherever it has been moved to.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The directory above `lib/libmpi_abi.so*` or `bin/weft`, if this code is in one of those.
///
/// Any other program has none: what lies beside `/tmp/build/a.out` is not to be trusted.
pub fn find() -> Option<PathBuf> {
    let library = own_object().filter(|path| is_named(path, "libmpi_abi.so"));
    let (object, folder) = match library {
        Some(library) => (library.canonicalize().ok()?, "lib"),
        None => (std::env::current_exe().ok().filter(|path| path.ends_with("weft"))?, "bin"),
    };
    let directory = object.parent().filter(|directory| directory.ends_with(folder))?;
    directory.parent().map(Path::to_owned)
}

fn is_named(path: &Path, stem: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(stem.as_bytes()))
}

/// The file from which the dynamic loader took this function.
fn own_object() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` only looks the address up, and fills `info` when it answers non-zero. The
    // name is the loader's own C string, which lives as long as this code stays loaded.
    let name = unsafe {
        if libc::dladdr(own_object as *const c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname.as_ref()?)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}
