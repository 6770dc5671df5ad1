//! `weft info`.

use super::{assert_has, weft_info};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs;
use weft_tests::{scratch, workspace};

fn report(flags: &str) -> Value {
    serde_json::from_str(&weft_info(flags).arg("--json").succeeds()).unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn the_parameter_reference_is_up_to_date() {
    let page = fs::read_to_string(workspace().join("docs/parameters.md")).unwrap();
    assert!(
        page == weft_info("--markdown").succeeds(),
        "docs/parameters.md is stale: run `make docs`"
    );
}

#[test]
fn no_name_is_declared_twice_and_every_default_can_be_set() {
    let all = report("");
    let (mut seen, mut with_defaults) = (HashSet::new(), weft_info("--changed"));
    for parameter in all["parameters"].as_array().unwrap() {
        let name = parameter["name"].as_str().unwrap();
        for name in names(&parameter["synonyms"]).into_iter().chain([name]) {
            assert!(seen.insert(name), "{name} is declared twice");
        }
        with_defaults = with_defaults.mca(name, parameter["default"].as_str().unwrap());
    }
    assert_eq!(with_defaults.succeeds(), "Every parameter has its default value.\n");
}

#[test]
fn each_transport_is_usable_or_has_a_reason() {
    let all = report("--mca btl ^tcp");
    assert_eq!(names(&all["transports"]), ["self", "sm", "tcp", "openib"]);
    for transport in all["transports"].as_array().unwrap() {
        assert_eq!(transport["usable"], transport["reason"].is_null());
        assert!(!transport["reason"].to_string().contains("all ranks"), "{transport}");
        assert_eq!(transport["selected"], transport["name"] != "tcp");
    }
    assert_has(&weft_info("").succeeds(), &["MCA btl sm: usable", "MCA btl tcp: usable"]);
}

#[test]
fn param_and_level_narrow_the_list() {
    assert_eq!(
        names(&report("--param btl tcp")["parameters"]),
        ["btl_tcp_if_include", "btl_tcp_if_exclude"]
    );
    let by_alias = report("--param btl vader --level 9");
    assert!(names(&by_alias["parameters"]).contains(&"btl_sm_eager_limit"));
    assert_eq!(by_alias, report("--param btl sm -l 9"));
    assert_eq!(report("--param all all -l 9")["parameters"], report("--all")["parameters"]);
    assert_has(&weft_info("--param btl tpc").fails(), &["btl tpc", "btl tcp"]);
}

#[test]
fn parsable_lines_are_those_of_ompi_info() {
    let printed = weft_info("--parsable --param opal base -l 9")
        .env("OMPI_MCA_mpi_paffinity_alone", "1")
        .succeeds();
    let fields = printed
        .lines()
        .filter_map(|line| line.strip_prefix("mca:opal:base:param:opal_paffinity_alone:"));
    let expected = "value:true source:environment status:read-only level:2 enumerator:value:0:false \
        enumerator:value:1:true deprecated:no type:bool synonym:name:mpi_paffinity_alone disabled:false";
    assert_eq!(
        fields.filter(|field| !field.starts_with("help:")).collect::<Vec<_>>().join(" "),
        expected
    );
    assert_has(&printed, &["param:mpi_paffinity_alone:synonym_of:name:opal_paffinity_alone\n"]);
}

#[test]
fn a_value_cannot_pass_for_another_line() {
    let job = weft_info("--parsable --changed").mca("mpi_show_mca_params_file", "a:b\nforged");
    assert_has(&job.succeeds(), &[":value:\"a:b\\nforged\"\n"]);
}

#[test]
fn changed_says_what_differs_why_and_what_was_passed_over() {
    let home = scratch();
    let file = home.path().join(".openmpi/mca-params.conf");
    fs::create_dir(file.parent().unwrap()).unwrap();
    let text =
        "btl_vader_eager_limit = 1k\nbtl_tcp_links = 3\nplm_rsh_agent = ssh\nbtl = ^uct,ofi\n";
    fs::write(&file, text).unwrap();
    let changed = |flags| weft_info(flags).mca("btl_tcp_links", "2").env("HOME", home.path()).run();

    let outcome = changed("--changed --json").with_status(0);
    assert_eq!(outcome.stderr, "");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(names(&report["parameters"]), ["btl", "btl_sm_eager_limit", "btl_tcp_links"]);
    let origin = json!({"source": "user_file", "name": "btl_vader_eager_limit", "file": [file, 1]});
    assert_eq!(report["parameters"][1]["origin"], origin);

    let parts = [
        "data source: command line",
        "Beats: btl_tcp_links = \"3\"",
        "plm_rsh_agent",
        "has uct, ofi",
    ];
    assert_has(&changed("--changed").stdout, &parts);
}
