//! Settings in whole jobs.

use super::{assert_has, homeless, mpirun, probe, route};
use std::fs;
use weft_tests::{Job, bin, prefix, scratch, shell};

#[test]
fn a_mistake_stops_the_job_before_any_rank_starts() {
    let cases: [(&str, &[&str]); 8] = [
        ("--mca btl_tcp_eager_limit 1.5k", &["btl_tcp_eager_limit", "1.5k", "command line", "64k"]),
        ("--mca btl sm --mca btl_tcp_links 99", &["btl_tcp_links", "99", "1 to 16"]),
        ("--mca btl self,tpc", &["tpc", "self, sm, vader, tcp"]),
        ("--mca btl sm,^tcp", &["only at the front"]),
        ("--mca pml ^ob1", &["only pml"]),
        ("--mca btl_sm_eager_limit 1k --mca btl_vader_eager_limit 2k", &["disagrees"]),
        ("--mca btl_tcp_if_include a --mca btl_tcp_if_exclude b", &["both set"]),
        ("--tune missing.conf", &["missing.conf", "No such file"]),
    ];
    for (flags, parts) in cases {
        let outcome =
            mpirun(2).args(flags.split(' ')).args(["echo", "started"]).run().with_status(1);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", 1), "{outcome}");
        assert_has(&outcome.stderr, parts);
    }
}

#[test]
fn a_rank_with_no_launcher_refuses_a_bad_value_too() {
    let job =
        homeless(Job::new(probe())).env("WEFT_MCA_btl", "self").env("OMPI_MCA_btl_tcp_links", "x");
    assert_has(&job.fails(), &["environment (OMPI_MCA_btl_tcp_links)", "\"x\""]);
}

#[test]
fn each_warning_is_given_once_whoever_launches() {
    const DOUBTFUL: [(&str, &str); 3] = [
        ("OMPI_MCA_btl_tcp_eagre_limit", "1k"),
        ("OMPI_MCA_mca_param_files", "none"),
        ("OMPI_MCA_plm_rsh_agent", "ssh"),
    ];
    let inherited = |job: Job| DOUBTFUL.iter().fold(job, |job, (name, value)| job.env(name, value));
    let jobs = [
        inherited(mpirun(3)),
        mpirun(3).arg("env").args(DOUBTFUL.map(|(name, value)| format!("{name}={value}"))),
        inherited(homeless(Job::new("mpiexec.hydra")).args(["-n", "3"]).isolated()),
    ];
    for job in jobs {
        let outcome = job.arg(probe()).run().with_status(0);
        assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
        let parts = [
            "nearest is btl_tcp_eager_limit",
            "OMPI_MCA_mca_param_files",
            "use mca_base_param_files",
        ];
        assert_has(&outcome.stderr, &parts);
    }
}

#[test]
fn the_btl_parameter_chooses_what_serves_a_peer() {
    for (selection, expected) in
        [("", "sm"), ("tcp,self", "tcp"), ("^sm,uct", "tcp"), ("^vader", "tcp"), ("vader", "sm")]
    {
        let job = mpirun(2).mca("pml", "ob1").mca("btl", selection).mca("btl_base_verbose", "30");
        let log = job.arg(probe()).isolated().run().with_status(0).stderr;
        assert_eq!((route(&log, 0), route(&log, 1)), ("self", expected), "btl = {selection}");
    }
}

#[test]
fn ranks_report_the_sources_that_the_launcher_saw() {
    let (here, elsewhere) = (scratch(), scratch());
    fs::write(here.path().join("tune.toml"), "[btl.tcp]\neager_limit = \"8k\"\n").unwrap();
    let job =
        mpirun(2).in_directory(&here).args(["--tune", "tune.toml", "--wdir"]).arg(elsewhere.path());
    let job =
        job.mca("btl_vader_eager_limit", "1k").env("WEFT_MCA_mpi_show_mca_params", "file,enviro");
    let shown = job.arg(probe()).run().with_status(0).stderr;
    let from_file =
        format!("btl_tcp_eager_limit=8192 (file ({}/tune.toml:2))", here.path().display());
    assert_has(&shown, &[&from_file, "mpi_show_mca_params=file,enviro (environment"]);
    assert_eq!(shown.matches("btl_sm_eager_limit=1024 (command line)").count(), 1, "{shown}");
    assert!(!shown.contains("(default)"), "{shown}");
}

#[test]
fn the_file_of_shown_parameters_can_tune_another_job() {
    let directory = scratch();
    let job = || mpirun(2).in_directory(&directory);
    job()
        .mca("btl_tcp_links", "2")
        .mca("mpi_show_mca_params_file", "saved.conf")
        .arg(probe())
        .succeeds();
    let again =
        job().args(["--tune", "saved.conf"]).mca("mpi_show_mca_params", "file").arg(probe());
    let shown = again.run().with_status(0).stderr;
    assert!(
        shown.starts_with("weft: btl_tcp_links=2 (file") && shown.lines().count() == 1,
        "{shown}"
    );
}

#[test]
fn a_moved_installation_reads_its_own_files() {
    let moved = scratch();
    shell(r#"cd "$1" && mkdir bin lib etc && cp "$2/bin/weft" bin && cp "$2/lib/libmpi_abi.so.1" lib"#)
        .arg(moved.path())
        .arg(prefix())
        .succeeds();
    fs::write(moved.path().join("etc/weft-mca-params.conf"), "btl_tcp_links = 99").unwrap();
    let command = Job::new(moved.path().join("bin/weft")).arg("info");
    let library = Job::new(probe()).env("LD_PRELOAD", moved.path().join("lib/libmpi_abi.so.1"));
    for job in [command, library] {
        let file = format!("{}/etc/weft-mca-params.conf:1", moved.path().display());
        assert_has(&homeless(job).without_env("WEFT_PREFIX").fails(), &[&file]);
    }
}

#[test]
fn paffinity_alone_binds_ranks_as_bind_to_core_does() {
    let cpus = |flags: &str| {
        let job = homeless(Job::new(bin("mpirun"))).args(flags.split(' ')).arg(probe());
        let mut lines: Vec<_> = job.succeeds().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let expected = cpus("-n 3 --bind-to core");
    assert_eq!(expected.len(), 3);
    assert_eq!(cpus("-n 3 --mca opal_paffinity_alone 1"), expected);
    assert_eq!(cpus("-n 3 --mca mpi_paffinity_alone true"), expected);
}
