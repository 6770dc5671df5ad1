//! The boundary between Weft and a transport that is built as a shared object.
//!
//! The two sides may come from different compilers, and each has its own allocator and statics. So
//! all that crosses is `#[repr(C)]` data, borrowed for the length of a call. Settings and
//! descriptions cross as JSON. A panic while a plugin is opened or described becomes an error; one
//! while it carries traffic aborts the process, since `extern "C"` functions never unwind.

mod crossing;
mod guest;
mod host;
mod table;

pub use host::{LoadError, Plugin};
pub use table::{Entry, INTERFACE_VERSION};

/// Makes this `cdylib` a plugin that offers the given [`Component`](crate::Component).
///
/// The file must be installed as `mca_btl_NAME.so`, where `NAME` is the component's name.
#[macro_export]
macro_rules! export_plugin {
    ($component:ty) => {
        #[unsafe(no_mangle)]
        pub static WEFT_BTL_PLUGIN: $crate::plugin::Entry =
            $crate::plugin::Entry::of::<$component>();
    };
}
