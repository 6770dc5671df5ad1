//! Where things are: the checkout, the installation, compiled programs and the download cache.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::Job;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in a workspace")
}

fn target() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The installation under test.
pub fn prefix() -> PathBuf {
    let prefix = env::var_os("WEFT_PREFIX").map_or_else(|| target().join("stage"), PathBuf::from);
    assert!(prefix.join("bin/weft").exists(), "no Weft in {prefix:?}: run `make stage` first");
    prefix
}

/// One of the installation's commands.
pub fn bin(name: &str) -> PathBuf {
    prefix().join("bin").join(name)
}

/// One of the Rust API's examples, as `cargo test --workspace` has built it.
pub fn example(name: &str) -> PathBuf {
    let path = target().join("debug/examples").join(name);
    assert!(path.exists(), "build the examples first: cargo build -p weft --examples");
    path
}

/// Builds the example plugin, and gives its path.
pub fn example_plugin() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let build = Job::new(env!("CARGO")).args(["build", "-p", "weft-btl-example"]);
        build.in_directory(workspace()).limit(600).succeeds();
        target().join("debug/libweft_btl_example.so")
    });
    &BUILT
}

/// An empty directory, removed when the value is dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a temporary directory")
}

/// The path of `tests/programs/NAME.c`.
pub fn program_source(name: &str) -> PathBuf {
    workspace().join(format!("tests/programs/{name}.c"))
}

/// Builds `tests/programs/NAME.c` with the installation's `mpicc`, and gives the program's path.
pub fn compile(name: &str) -> PathBuf {
    compile_with(name, &[])
}

/// As [`compile`], with more arguments for the compiler.
pub fn compile_with(name: &str, flags: &[&str]) -> PathBuf {
    let (source, prefix) = (program_source(name), prefix());
    let variant = format!("{}{}", prefix.display(), flags.concat());
    let directory = target().join("programs").join(variant.replace(['/', '.'], "_"));
    let program = directory.join(name);
    let _lock = lock(&program.with_extension("lock"));
    let headers =
        fs::read_dir(source.parent().unwrap()).unwrap().flatten().map(|entry| entry.path());
    let headers = headers.filter(|path| path.extension().is_some_and(|ending| ending == "h"));
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let mut inputs = headers.chain([source.clone(), prefix.join("include/mpi.h")]);
    if inputs.any(|input| modified(&input) >= modified(&program)) {
        let usual = ["-O1", "-Wall", "-Werror", "-pthread", "-o"];
        Job::new(bin("mpicc"))
            .args(usual)
            .arg(&program)
            .arg(source)
            .args(flags)
            .arg("-lm")
            .succeeds();
    }
    program
}

/// A directory in the user's cache, which `fill` is given, empty, unless it has once succeeded.
///
/// Put a version in `name`, since the directory outlives checkouts.
pub fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let home = || env::home_dir().expect("a home directory").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("weft-tests");
    let directory = cache.join(name);
    let _lock = lock(&cache.join(format!("{name}.lock")));
    let marker = directory.join(".complete");
    if !marker.exists() {
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory).unwrap();
        fill(&directory);
        fs::write(marker, "").unwrap();
    }
    directory
}

/// Excludes other threads and processes until the file is dropped.
fn lock(path: &Path) -> File {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    file.lock().unwrap();
    file
}
