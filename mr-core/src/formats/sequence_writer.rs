//! Writing SequenceFiles.

use anyhow::{bail, ensure};

use super::whole::Packer;
use super::writable::write_vint;
use super::{Class, MAGIC, MAX_BYTES, SYNC, Writable};
use crate::config::COMPRESS_TYPE;
use crate::{Codec, Result, Sink, SinkWriter, Stage, Task};

const SYNC_INTERVAL: usize = 100 << 10;

/// A folder with one SequenceFile for each task. `--compress` compresses each value, or blocks of records with
/// `-D mapreduce.output.fileoutputformat.compress.type=BLOCK`.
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
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     // Of `Text` and `LongWritable`.
///     plan.map(Lines::new("in").utf8(), Words, &SequenceFile::new("pairs"));
/// }
/// # }
///
/// fs::write("in", "be")?;
/// test::run(Write)?;
/// assert!(fs::read("pairs/part-m-00000")?.starts_with(b"SEQ"));
/// # Result::Ok(())
/// ```
#[derive(Clone)]
pub struct SequenceFile(String);

impl SequenceFile {
    /// Writes to `folder`, as [`Text`](crate::output::Text) does.
    pub fn new(folder: impl Into<String>) -> SequenceFile {
        SequenceFile(folder.into())
    }
}

impl<K: Writable, V: Writable> Sink<K, V> for SequenceFile {
    type Writer = SequenceWriter;

    fn declare(&self, stage: &mut Stage) {
        stage.output(&self.0);
    }

    fn open(self, task: &mut Task) -> Result<SequenceWriter> {
        SequenceWriter::new([K::CLASS, V::CLASS], task)
    }
}

impl<K: Writable, V: Writable> SinkWriter<K, V> for SequenceWriter {
    #[inline]
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, task: &mut Task) -> Result {
        self.append(|out| K::write_writable(&key, out), |out| V::write_writable(&value, out), task)
    }

    fn flush(&mut self, task: &mut Task) -> Result {
        self.end_block(task)
    }
}

/// Writes a task's part file.
pub struct SequenceWriter {
    marker: [u8; 16],
    packer: Option<Packer>,
    /// When a block ends, if there are blocks.
    block_bytes: Option<usize>,
    /// The lengths of keys, keys, the lengths of values, and values.
    sections: [Vec<u8>; 4],
    records: i64,
    packed: Vec<u8>,
    since_sync: usize,
}

impl SequenceWriter {
    /// Starts the file, for keys and values of these Java classes.
    pub fn new(classes: [&str; 2], task: &mut Task) -> Result<SequenceWriter> {
        let (config, codec) = (task.config(), Codec::of_output(task.config())?);
        let (codec, block_bytes) = match &*config.get(COMPRESS_TYPE).unwrap_or("RECORD".into()).to_ascii_uppercase() {
            form if form == "NONE" || codec == Codec::None => (Codec::None, None),
            "RECORD" => (codec, None),
            "BLOCK" => (codec, Some(config.parse("io.seqfile.compress.blocksize")?.unwrap_or(1_000_000))),
            other => bail!("{COMPRESS_TYPE} is {other}, not NONE, RECORD or BLOCK"),
        };
        let mut header = MAGIC.to_vec();
        classes.iter().for_each(|class| Class::Text.serialise(class.as_bytes(), &mut header));
        header.extend([codec != Codec::None, block_bytes.is_some()].map(u8::from));
        if codec != Codec::None {
            Class::Text.serialise(codec.class().as_bytes(), &mut header);
        }
        // The marker cannot be random, since output never depends on chance.
        let marker = xxhash_rust::xxh3::xxh3_128_with_seed(&header, task.index().into()).to_be_bytes();
        task.raw_part()?.write([&header, &0u32.to_be_bytes(), &marker])?;
        let packer = (codec != Codec::None).then(|| Packer::new(codec));
        Ok(SequenceWriter {
            marker,
            packer,
            block_bytes,
            sections: Default::default(),
            records: 0,
            packed: Vec::new(),
            since_sync: 0,
        })
    }

    /// Adds the record that `key` and `value` serialise.
    #[inline]
    pub fn append(
        &mut self,
        key: impl FnOnce(&mut Vec<u8>) -> Result,
        value: impl FnOnce(&mut Vec<u8>) -> Result,
        task: &mut Task,
    ) -> Result {
        let [key_lengths, keys, value_lengths, values] = &mut self.sections;
        let before = [keys.len(), values.len()];
        key(keys).and_then(|()| value(values))?;
        ensure!(keys.len() + values.len() <= MAX_BYTES, "a record is over the limit of 1 GiB");
        if let Some(block_bytes) = self.block_bytes {
            write_vint((keys.len() - before[0]) as i64, key_lengths);
            write_vint((values.len() - before[1]) as i64, value_lengths);
            self.records += 1;
            return if keys.len() + values.len() >= block_bytes { self.end_block(task) } else { Ok(()) };
        }
        let stored = match &mut self.packer {
            Some(packer) => packer.pack(values, &mut self.packed).map(|()| &self.packed)?,
            None => &*values,
        };
        let file = task.raw_part()?;
        if self.since_sync >= SYNC_INTERVAL {
            file.write([&SYNC, &self.marker])?;
            self.since_sync = 0;
        }
        let lengths = [keys.len() + stored.len(), keys.len()].map(|length| (length as u32).to_be_bytes());
        file.write([lengths.as_flattened(), keys, stored])?;
        self.since_sync += 8 + keys.len() + stored.len();
        keys.clear();
        values.clear();
        Ok(())
    }

    /// Writes the records that wait for their block to fill. Call it after the last.
    pub fn end_block(&mut self, task: &mut Task) -> Result {
        let (Some(packer), 1..) = (&mut self.packer, self.records) else { return Ok(()) };
        task.raw_part()?.write_with(|out| {
            out.extend(SYNC.iter().chain(&self.marker));
            write_vint(std::mem::take(&mut self.records), out);
            for section in &mut self.sections {
                packer.pack(section, &mut self.packed)?;
                write_vint(self.packed.len() as i64, out);
                out.extend_from_slice(&self.packed);
                section.clear();
            }
            Ok(())
        })
    }
}
