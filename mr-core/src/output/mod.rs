//! Output files, and their publication: whole, or not at all.

mod attempt;
mod commit;
mod file;
mod lock;
mod staging;
mod text;

pub(crate) use attempt::AttemptFiles;
pub use file::OutputFile;
pub use lock::LOCK_TIMEOUT;
pub use staging::{Mode, Staging};
pub use text::Text;

const SUCCESS: &str = "_SUCCESS";
pub(crate) const REJECTED: &str = "_rejected";
