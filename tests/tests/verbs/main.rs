//! Whole jobs on the `openib` transport. `tests/verbs` runs each module where it belongs.

mod rails;

use std::path::PathBuf;

use weft_tests::{Job, Outcome, bin, compile, mpirun, scratch};

fn verbs() -> PathBuf {
    compile("verbs")
}

fn traffic() -> PathBuf {
    compile("tcp_traffic")
}

fn job(ranks: u32) -> Job {
    mpirun(ranks).mca("btl", "openib,self").limit(300)
}

/// Goes before a program, which then may lock `limit` (`SOFT:HARD`) bytes even as root.
fn locking_at_most(limit: &str) -> Vec<String> {
    let exempt = rustix::process::geteuid().is_root();
    let ordinary = if exempt { "setpriv --bounding-set -ipc_lock" } else { "" };
    format!("prlimit --memlock={limit} {ordinary}").split_whitespace().map(String::from).collect()
}

/// A counter of the first rxe device.
fn rxe_counter(name: &str) -> u64 {
    let shown = Job::new("rdma").args(["statistic", "show", "link", "rxe0/1"]).succeeds();
    shown.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap().parse().unwrap()
}

#[track_caller]
fn quietly(outcome: Outcome) {
    assert_eq!((outcome.status, &*outcome.stderr), (0, ""), "{outcome}");
}

/// These need no device.
mod anywhere {
    use super::*;

    fn without_devices(job: Job) -> Job {
        job.mca("btl_openib_if_include", "no_such_device")
    }

    #[test]
    fn the_library_needs_no_rdma_library() {
        let needs = |file| Job::new("ldd").arg(weft_tests::prefix().join(file)).succeeds();
        assert!(needs("lib/weft/mca_btl_openib.so").contains("libibverbs"));
        assert!(!needs("lib/libmpi_abi.so.1").contains("libibverbs"));
    }

    #[test]
    fn with_no_device_a_job_runs_quietly_unless_it_asked_for_verbs() {
        quietly(without_devices(mpirun(2)).arg(traffic()).args(["exchange", "8"]).run());
        let refusal = without_devices(job(2)).arg(verbs()).fails();
        assert!(refusal.contains("openib") && refusal.contains("device"), "{refusal}");
    }

    #[test]
    fn a_wrong_adapter_file_stops_the_launch_at_its_line() {
        let folder = scratch();
        std::fs::write(folder.path().join("a.ini"), "[default]\r\nmtu = 1500\r\n").unwrap();
        let job = job(2).mca("btl_openib_hca_param_files", "a.ini").in_directory(&folder);
        let refusal = job.arg("true").fails();
        assert!(refusal.contains("a.ini:2: mtu = \"1500\""), "{refusal}");
    }
}

/// These run on every kind of device.
mod on_a_device {
    use super::*;

    #[test]
    fn four_ranks_exchange_all_to_all() {
        let lengths = ["0", "8", "5000", "40000", "200000", "1200000"];
        quietly(job(4).arg(traffic()).arg("exchange").args(lengths).run());
    }

    #[test]
    fn threads_make_first_contact_all_at_once() {
        quietly(job(4).arg(traffic()).arg("storm").run());
    }

    #[test]
    fn a_buffer_whose_pages_change_gives_its_new_bytes() {
        let cases = [
            "pages_replaced_between_sends",
            "memory_freed_between_sends",
            "pages_replaced_after_a_persistent_request",
            "a_send_from_read_only_memory",
            "fork_during_a_transfer",
        ];
        quietly(job(2).arg(verbs()).args(cases).run());
    }

    #[test]
    fn a_waiting_rank_sleeps_until_its_message_comes() {
        for (mode, rings) in [("interrupt", "0"), ("polling", "1")] {
            let job = job(2).mca("pml_ob1_progress_mode", mode);
            let job = job.mca("btl_openib_use_eager_rdma", rings);
            let job = job.mca("btl_openib_eager_rdma_threshold", "0");
            quietly(job.arg(verbs()).arg("a_waiter_stays_asleep").run());
        }
    }

    #[test]
    fn a_peer_that_dies_fails_the_operation() {
        let job = job(2).arg("--keep-going").arg(verbs()).arg("the_receiver_dies_in_a_rendezvous");
        let outcome = job.run();
        assert!(outcome.stdout.contains("the send failed"), "{outcome}");
    }

