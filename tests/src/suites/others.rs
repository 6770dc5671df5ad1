//! mpi4py, NetPIPE, HPC Challenge and the `mpi` crate.

use std::fs;

use super::{Run, built};

/// Each of mpi4py's test files is one run on each of 1, 2 and 3 ranks.
pub fn mpi4py(part: &str) -> Vec<Run> {
    let files = match part {
        "p2p" => {
            "p2p_buf p2p_obj p2p_buf_matched p2p_obj_matched p2p_buf_part request status grequest"
        }
        "objects" => {
            "comm datatype pack attributes environ errhandler.TestErrhandlerComm errorcode group info op"
        }
        "collectives" => {
            "cco_buf cco_vec cco_obj cco_nb_buf cco_nb_vec cco_buf_inter cco_vec_inter \
             cco_obj_inter cco_ngh_buf cco_ngh_obj comm_inter comm_topo"
        }
        _ => panic!("mpi4py's parts are p2p, objects and collectives"),
    };
    let root = built("mpi4py", "4.1.2");
    let run = |file, ranks| {
        let (python, main) = (root.join("venv/bin/python"), root.join("test/main.py"));
        let words = [python, main, "--no-builddir".into(), format!("test_{file}").into()];
        let run = Run::new(format!("mpi4py/{part}/{file} {ranks}"), ranks, words);
        Run { succeeded: |output, _| output.contains("\nOK") && !output.contains("Ran 0 "), ..run }
    };
    files.split(' ').flat_map(|file| [1, 2, 3].map(|ranks| run(file, ranks))).collect()
}

/// The integrity check: plain, with receives posted early, with `MPI_Ssend` and with any source.
pub fn netpipe() -> Vec<Run> {
    let program = built("netpipe", "3.7.2").join("NPmpi");
    let run = |mode: &str| {
        let options = format!("-i -n 5 -u 4194304 {mode}");
        let words = [program.clone()].into_iter().chain(options.split_whitespace().map(Into::into));
        let run = Run::new(format!("netpipe/NPmpi 2 {}", options.trim_end()), 2, words);
        Run { succeeded: |output, _| output.contains("Integrity check passed"), ..run }
    };
    ["", "-a", "-S", "-z"].map(run).into()
}

pub fn hpcc() -> Vec<Run> {
    let root = built("hpcc", "1.5.0");
    vec![Run {
        inputs: vec![root.join("hpccinf.txt")],
        succeeded: |_, folder| {
            fs::read_to_string(folder.join("hpccoutf.txt"))
                .is_ok_and(|it| it.contains("\nSuccess=1"))
        },
        ..Run::new("hpcc/hpcc 2".into(), 2, [root.join("hpcc")])
    }]
}

/// The crate's examples are its tests.
pub fn mpi_crate() -> Vec<Run> {
    let root = built("mpi-crate", "0.8.2");
    let sources =
        fs::read_dir(root.join("examples")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut examples: Vec<_> =
        sources.filter_map(|name| Some(name.to_str()?.strip_suffix(".rs")?.to_owned())).collect();
    examples.sort();
    let programs = root.join("target/debug/examples");
    let run = |name| Run::new(format!("mpi-crate/{name} 2"), 2, [programs.join(&name)]);
    examples.into_iter().map(run).collect()
}
