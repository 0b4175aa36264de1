//! The path of a record from one stage to the next.
//!
//! A [`Layout`] gives every key a bucket, so that buckets are in key order and a part is a range of them. Writers
//! scatter unsorted records into buckets and seal them as [`Block`]s, which the [`Store`] keeps in memory or, past its
//! budget, in scratch files. A reducer gathers a bucket from every block, sorts it while it is in cache, and streams its
//! groups. A bucket too large for that is sorted in runs, which are merged. Where the layout foresees that,
//! the writers make the runs.

mod block;
mod combine;
mod groups;
mod index;
mod layout;
mod merge;
mod page;
mod pages;
mod reader;
mod record;
mod runs;
mod sample;
mod shelf;
mod sort;
mod store;
mod writer;

pub use block::Block;
pub(crate) use combine::Table;
pub(crate) use groups::reduce_groups;
pub use layout::{Layout, Order, Shape};
pub(crate) use reader::Reader;
pub use sample::Sample;
pub use shelf::{read_slices, shelf_path};
pub use sort::Batch;
pub use store::Store;
pub(crate) use writer::Writer;