    #[test]
    fn a_limit_too_low_to_work_gives_the_limit_the_need_and_the_cure() {
        let refusal = job(2).args(locking_at_most("65536:65536")).arg(verbs()).fails();
        for part in ["may lock only 64", "cannot lock ", "raise `ulimit -l`"] {
            assert!(refusal.contains(part), "{refusal}");
        }
    }

    #[test]
    fn a_soft_limit_is_raised_and_messages_that_pass_the_hard_one_are_copied() {
        let job = job(2).args(locking_at_most("65536:8388608"));
        let outcome = job.arg(verbs()).arg("many_long_messages_at_once").run().with_status(0);
        let warnings = outcome.stderr.lines();
        assert!(warnings.clone().all(|line| line.contains("may lock only 8")), "{outcome}");
        assert!((1..=2).contains(&warnings.count()), "{outcome}");
    }
}

/// These know the guest's rxe device.
mod on_rxe {
    use super::*;

    #[test]
    fn a_long_message_is_pipelined_within_the_limit() {
        let (before, job) = (rxe_counter("rdma_recvs"), job(2).args(locking_at_most("8388608")));
        quietly(job.arg(verbs()).arg("a_message_of_256_mib").run());
        let fragments_if_copied = (256 << 20) / (64 << 10);
        assert!(rxe_counter("rdma_recvs") - before < fragments_if_copied);
    }

    #[test]
    fn short_messages_go_by_rdma_only_when_that_is_forced() {
        let receives = |setting| {
            let (before, job) = (rxe_counter("rdma_recvs"), job(2));
            let job = job.mca("btl_openib_use_eager_rdma", setting).arg(verbs());
            quietly(job.arg("a_thousand_short_messages_each_way").run());
            rxe_counter("rdma_recvs") - before
        };
        assert!(receives("-1") >= 2000);
        assert!(receives("1") < 2000);
    }

    #[test]
    fn rings_serve_four_ranks_and_wake_sleepers_in_both_modes() {
        let ringed = |ranks| {
            let job = job(ranks).mca("btl_openib_use_eager_rdma", "1");
            job.mca("btl_openib_eager_rdma_threshold", "1")
        };
        let lengths = ["8", "900", "0", "3000", "40000"].repeat(8);
        quietly(ringed(4).arg(traffic()).arg("exchange").args(lengths).run());
        for mode in ["interrupt", "polling"] {
            let job = ringed(2).mca("pml_ob1_progress_mode", mode);
            quietly(job.arg(verbs()).arg("messages_to_a_sleeper").run());
        }
    }

    #[test]
    fn ranks_connect_without_rdma_cm() {
        let job = job(4).mca("btl_openib_cpc_include", "udcm");
        quietly(job.arg(traffic()).args(["exchange", "8", "200000"]).run());
    }

    #[test]
    fn a_job_that_did_not_ask_for_verbs_falls_back_with_one_message_a_host() {
        // Rank 2 is on a host of its own, and nobody speaks.
        let apart = r#"if [ "$PMI_RANK" = 2 ]; then exec unshare --net "$@"; fi; exec "$@""#;
        let job = mpirun(3).args(["sh", "-c", apart, "sh"]).args(locking_at_most("65536"));
        let outcome = job.arg(traffic()).arg("exchange").run().with_status(0);
        let outcome = outcome.saying("not using rxe0:1").saying("on rdma-vm may lock only 64");
        assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    }

    #[test]
    fn info_shows_each_value_with_its_file_and_line() {
        let folder = scratch();
        let file = folder.path().join("mine.ini");
        std::fs::write(&file, "[rxe]\nvendor_id = 0xffffff\nvendor_part_id = 0\nmtu = 512\n")
            .unwrap();
        let shown = |files: &str| {
            let info = Job::new(bin("weft")).arg("info");
            info.env("WEFT_MCA_btl_openib_device_param_files", files).succeeds()
        };
        let has = |text: &str, parts: &[&str]| {
            let found = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
            assert!(found, "no line with {parts:?} in {text}");
        };
        let (installed, own) = (shown(""), shown(file.to_str().unwrap()));
        has(&installed, &["max_inline_data", "512", "etc/mca-btl-openib-device-params.ini:"]);
        has(&installed, &["::ffff:192.168.100.1", "RoCE v2"]);
        has(&installed, &["split_reads", "true", "etc/mca-btl-openib-device-params.ini:"]);
        has(&own, &["split_reads", "false", "default"]);
        has(&own, &["mtu", "512", "mine.ini:4"]);
        has(&own, &["max_inline_data", "256", "a trial"]);
    }
}
