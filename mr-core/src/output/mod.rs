//! Output files, and their publication: whole, or not at all.

mod attempt;
mod file;
mod staging;
mod text;

pub(crate) use attempt::AttemptFiles;
pub use file::OutputFile;
pub use staging::Staging;
pub use text::Text;
