//! The names that Open MPI knows, so that a site's settings for it can be told from typing errors.

use crate::declaration::short_name;

/// Frameworks and projects. Every name under them is Open MPI's.
const FRAMEWORKS: &str = "accelerator allocator atomic backtrace bml coll common compress crcp crs \
    dfs dl errmgr ess event fbtl fcoll filem fs grpcomm hook hwloc if installdirs io iof memchecker \
    memcpy memheap memory mpool mtl odls ompi oob op opal orte osc oshmem part patcher plm pmix prte \
    pstat ras rcache reachable regx rmaps rml routed rtc schizo scoll sharedfp shmem smsc snapc spml \
    sshmem sstore state threads timer topo vprotocol SOURCE";

const BTLS: &str = "mx ofi portals4 scif smcuda uct ugni usnic";
const PMLS: &str = "bfo cm crcpw csum monitoring ucx v yalla";

/// What each of its BTLs has.
const EVERY_BTL: &str = "accelerator_* atomic_flags bandwidth cuda_* exclusivity flags free_list_inc \
    free_list_max free_list_num get_alignment get_limit latency major_version max_send_size \
    min_rdma_pipeline_size minor_version put_alignment put_limit rdma_pipeline_frag_size \
    rdma_pipeline_send_length release_version rndv_eager_limit";

const SHARED_MEMORY: &str = "backing_directory fbox_max fbox_size fbox_threshold max_inline_send \
    memcpy_limit use_cma use_knem";

/// Prefixes that Weft uses too, and the names that Open MPI has under each. `*` is any ending.
/// Where Weft declares a name, the list has no say.
const SHARED_PREFIXES: &[(&str, &[&str])] = &[
    ("", &["PREFIXES cpu_type initial_wdir num_procs"]), // Its mpirun sets these.
    ("btl_base_", &["exclude include warn_component_unused warn_peer_error"]),
    ("btl_self_", &[EVERY_BTL]),
    ("btl_sm_", &[EVERY_BTL, SHARED_MEMORY]),
    ("btl_vader_", &[EVERY_BTL, SHARED_MEMORY]),
    ("btl_tcp_", &[EVERY_BTL, TCP]),
    ("btl_openib_", &[EVERY_BTL, OPENIB]),
    ("pml_", &["base_bsend_allocator base_check_pml base_verbose base_wrapper wrapper"]),
    ("pml_ob1_", &[OB1]),
    ("mca_", &[MCA]),
    ("mca_base_", &[MCA]),
    ("mpi_", &[MPI]),
];

const TCP: &str = "bandwidth_* endpoint_cache latency_* progress_thread use_nagle \
    warn_all_unfound_interfaces";

const OPENIB: &str = "allow_different_subnets buffer_alignment connect_* cq_poll_* device_type \
    enable_apm_* enable_srq_resize ib_* ignore_locality max_hw_msg_size max_lmc memalign* mpool \
    pkey psn rcache rroce_enable use_async_event_thread verbose want_cuda_gdr warn_*";

const OB1: &str = "accelerator_* allocator free_list_inc free_list_max free_list_num \
    max_rdma_per_request max_send_per_range priority send_pipeline_depth unexpected_limit \
    use_all_rdma verbose";

const MCA: &str = "component_disable_dlopen component_show_load_errors component_track_load_errors \
    override_param_file param_file_path param_file_path_force verbose";

const MPI: &str = "abort_delay abort_print_stack add_procs_cutoff built_with_cuda_support \
    comm_verbose common_cuda_* compat_mpi3 cuda_support dynamics_enabled event_tick_rate ft_* \
    have_sparse_group_storage keep_peer_hostnames leave_pinned leave_pinned_pipeline \
    no_free_handles oversubscribe param_check pmix_connect_timeout preconnect_all preconnect_mpi \
    show_handle_leaks show_mpi_alloc_mem_leaks spc_* use_sparse_group_storage warn_on_fork";

/// Whether Open MPI has this component of `btl` or `pml` and Weft does not.
pub fn has_component(framework: &str, name: &str) -> bool {
    components(framework).any(|component| component == name)
}

fn components(framework: &str) -> impl Iterator<Item = &str> {
    match framework {
        "btl" => BTLS,
        "pml" => PMLS,
        _ => "",
    }
    .split_whitespace()
}

/// Whether `name` is in a whole family of Open MPI's: a framework, a component or a `*` pattern.
pub fn has_family(name: &str) -> bool {
    let mut words = name.split('_');
    let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    FRAMEWORKS.split(' ').any(|framework| framework == first)
        || has_component(first, second)
        || is_listed(name, |rest, entry| {
            entry.strip_suffix('*').is_some_and(|start| rest.starts_with(start))
        })
}

/// Whether Open MPI has exactly this parameter, under a prefix that Weft has too.
pub fn has_parameter(name: &str) -> bool {
    is_listed(name, |rest, entry| rest == entry)
}

fn is_listed(name: &str, matches: fn(&str, &str) -> bool) -> bool {
    SHARED_PREFIXES.iter().any(|(prefix, lists)| {
        let Some(rest) = short_name(name).strip_prefix(prefix) else { return false };
        lists.iter().flat_map(|list| list.split(' ')).any(|entry| matches(rest, entry))
    })
}
