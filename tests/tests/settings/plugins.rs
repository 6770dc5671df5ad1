//! Finding, loading and refusing plugins.

use super::{assert_has, mpirun, probe, route, weft_info};
use std::fs;
use std::path::Path;
use tempfile::TempDir;
use weft_tests::{Job, scratch, shell};

const PATH: &str = "OMPI_MCA_mca_base_component_path";

/// A directory that holds the example plugin, as `mca_btl_NAME.so`.
fn example_as(name: &str) -> TempDir {
    let built = weft_tests::example_plugin();
    let directory = scratch();
    std::os::unix::fs::symlink(built, directory.path().join(format!("mca_btl_{name}.so"))).unwrap();
    directory
}

fn job_with(plugins: impl AsRef<Path>) -> Job {
    mpirun(2).env(PATH, plugins.as_ref())
}

#[test]
fn a_plugin_is_selected_and_tuned_like_a_linked_transport() {
    let plugins = example_as("example");
    let log = |flags: &str| {
        let job = job_with(&plugins).mca("btl_base_verbose", "30").args(flags.split_whitespace());
        job.arg(probe()).run().with_status(0).stderr
    };
    assert_eq!(route(&log(""), 0), "self");
    assert_eq!(route(&log("--mca btl_example_exclusivity 1m --mca btl ^example"), 0), "self");

    let used = log("--mca btl_example_exclusivity 1m --mca btl_example_datagram_size 1k");
    assert_eq!((route(&used, 0), route(&used, 1)), ("example", "sm"));
    assert_has(&used, &["weft: rank 1: example sends datagrams of up to 1.0 KiB"]);
    assert_eq!(used.matches("use btl_example_max_send_size").count(), 1, "{used}");
}

#[test]
fn the_launcher_checks_a_plugins_parameters() {
    let plugins = example_as("example");
    let too_big = job_with(&plugins).mca("btl_example_max_send_size", "1m").arg("true");
    assert_has(&too_big.fails(), &["btl_example_max_send_size", "128 to 32768"]);
    let misspelt = job_with(&plugins).mca("btl_exampel_exclusivity", "1").arg("true");
    misspelt.run().with_status(0).saying("nearest is btl_example_exclusivity");
}

#[test]
fn the_working_directory_is_not_searched() {
    let plugins = example_as("example");
    for path in ["", ":", "/nonexistent::"] {
        let printed = weft_info("").env(PATH, path).in_directory(&plugins).succeeds();
        assert!(!printed.contains("example"), "{printed}");
    }
    assert_has(&weft_info("").env(PATH, plugins.path()).succeeds(), &["MCA btl example: usable"]);
}

#[test]
fn a_plugin_that_cannot_load_is_skipped_quietly_unless_it_is_named() {
    let plugins = example_as("renamed");
    fs::write(plugins.path().join("mca_btl_text.so"), "not a library").unwrap();
    let build = r#"
        echo 'const unsigned WEFT_BTL_PLUGIN = 999;' | cc -shared -x c - -o mca_btl_future.so
        echo 'int other;' | cc -shared -x c - -o mca_btl_other.so
        cp mca_btl_other.so libvendor.so
        echo 'int needy;' | cc -shared -x c - -o mca_btl_needy.so -Wl,--no-as-needed -L. -lvendor
        rm libvendor.so"#;
    shell(build).in_directory(&plugins).succeeds();

    let quiet = job_with(&plugins).mca("btl_needy_depth", "3").arg(probe()).run().with_status(0);
    assert_eq!(quiet.stderr, "");
    let listed = weft_info("").env(PATH, plugins.path()).succeeds();
    for (name, reason) in [
        ("future", "built for version 999"),
        ("needy", "libvendor.so"),
        ("other", "WEFT_BTL_PLUGIN"),
        ("renamed", "must be called mca_btl_example.so"),
        ("text", "too short"),
        ("openib", "not on mca_base_component_path"),
    ] {
        assert_has(&listed, &[&format!("MCA btl {name}: not usable"), reason]);
        let named = job_with(&plugins).mca("btl", &format!("sm,{name}")).arg(probe());
        assert_has(&named.fails(), &[&format!("{name} transport was asked for"), reason]);
    }
}

#[test]
fn a_job_on_one_host_does_not_load_openib_without_a_reason() {
    // Any plugin under that name shows whether the file is loaded.
    let plugins = scratch();
    let example = example_as("example");
    fs::copy(example.path().join("mca_btl_example.so"), plugins.path().join("mca_btl_openib.so"))
        .unwrap();
    let loads = |flags: &str| {
        let job = job_with(&plugins).args(flags.split_whitespace()).arg(probe()).isolated();
        job.succeeds().matches("mca_btl_openib.so").count()
    };
    assert_eq!(loads(""), 0);
    assert_eq!(loads("--mca btl_tcp_links 2 --mca plm_rsh_agent ssh"), 0);
    assert_eq!(loads("--mca btl ^sm"), 0);
    assert_eq!(loads("--mca btl_openib_if_include mlx5_0"), 1, "rank 0 checks the value");
}
