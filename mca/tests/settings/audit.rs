//! Warnings, and what is passed over without one.

use super::{Pipe, Site};
use weft_mca::{Audit, FileParams, Params, Remark, Selection, Settings, Value};

weft_mca::params! {
    struct Opal in "opal" {
        /// One of ours, in a family that is otherwise Open MPI's.
        paffinity_alone: bool = false,
    }
}

fn audit(settings: &Settings) -> Audit {
    let parameters = [Pipe::describe, Opal::describe, FileParams::describe].map(|of| of(settings));
    Audit::new(settings, &parameters.concat(), |_| None).unwrap()
}

fn texts(remarks: &[Remark]) -> Vec<&str> {
    remarks.iter().map(|remark| remark.text.as_str()).collect()
}

fn audit_of(name: &str) -> Audit {
    audit(&Settings::from_pairs([(name, "256")]))
}

#[test]
fn an_unknown_name_is_told_the_nearest_real_one() {
    let typos = [
        ("btl_pipe_eagre_limit", "btl_pipe_eager_limit"),
        ("BTL_PIPE_LINKS", "btl_pipe_links"),
        ("opal_pafinity_alone", "opal_paffinity_alone"),
    ];
    for (typo, real) in typos {
        let expected = format!("there is no such parameter; the nearest is {real}");
        assert_eq!(texts(&audit_of(typo).warnings), [expected]);
    }
}

#[test]
fn what_only_open_mpi_has_is_passed_over() {
    let names = "plm_rsh_agent btl_uct_memory_domains pml_ucx_priority btl_vader_fbox_max \
        opal_warn_on_missing_libcuda mpi_warn_on_fork btl_tcp_bandwidth_eth0 num_procs";
    for name in names.split(' ') {
        let audit = audit_of(name);
        assert_eq!((audit.warnings.len(), audit.passed_over.len()), (0, 1), "{name}");
    }
}

#[test]
fn only_deprecated_names_earn_a_warning() {
    assert_eq!(audit_of("btl_tube_eager_limit").warnings, []);
    assert_eq!(
        texts(&audit_of("btl_pipe_short_limit").warnings),
        ["this name is deprecated; use btl_pipe_eager_limit"]
    );
    assert!(texts(&audit_of("btl_pipe_use_nagle").warnings)[0].contains("no replacement"));
}

#[test]
fn a_name_set_in_several_sources_earns_one_warning() {
    let mut site = Site::new();
    for name in ["typo", "btl_pipe_short_limit"] {
        site.export(&format!("OMPI_MCA_{name}"), "1k");
        site.export(&format!("WEFT_MCA_{name}"), "2k");
    }
    assert_eq!(audit(&site.load().unwrap()).warnings.len(), 2);
}

#[test]
fn the_override_file_warns_whom_it_beats_unless_told_not_to() {
    let site = Site::new();
    site.write("prefix/etc/weft-mca-params-override.conf", "btl_pipe_links = 2");
    let warnings = |mca: &[(&str, &str)]| audit(&site.launch(mca, &[]).unwrap()).warnings.len();
    assert_eq!(warnings(&[("btl_pipe_links", "2")]), 0);
    assert_eq!(warnings(&[("btl_pipe_links", "3")]), 1);
    assert_eq!(
        warnings(&[("btl_pipe_links", "3"), ("mca_base_suppress_override_warning", "1")]),
        0
    );
}

#[test]
fn a_list_of_files_that_comes_too_late_earns_a_warning() {
    let site = Site::new();
    site.write(
        "home/.weft/mca-params.conf",
        "mca_base_param_files = a\nmca_base_envar_file_prefix = b",
    );
    assert_eq!(audit(&site.load().unwrap()).warnings.len(), 2);
}

#[test]
fn a_flood_of_unknown_names_is_counted_and_not_listed() {
    let text: String = (0..1000).map(|index| format!("name{index} = 1\n")).collect();
    let warnings = audit(&super::read_file("a.conf", text).unwrap()).warnings;
    assert_eq!(texts(&warnings[100..]), ["this name and 899 more are unknown too"]);
}

#[test]
fn a_selection_may_name_open_mpis_components_but_not_invented_ones() {
    let verdict = |text| {
        let (settings, mut audit) = (Settings::from_pairs([("btl", text)]), Audit::default());
        let (setting, selection) =
            (settings.iter().next().unwrap(), Selection::parse(text).unwrap());
        audit.note_selection("btl", setting, &selection, &["self", "tcp"]).ok()?;
        Some((audit.warnings.len(), audit.passed_over.len()))
    };
    assert_eq!(verdict("self,tcp"), Some((0, 0)));
    assert_eq!(verdict("^uct,ofi"), Some((0, 1)));
    assert_eq!(verdict("tcp,uct"), Some((0, 1)));
    assert_eq!(verdict("^tpc"), Some((1, 0)));
    assert_eq!(verdict("self,tpc"), None);
}
