//! The built-in jobs. Each is written on the API that any job gets, and can be read as an example of it.

mod date_split;
mod id_merge;
mod secondary_sort;
mod sort;
mod wordcount;

use mr_api::Program;

/// What `mr run` offers.
pub fn program() -> Program {
    Program::new()
        .job::<date_split::DateSplit>()
        .job::<secondary_sort::SecondarySort>()
        .driver::<id_merge::IdMerge>()
        .job::<wordcount::WordCount>()
        .job::<sort::Sort>()
}
