//! Our header and library, held against MPICH's for the same ABI.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use weft_tests::suites::reference;
use weft_tests::{Job, prefix, program_source, scratch, shell, workspace};

/// A folder in which `mpi.h` is MPICH's header for the standard ABI.
fn their_include() -> TempDir {
    let folder = scratch();
    fs::copy(reference().join("include/mpi_abi.h"), folder.path().join("mpi.h")).unwrap();
    folder
}

fn our_include() -> PathBuf {
    prefix().join("include")
}

/// The header's declarations, with its macros applied, up to the functions that it defines itself.
fn declarations(include: &Path) -> Vec<String> {
    let text = Job::new("gcc").args(["-E", "-P"]).arg(include.join("mpi.h")).succeeds();
    let all = text.split(';').map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
    all.take_while(|it| !it.starts_with("static")).collect()
}

/// The name of the standard's function that `declaration` declares, if it does.
fn function_name(declaration: &str) -> Option<&str> {
    let (_, name) = declaration.split_once('(')?.0.split_once(' ')?;
    name.trim_start_matches('P').starts_with("MPI_").then_some(name).filter(|it| !it.contains(' '))
}

fn function_names(include: &Path) -> BTreeSet<String> {
    let all = declarations(include).into_iter().filter(|it| !it.starts_with("typedef"));
    all.filter_map(|it| function_name(&it).map(String::from)).collect()
}

/// Compiles `source` against the header in `include`, and gives the program.
fn build(source: &Path, include: &Path, flags: &[&str], folder: &TempDir) -> PathBuf {
    let program = folder.path().join("program");
    let job = Job::new("gcc").args(["-Wall", "-Werror", "-I"]).arg(include).arg(source);
    job.arg("-o").arg(&program).args(flags).succeeds();
    program
}

#[test]
fn constants_have_the_values_and_sizes_of_mpichs() {
    let (theirs, folder) = (their_include(), scratch());
    let list = r#"gcc -E -dM "$1" | grep -oP '^#define \KMPIX?_\w+(?= .)'
                  gcc -E -P "$1" | grep -oP 'MPIX?_\w+(?= +=)'"#;
    let names = shell(list).arg(theirs.path().join("mpi.h")).succeeds();
    assert!(names.lines().count() >= 364, "{names}");
    let layout =
        ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"].map(|it| format!("offsetof(MPI_Status, {it})"));
    let types = ["MPI_Status", "MPI_Aint", "MPI_Offset", "MPI_Count"]
        .map(|it| format!("sizeof({it}) * 100 + _Alignof({it})"));
    let facts = names.lines().map(String::from).chain(layout).chain(types);
    let print =
        |fact| format!("printf(\"{fact} %td %zu\\n\", (intptr_t)({fact}), sizeof({fact}));\n");
    let (source, body) = (folder.path().join("constants.c"), String::from_iter(facts.map(print)));
    let includes = "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>";
    fs::write(&source, format!("{includes}\nint main(void) {{\n{body}}}\n")).unwrap();
    let [ours, theirs] = [&our_include(), theirs.path()]
        .map(|include| Job::new(build(&source, include, &[], &folder)).succeeds());
    assert_eq!(ours, theirs);
}

#[test]
fn prototypes_agree_with_mpichs() {
    // MPICH gives these two a large count and no `_c` form, unlike the standard's own header.
    let differs = |name: &str| name.contains("_Psend_init") || name.contains("_Precv_init");
    let (theirs, folder) = (their_include(), scratch());
    let mut text = String::from("#include <mpi.h>\n");
    for declaration in declarations(&our_include()) {
        let is_callback = declaration.starts_with("typedef") && declaration.ends_with(')');
        if is_callback || function_name(&declaration).is_some_and(|name| !differs(name)) {
            text += &format!("{declaration};\n");
        }
    }
    let source = folder.path().join("both.c");
    fs::write(&source, text).unwrap();
    build(&source, theirs.path(), &["-c"], &folder);

    let (ours, theirs) = (function_names(&our_include()), function_names(theirs.path()));
    assert!(ours.symmetric_difference(&theirs).all(|name| differs(name) && ours.contains(name)));
}

#[test]
fn the_library_exports_every_function_and_nothing_else() {
    let library = prefix().join("lib/libmpi_abi.so.1");
    let listed = Job::new("nm").args(["-D", "--defined-only", "-j"]).arg(&library).succeeds();
    let exported: BTreeSet<_> = listed.lines().map(String::from).collect();
    assert_eq!(exported, function_names(&our_include()));
    assert_eq!(exported.len(), 2 * 664);
    assert!(Job::new("readelf").arg("-d").arg(library).succeeds().contains("[libmpi_abi.so.1]"));
}

#[test]
fn the_page_of_working_functions_is_current() {
    let [generated, committed] = [prefix().join("share/doc/weft"), workspace().join("docs")]
        .map(|folder| fs::read_to_string(folder.join("mpi-functions.md")).unwrap());
    assert!(generated == committed, "docs/mpi-functions.md is stale; run `make docs`");
}

#[test]
fn the_header_is_strict_c_and_cxx() {
    for (language, standard) in [("c", "-std=c99"), ("c", "-std=c2x"), ("c++", "-std=c++11")] {
        let flags =
            ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror", standard, "-x", language];
        Job::new("gcc").args(flags).arg(our_include().join("mpi.h")).succeeds();
    }
}

/// Builds with one installation's header and library, and runs with another's library.
fn ring(include: &Path, built_on: &Path, run_on: &Path, launcher: &Path) -> String {
    let (folder, libraries) = (scratch(), format!("-L{}/lib", built_on.display()));
    let program =
        build(&program_source("profiled_ring"), include, &[&libraries, "-lmpi_abi"], &folder);
    let job = Job::new(launcher.join("bin/mpiexec")).args(["-n", "3"]).arg(program);
    job.env("LD_LIBRARY_PATH", run_on.join("lib")).isolated().succeeds()
}

#[test]
fn a_program_built_for_mpich_runs_on_weft_under_either_launcher() {
    for launcher in [prefix(), reference()] {
        let printed = ring(their_include().path(), &reference(), &prefix(), &launcher);
        assert_eq!(printed, "Weft: token 6 after 3 sends\n");
    }
}

#[test]
fn a_program_built_for_weft_runs_on_mpich() {
    let printed = ring(&our_include(), &prefix(), &reference(), &reference());
    assert_eq!(printed, "MPIC: token 6 after 3 sends\n");
}
