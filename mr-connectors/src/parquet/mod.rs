//! Parquet files, as Hive keeps tables: [`ParquetFiles`] to read and [`ParquetFile`] to write.

mod sink;
mod source;
pub(crate) mod text;

pub use ::parquet::record::Field;
use mr_api::types::Lend;
pub use sink::{ParquetFile, ParquetWriter};
pub use source::ParquetFiles;
pub use text::write_text;

/// A row that was read. It is lent as its fields, each with the name of its column.
pub struct Named;

impl Lend for Named {
    type Ref<'a> = &'a [(String, Field)];
}

/// A row to write. It is lent as a field for each column of the schema.
pub struct Fields;

impl Lend for Fields {
    type Ref<'a> = &'a [Field];
}
