//! Parameters in the manner of Open MPI's Modular Component Architecture.
//!
//! [`Settings`] holds what every source says, as text. A struct declared with [`params!`] reads its
//! typed values from there once, and is plain data from then on.
//!
//! ```
//! use weft_mca::{ByteSize, Settings};
//!
//! weft_mca::params! {
//!     pub struct PipeParams in "btl_pipe" {
//!         /// The longest message sent before its receive is posted.
//!         #[mca(level = 4, range = 128..=1 << 30)]
//!         eager_limit: ByteSize = ByteSize::kib(64),
//!     }
//! }
//!
//! let settings = Settings::from_pairs([("btl_pipe_eager_limit", "4k")]);
//! assert_eq!(PipeParams::read(&settings)?.eager_limit.bytes(), 4096);
//! # Ok::<(), weft_mca::Error>(())
//! ```

mod audit;
mod declaration;
mod error;
mod file;
mod installation;
mod load;
mod macros;
mod number;
mod open_mpi;
mod origin;
mod preset;
mod reader;
mod selection;
mod settings;
mod value;
mod verbosity;

pub use audit::{Audit, Remark, has_unclaimed};
pub use declaration::{Declaration, Synonym};
pub use error::Error;
pub use file::{conf_line, read_text};
pub use load::FileParams;
pub use number::ByteSize;
pub use origin::{Origin, Setting, Source};
pub use preset::preset;
pub use reader::{Parameter, Params, Reader};
pub use selection::Selection;
pub use settings::Settings;
pub use value::{PathList, Value};
pub use verbosity::{Verbosity, log_lines};
