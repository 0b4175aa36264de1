//! Reading SequenceFiles: plain, or compressed by record or by block.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, ensure};

use super::whole::Unpacker;
use super::writable::read_vint;
use super::{MAGIC, MAX_BYTES, SYNC, Writable};
use crate::input::{FileRange, Ledger, Planner};
use crate::storage::Storage;
use crate::types::Lend;
use crate::{Codec, Result, Source, Splits, Task};

/// One record, as its classes serialised it.
#[derive(Clone, Copy)]
pub struct Record<'r> {
    /// The Java names of the key's class and the value's.
    pub classes: &'r [String; 2],
    /// The key and the value.
    pub bytes: [&'r [u8]; 2],
}

impl Lend for Record<'static> {
    type Ref<'a> = Record<'a>;
}

impl<'r> Record<'r> {
    /// The key, if its class is the one that `K` stands for.
    #[inline]
    pub fn key<K: Writable>(&self) -> Result<K::Ref<'r>> {
        self.side::<K>(0)
    }

    /// The value, if its class is the one that `V` stands for.
    #[inline]
    pub fn value<V: Writable>(&self) -> Result<V::Ref<'r>> {
        self.side::<V>(1)
    }

    #[inline]
    fn side<W: Writable>(&self, side: usize) -> Result<W::Ref<'r>> {
        ensure!(
            self.classes[side] == W::CLASS,
            "the file has {} where the job expects {}",
            self.classes[side],
            W::CLASS
        );
        W::read_writable(self.bytes[side])
    }
}

/// The [`Record`]s of SequenceFiles.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = i64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, i64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// # #[derive(Serialize, Deserialize)]
/// # struct Write;
/// # impl Job for Write {
/// #     const NAME: &str = "write";
/// #     fn plan(&self, plan: &mut Plan) {
/// #         plan.map(Lines::new("in").utf8(), Words, &SequenceFile::new("pairs"));
/// #     }
/// # }
/// struct Decode;
///
/// impl Mapper for Decode {
///     type In = Record<'static>;
///     type Key = String;
///     type Value = i64;
///
///     fn map(&mut self, record: Record<'_>, out: &mut impl Emit<String, i64>) -> Result {
///         out.emit(record.key::<String>()?, record.value::<i64>()?)
///     }
/// }
///
/// # #[derive(Serialize, Deserialize)]
/// # struct Read;
/// # impl Job for Read {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     plan.map(SequenceFiles::new("pairs"), Decode, &Text::new("out"));
/// }
/// # }
///
/// # fs::write("in", "be")?;
/// # test::run(Write)?;
/// test::run(Read)?;
/// assert_eq!(fs::read_to_string("out/part-m-00000")?, "be\t1\n");
/// # Result::Ok(())
/// ```
pub struct SequenceFiles(String);

impl SequenceFiles {
    /// Paths are files, folders, globs or comma lists.
    pub fn new(paths: impl Into<String>) -> SequenceFiles {
        SequenceFiles(paths.into())
    }
}

impl Source for SequenceFiles {
    type Row = Record<'static>;
    type Split = FileRange;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<FileRange>> {
        // A writer puts a sync about every 100 KB.
        planner.ranges(&self.0, 128 << 10)
    }

    fn read(&self, split: FileRange, task: &mut Task, mut each: impl FnMut(Record<'_>, &mut Task) -> Result) -> Result {
        task.begin_input(&split.file, split.range.clone());
        let mut reader =
            SequenceReader::open(task.storage(), &split).with_context(|| format!("cannot read {}", split.file))?;
        let mut records = 0;
        let read = reader.for_each(|record, progress| {
            records += 1;
            task.advance(progress)?;
            each(record, task)
        });
        Ledger::all_used(records).close(task);
        read
    }
}

/// Reads from the first sync in a range, or from the header, to the first sync past it.
pub struct SequenceReader {
    split: FileRange,
    stream: BufReader<std::io::Take<Box<dyn Read>>>,
    classes: [String; 2],
    marker: [u8; 16],
    unpacker: Option<Unpacker>,
    has_blocks: bool,
}

/// Makes `out` the next `length` bytes. It grows only as they come, so a damaged length costs nothing.
#[inline]
fn read_into(stream: &mut impl BufRead, length: i64, out: &mut Vec<u8>) -> Result {
    ensure!((0..=MAX_BYTES as i64).contains(&length), "a length is damaged, or over the limit of 1 GiB");
    out.clear();
    while out.len() < length as usize {
        let ready = stream.fill_buf()?;
        let taken = ready.len().min(length as usize - out.len());
        ensure!(taken > 0, "it is cut short");
        out.extend_from_slice(&ready[..taken]);
        stream.consume(taken);
    }
    Ok(())
}

#[inline]
fn read_array<const N: usize>(stream: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).context("it is cut short").map(|()| bytes)
}

