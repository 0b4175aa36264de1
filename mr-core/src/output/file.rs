//! One output file, buffered and compressed.

use std::io::Write;

use anyhow::Context;

use crate::Result;
use crate::codec::Encoder;
use crate::storage::FileWriter;

/// Fixed, since compressed bytes may depend on the pieces that they came in.
const BUFFER_BYTES: usize = 256 << 10;

/// A file in a job's output. It is compressed as `--compress` says, and gains the codec's extension.
pub struct OutputFile {
    pub(super) name: String,
    buffer: Vec<u8>,
    encoder: Option<Box<dyn Encoder>>,
    /// Without one, the bytes are dropped or, in a unit test, `kept`.
    stream: Option<Box<dyn FileWriter>>,
    kept: Option<Vec<u8>>,
    length: u64,
}

/// What is left of a file once all its bytes have been passed on.
pub(super) struct Written {
    pub name: String,
    pub length: u64,
    pub stream: Option<Box<dyn FileWriter>>,
    pub kept: Option<Vec<u8>>,
}

impl OutputFile {
    pub(super) fn new(
        name: String,
        encoder: Option<Box<dyn Encoder>>,
        stream: Option<Box<dyn FileWriter>>,
        keep: bool,
    ) -> OutputFile {
        let buffer = Vec::with_capacity(BUFFER_BYTES + BUFFER_BYTES / 8);
        OutputFile { name, buffer, encoder, stream, kept: keep.then(Vec::new), length: 0 }
    }

    /// Appends `pieces`, one after another.
    #[inline(always)]
    pub fn write<const N: usize>(&mut self, pieces: [&[u8]; N]) -> Result {
        self.write_with(|buffer| {
            pieces.iter().for_each(|piece| buffer.extend_from_slice(piece));
            Ok(())
        })
    }

    /// Appends what `fill` adds to the file's buffer.
    #[inline(always)]
    pub fn write_with(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        fill(&mut self.buffer)?;
        if self.buffer.len() >= BUFFER_BYTES { self.pass_on(false) } else { Ok(()) }
    }

    #[cold]
    fn pass_on(&mut self, last: bool) -> Result {
        self.length += self.buffer.len() as u64;
        let mut ready = &mut self.buffer;
        if let Some(encoder) = &mut self.encoder {
            encoder.write_all(ready)?;
            ready.clear();
            if last {
                encoder.end()?;
            }
            ready = encoder.ready();
        }
        if let Some(stream) = &mut self.stream {
            stream.write_all(ready).with_context(|| format!("cannot write {}", self.name))?;
        }
        self.kept.iter_mut().for_each(|kept| kept.extend_from_slice(ready));
        ready.clear();
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Written> {
        self.pass_on(true)?;
        Ok(Written { name: self.name, length: self.length, stream: self.stream, kept: self.kept })
    }
}
