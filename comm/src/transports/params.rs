//! The parameters that belong to no one transport.

use weft_mca::{PathList, Selection, Verbosity};

weft_mca::params! {
    pub struct CoreParams in "btl" {
        /// The transports to use, such as `sm,tcp`, or after `^` those not to use. Empty means all.
        /// `self` is always used, and `vader` is another name for `sm`.
        #[mca(name = "btl", level = 1)]
        btl: Selection = Selection::ALL,
        /// A number up to 100, or a word for one. From 10, print which transports open and which
        /// serves each peer. 50 and 100 add detail.
        #[mca(level = 2)]
        base_verbose: Verbosity = Verbosity(0),
        /// The messaging layer. Weft has one, which answers to `ob1`.
        #[mca(name = "pml", level = 2)]
        pml: Selection = Selection::ALL,
        /// The directories that hold plugins, as `mca_btl_NAME.so`; the leftmost wins. Empty means
        /// the installation's `lib/weft`.
        #[mca(name = "mca_base_component_path", deprecated_synonym = "mca_component_path", level = 3)]
        component_path: PathList = PathList::default(),
        /// Bind each rank to a core of its own, among those that it is allowed.
        #[mca(name = "opal_paffinity_alone", synonym = "mpi_paffinity_alone", level = 2)]
        paffinity_alone: bool = false,
        /// Have rank 0 print, at start-up, the parameters whose values come from these sources.
        #[mca(name = "mpi_show_mca_params", level = 2)]
        show: Vec<Shown> = Vec::new(),
        /// Write what `mpi_show_mca_params` shows to this file instead, as a parameter file.
        #[mca(name = "mpi_show_mca_params_file", level = 3)]
        show_file: String = String::new(),
    }
}

weft_mca::enumeration! {
    /// The sources that `mpi_show_mca_params` can name.
    pub enum Shown {
        None = 0 => "none",
        All = 1 => "all",
        Default = 2 => "default",
        File = 3 => "file",
        Api = 4 => "api",
        /// The command line too, as in Open MPI.
        Environment = 5 => "enviro" | "environment" | "env",
    }
}
