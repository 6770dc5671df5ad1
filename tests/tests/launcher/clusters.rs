//! Jobs under Slurm, Hydra and Open MPI's launcher, started there or handed over by `weft run`.

use weft_tests::{Job, Outcome, bin, compile, mpirun, scratch, workspace};

use crate::{launch, user_script};

const OPEN_MPI: &str = "orterun --allow-run-as-root --oversubscribe";
const AWKWARD: &str = r#"a  "b" 'c' $HOME; `d` * \"#;

/// A script in a network of its own, where `ssh` leads back to this machine. It gets the programs
/// `$place` and `$mishap`, and `$describe`, a script that prints where it runs.
fn on_cluster(wrapper: &str, script: &str) -> Outcome {
    let directory = scratch();
    let describe = r#"echo "$OMPI_COMM_WORLD_RANK ${SLURMD_NODENAME:-$(uname -n)}" \
        "$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE $INHERITED $SET ${PWD##*/} $(cat)""#;
    let start = format!(r#"PATH=$launchers:$PATH; mkdir work; exec {wrapper} bash -euc "$1""#);
    user_script(&start)
        .arg(script)
        .env("launchers", workspace().join("tests/launchers"))
        .env("place", compile("place"))
        .env("mishap", compile("mishap"))
        .env("describe", describe)
        .env("awkward", AWKWARD)
        .env("INHERITED", "kept")
        .env("HYDRA_IFACE", "lo")
        .env("HYDRA_LAUNCHER_EXEC", workspace().join("tests/launchers/ssh"))
        .env("OMPI_MCA_oob_tcp_if_include", "lo")
        .env("TMPDIR", directory.path())
        .in_directory(&directory)
        .isolated()
        .run()
}

const RING: &str = "0 of 3, app 0, after 2\n1 of 3, app 0, after 0\n2 of 3, app 0, after 1\n";

#[test]
fn ranks_join_under_hydra() {
    for options in ["", "-pmi-port", "-hosts alpha:2,beta"] {
        let outcome = on_cluster("", &format!("mpiexec.hydra {options} -n 3 $place | sort"));
        assert_eq!(outcome.with_status(0).stdout, RING, "{options}");
    }
    on_cluster("", "mpiexec.hydra -n 2 $mishap abort=7 receive").with_status(7).saying("rank 1");
}

#[test]
fn ranks_join_under_open_mpi() {
    let outcome = on_cluster("", &format!("{OPEN_MPI} -n 3 $place | sort")).with_status(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (RING, ""));
    on_cluster("", &format!("{OPEN_MPI} -n 2 $mishap abort=7 receive"))
        .with_status(7)
        .saying("weft: rank 1");
}

/// Hands two jobs to a launcher, and gives what they must print.
fn handed_over(options: &str) -> (String, String) {
    let script = format!(
        r#"echo input | mpirun {options} -H alpha,beta -n 3 -x SET=set --wdir work sh -c "$describe" | sort
        mpirun {options} -H alpha:2,beta -n 1 $place "$awkward" '' : -n 2 $place | sort"#
    );
    let expected = format!(
        "0 alpha 0/2 kept set work input\n1 beta 0/1 kept set work \n2 alpha 1/2 kept set work \n\
         0 of 3, app 0, after 2 <{AWKWARD}> <>\n1 of 3, app 1, after 0\n2 of 3, app 1, after 1\n"
    );
    (script, expected)
}

#[test]
fn a_job_on_other_hosts_is_handed_over_whole() {
    for options in ["", "--via prterun"] {
        let (script, expected) = handed_over(options);
        let outcome = on_cluster("", &script).with_status(0);
        assert_eq!(outcome.stdout, expected, "{outcome}");
    }
}

#[test]
fn parameters_are_handed_over_too() {
    let outcome =
        on_cluster("", "mpirun -H alpha,beta --mca btl tcp,self --mca btl_base_verbose 30 $place");
    outcome.with_status(0).saying("tcp");
}

#[test]
fn slurm_runs_jobs_in_both_modes_and_takes_them_over() {
    let (handed, expected) = handed_over("");
    let script = format!(
        r#"for mode in pmi2 pmix; do srun --mpi=$mode -N 2 -n 3 $place | sort; done
        srun --mpi=none -n 2 $place 2>&1 | grep -m 1 -o 'offers no way'
        salloc -Q -N 2 -n 3 mpirun $place | sort
        salloc -Q -N 2 -n 8 bash -euc "$(cat <<'END'
{handed}
END
)""#
    );
    let outcome = on_cluster("with-slurm", &script).with_status(0);
    assert_eq!(outcome.stdout, format!("{RING}{RING}offers no way\n{RING}{expected}"), "{outcome}");
}

#[test]
fn with_no_launcher_to_hand_over_to_it_says_what_to_install() {
    let directory = scratch();
    let job = launch(2, "--host alpha,beta /bin/true").env("PATH", directory.path());
    job.run().with_status(1).saying("install MPICH's Hydra");
    let job = mpirun(2).arg("/bin/true").env("SLURM_JOB_NUM_NODES", "2").env("PATH", bin(""));
    job.run().with_status(1).saying("srun");
}

#[test]
fn a_rank_that_cannot_reach_its_launcher_fails_rather_than_run_alone() {
    for (variables, complaint) in [
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1", "srun --mpi=pmi2"),
        ("OMPI_COMM_WORLD_SIZE=4", "one of 4"),
        ("PMI_SIZE=4 PMI_RANK=1", "one of 4"),
        ("PMI_SIZE=4 PMI_RANK=1 PMI_FD=99", "PMI_FD=99"),
        ("PMI_SIZE=4 PMI_RANK=1 PMI_FD=1", "PMI_FD=1"),
        ("PMI_ID=1 PMI_PORT=127.0.0.1:9", "PMI_PORT"),
        ("PMIX_NAMESPACE=gone PMIX_RANK=1", "PMIx_Init"),
    ] {
        let outcome =
            Job::new("env").args(variables.split(' ')).arg(compile("place")).isolated().run();
        assert!(outcome.status != 0 && outcome.stdout.is_empty(), "{outcome}");
        outcome.saying(complaint);
    }
}
