#![no_main]

use mr_master::service::journal::{HEADING, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(decode(&[HEADING, bytes].concat())));
