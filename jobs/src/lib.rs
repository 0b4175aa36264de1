//! The built-in jobs. Each is written on the API that any job gets, and can be read as an example of it.

mod date_split;
mod db;
mod diff;
mod grep;
mod id_merge;
mod secondary_sort;
mod sort;
mod streaming;
mod tera;
mod wordcount;

use mr_api::Program;

/// What `mr run` offers.
pub fn program() -> Program {
    Program::new()
        .driver::<date_split::DateSplit>()
        .job::<secondary_sort::SecondarySort>()
        .driver::<id_merge::IdMerge>()
        .driver::<id_merge::IdExplain>()
        .driver::<db::DbImport>()
        .driver::<db::DbExport>()
        .driver::<db::IdImport>()
        .driver::<db::IdExport>()
        .driver::<db::UserVectors>()
        .driver::<db::BlacklistSync>()
        .job::<wordcount::WordCount>()
        .job::<grep::Grep>()
        .job::<sort::Sort>()
        .job::<tera::TeraGen>()
        .job::<tera::TeraSort>()
        .driver::<tera::TeraValidate>()
}

/// The jobs that are commands of their own.
pub fn tools() -> Program {
    Program::new().driver::<streaming::Streaming>().driver::<diff::Diff>()
}
