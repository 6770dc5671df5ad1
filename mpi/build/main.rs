//! Makes `mpi.h`, the Rust constants, the entry points and the page of working functions from the
//! tables in `abi/`.

mod bindings;
mod header;
mod page;
mod rust;
mod table;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bindings::Bindings;
use table::Abi;

fn main() -> io::Result<()> {
    let abi = Abi::read();
    let bindings = Bindings::find(Path::new("src"))?;
    bindings.check_against(&abi);

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("abi.rs"), rust::declarations(&abi))?;
    fs::write(out.join("entries.rs"), rust::entries(&abi, &bindings))?;
    // These two are for `make install`.
    fs::write(out.join("mpi.h"), header::render(&abi))?;
    fs::write(out.join("mpi-functions.md"), page::render(&abi, &bindings))?;

    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // Each MPI_ function then reaches its PMPI_ twin by a direct jump.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    // The helper thread runs this library's code, so `dlclose` must leave it mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    Ok(())
}
