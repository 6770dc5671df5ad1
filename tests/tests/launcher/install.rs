//! The compiler wrappers, the archive, and installing with cargo.

use std::{env, fs};

use weft_tests::{Job, bin, prefix, program_source, scratch, shell, workspace};

use crate::sorted_lines;

const CMAKE_PROJECT: &str = "
cmake_minimum_required(VERSION 3.13)
project(place C CXX)
find_package(MPI 5.0 REQUIRED)
add_executable(by-cmake place.c)
target_link_libraries(by-cmake MPI::MPI_C)
";

#[test]
fn mpicc_answers_what_build_systems_ask() {
    let prefix = prefix().canonicalize().unwrap().display().to_string();
    let link = format!("-L{prefix}/lib -Wl,-rpath,{prefix}/lib -Wl,--enable-new-dtags -lmpi_abi");
    let ask =
        |tool, words: &str| Job::new(bin(tool)).args(words.split(' ')).env("OMPI_CC", "my cc");
    for (tool, words, expected) in [
        ("mpicc", "-show", format!("my cc -I{prefix}/include {link}")),
        ("mpicc", "-cc=tcc -c a.c --showme", format!("tcc -I{prefix}/include -c a.c")),
        ("mpicxx", "-compile_info", format!("c++ -I{prefix}/include")),
        ("mpicc", "-showme:compile", format!("-I{prefix}/include")),
        ("weft", "cc --showme:link", link.clone()),
        ("mpicc", "--showme:libs", "mpi_abi".to_owned()),
    ] {
        assert_eq!(ask(tool, words).succeeds().trim_end(), expected);
    }
    assert!(ask("mpicc", "--showme:nonsense").fails().contains("unknown query"));
    assert!(ask("mpicc", "a.c").fails().contains("WEFT_CC"));
    Job::new(bin("mpicc")).arg("-v").succeeds();
}

#[test]
fn the_archive_works_anywhere_with_the_checkout_gone() {
    let directory = scratch();
    fs::copy(program_source("place"), directory.path().join("place.c")).unwrap();
    fs::write(directory.path().join("CMakeLists.txt"), CMAKE_PROJECT).unwrap();
    let profile = format!("PROFILE={}", env::var("PROFILE").unwrap_or("dev".to_owned()));
    let made = Job::new("make")
        .args(["-s", "dist", &profile])
        .in_directory(workspace())
        .limit(900)
        .succeeds();
    let archive = made.lines().find_map(|line| line.strip_prefix("Made ")).unwrap();

    let script = r#"
        mkdir 'some where' && tar -xzf "$1" -C 'some where' --strip-components=1
        mount -t tmpfs none "$2"
        PATH=$PWD/some\ where/bin:$PATH
        ln -s 'some where' elsewhere && export PKG_CONFIG_PATH=$PWD/elsewhere/lib/pkgconfig
        mpicc place.c -o by-mpicc
        mpicxx -x c++ place.c -o by-mpicxx
        cc place.c -o by-pkg-config $(pkg-config --cflags --libs mpi-c)
        (cmake . && make) >&2
        mpiexec -n 1 ./by-mpicc : -n 1 ./by-mpicxx : -n 1 ./by-pkg-config : -n 1 ./by-cmake"#;
    let job = Job::new("unshare")
        .args(["--mount", "bash", "-euc", script, "bash", archive])
        .arg(workspace());
    let job = job.without_env("LD_LIBRARY_PATH").without_env("WEFT_PREFIX").isolated();
    let expected = (0..4).map(|rank| format!("{rank} of 4, app {rank}, after {}", (rank + 3) % 4));
    assert_eq!(
        sorted_lines(&job.in_directory(&directory).succeeds()),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn cargo_installs_a_working_command_from_a_repository() {
    // It builds in a directory of its own, since in a shared one it takes old crates for new.
    let (root, work) = (scratch(), scratch());
    let repository = weft_tests::snapshot(&work.path().join("repository"));
    let script = r#"cargo install -q --git "file://$1" weft-cli --locked --debug --root "$2" --target-dir "$3/target""#;
    shell(script).args([&repository, root.path(), work.path()]).limit(900).succeeds();

    let weft = |words: &str| {
        Job::new(root.path().join("bin/weft")).args(words.split(' ')).without_env("WEFT_PREFIX")
    };
    assert_eq!(weft("run -n 2 echo hello").succeeds(), "hello\nhello\n");
    assert!(weft("bench --sizes 8").isolated().succeeds().contains("tcp"));
    assert!(weft("cc a.c").fails().contains("make install"));
}