fn read_text(stream: &mut impl BufRead) -> Result<String> {
    let (length, mut bytes) = (read_vint(stream)?, Vec::new());
    read_into(stream, length, &mut bytes).map(|()| String::from_utf8_lossy(&bytes).into())
}

impl SequenceReader {
    /// Reads the header, and finds the first record of `split`.
    pub fn open(storage: &Storage, split: &FileRange) -> Result<SequenceReader> {
        let from = |start: u64| {
            anyhow::Ok(BufReader::with_capacity(
                128 << 10,
                storage.read(&split.file, start..split.length)?.take(split.length - start),
            ))
        };
        let mut stream = from(0)?;
        ensure!(
            read_array::<4>(&mut stream).is_ok_and(|magic| magic == MAGIC),
            "it is not a SequenceFile of version 6"
        );
        let classes = [read_text(&mut stream)?, read_text(&mut stream)?];
        let [is_compressed, has_blocks] = read_array(&mut stream)?.map(|flag: u8| flag != 0);
        let unpacker = is_compressed.then(|| Codec::named(&read_text(&mut stream)?).map(Unpacker::new)).transpose()?;
        for _ in 0..2 * u64::from(u32::from_be_bytes(read_array(&mut stream)?)) {
            read_text(&mut stream)?;
        }
        let marker = read_array(&mut stream)?;
        let mut reader = SequenceReader { split: split.clone(), stream, classes, marker, unpacker, has_blocks };
        if split.range.start > 0 {
            reader.stream = from(split.range.start.max(reader.position()))?;
            reader.stream = from(reader.find_sync()?)?;
        }
        Ok(reader)
    }

    #[inline]
    fn position(&self) -> u64 {
        self.split.length - self.stream.get_ref().limit() - self.stream.buffer().len() as u64
    }

    /// Where the first sync of the range starts, or else the file's end.
    fn find_sync(&mut self) -> Result<u64> {
        let (sync, mut window) = ([&SYNC[..], &self.marker].concat(), Vec::new());
        while self.position() < self.split.range.end + sync.len() as u64 {
            window.drain(..window.len().saturating_sub(sync.len() - 1));
            if self.stream.by_ref().take(32 << 10).read_to_end(&mut window)? == 0 {
                break;
            }
            if let Some(at) = memchr::memmem::find(&window, &sync) {
                return Ok(self.position() - (window.len() - at) as u64);
            }
        }
        Ok(self.split.length)
    }

    /// Calls `each` with every record, and with how much of the range has been read.
    pub fn for_each(&mut self, mut each: impl FnMut(Record<'_>, f32) -> Result) -> Result {
        let mut buffers: [Vec<u8>; 5] = Default::default();
        while self.position() < self.split.length {
            let start = self.position();
            match self.step(&mut buffers, &mut each).with_context(|| format!("{}, byte {start}", self.split.file))? {
                true => continue,
                false => break,
            }
        }
        Ok(())
    }

    /// Passes a sync, a record or a block. Returns whether the range goes on.
    #[inline]
    fn step(&mut self, buffers: &mut [Vec<u8>; 5], each: &mut impl FnMut(Record<'_>, f32) -> Result) -> Result<bool> {
        let ([packed, sections @ ..], start, range) = (buffers, self.position(), self.split.range.clone());
        let progress = (start - range.start) as f32 / (range.end - range.start) as f32;
        let (stream, classes) = (&mut self.stream, &self.classes);
        let length = read_array(stream)?;
        if length != SYNC {
            ensure!(!self.has_blocks, "a block does not start with a sync");
            let key_length = u32::from_be_bytes(read_array(stream)?) as usize;
            read_into(stream, i32::from_be_bytes(length).into(), packed)?;
            let (key, mut value) = packed.split_at_checked(key_length).context("a key's length is damaged")?;
            if let Some(unpacker) = &mut self.unpacker {
                unpacker.unpack(value, &mut sections[0])?;
                value = &sections[0];
            }
            return each(Record { classes, bytes: [key, value] }, progress).map(|()| true);
        }
        ensure!(read_array(stream)? == self.marker, "a sync is damaged");
        // A writer that was flushed may leave a sync with no block after it.
        let is_bare = |rest: &[u8]| rest.is_empty() || rest[0] == SYNC[0];
        let (Some(unpacker), true) =
            (&mut self.unpacker, self.has_blocks && start < range.end && !is_bare(stream.fill_buf()?))
        else {
            return Ok(start < range.end);
        };
        let records = read_vint(stream)?;
        for section in &mut *sections {
            let length = read_vint(stream)?;
            read_into(stream, length, packed).and_then(|()| unpacker.unpack(packed, section))?;
        }
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = sections.each_ref().map(Vec::as_slice);
        for _ in 0..records {
            let key = keys.split_off(..read_vint(&mut key_lengths)? as usize);
            let value = values.split_off(..read_vint(&mut value_lengths)? as usize);
            each(Record { classes, bytes: key.zip(value).context("a block is damaged")?.into() }, progress)?;
        }
        Ok(true)
    }
}
