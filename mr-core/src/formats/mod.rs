//! Hadoop's binary formats: [`SequenceFiles`] to read, [`SequenceFile`] to write, and the [`Writable`]s in them.

mod sequence_reader;
mod sequence_writer;
mod whole;
mod writable;

pub use sequence_reader::{Record, SequenceFiles, SequenceReader};
pub use sequence_writer::{SequenceFile, SequenceWriter};
pub use writable::{Class, Writable, java_double};

const MAGIC: &[u8] = b"SEQ\x06";
/// It stands where a record's length would, before the file's marker.
const SYNC: [u8; 4] = [0xff; 4];
/// The most bytes in a record, or in a section of a block.
const MAX_BYTES: usize = 1 << 30;
