//! Files as people really save them give the clean file's result, or a message that names the cause.

use crate::generate::lines;
use crate::support::{Sandbox, Tree, data};

const SMALL_SPLITS: &str = "-D mapreduce.input.fileinputformat.split.maxsize";

fn split(content: impl AsRef<[u8]>, options: &str) -> Tree {
    let here = Sandbox::new();
    here.write("in", content).mr(&format!("run date-split in out {options}")).succeeds();
    data(here.tree("out"))
}

fn one_day(rows: &str) -> Tree {
    Tree::from([("2018/01/20/2018-01-20.txt".into(), rows.into())])
}

#[test]
fn separators_line_ends_titles_headers_and_encodings() {
    for separator in ["\t", "\x01", ",", ";", "|"] {
        let rows = "é~2018-01-20~x\n~ \"2018-01-20\" ~y\n".replace('~', separator);
        let saved = format!("Report~~\n\nName~ DAY ~Note\n{rows}~~\n").replace('~', separator);
        let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{saved}").encode_utf16().flat_map(bytes).collect();
        let texts = [saved.clone(), saved.replace('\n', "\r\n"), saved.replace('\n', "\r"), format!("\u{feff}{saved}")];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        {
            assert_eq!(split(&bytes, "--field day"), one_day(&rows));
            assert_eq!(split(&bytes, &format!("--field 2 {SMALL_SPLITS}=3")), one_day(&rows));
        }
    }
}

#[test]
fn bytes_pass_through_unless_an_encoding_is_named() {
    assert_eq!(split(b"\xd6\xd0\t2018-01-20\n", "--field 2"), one_day("\u{d6}\u{d0}\t2018-01-20\n"));
    assert_eq!(split(b"\xd6\xd0\t2018-01-20\n", "--field 2 --encoding gbk"), one_day("中\t2018-01-20\n"));
}

#[test]
fn date_spellings() {
    let spellings = [
        "2018-01-20 20:18:18.5",
        "2018-01-20T23:59:59-08:00",
        "2018/1/20",
        "2018.01.20",
        "20180120",
        "2018年1月20日",
        "20 Jan 2018",
        "Jan 20, 2018",
    ];
    let rows = lines(spellings.len(), |at| format!("x\t{}", spellings[at]));
    assert_eq!(split(&rows, "--field 2"), one_day(&rows));
    assert_eq!(split("x\t20/01/2018\n", "--field 2 --date-format %d/%m/%Y"), one_day("x\t20/01/2018\n"));
}

#[test]
fn quoted_line_ends_survive_any_split() {
    let rows = lines(30, |at| format!("\"{at}, \"\"a\"\"\nb,1999-09-09,\n\",2018-01-20,\"\n\""));
    for size in [1, 2, 7, 33, 100] {
        assert_eq!(split(&rows, &format!("--field 2 {SMALL_SPLITS}={size}")), one_day(&rows));
    }
}

#[test]
fn what_is_ambiguous_is_named() {
    for (files, phrases) in [
        (&["x\t03/10/2024\n"][..], ["03/10/2024", "--date-format"]),
        (&["a,2018-01-20,;2018-01-21\n"], ["ambiguous", "--delimiter"]),
        (&["a,2018-01-20\n", "a;2018-01-20\n"], ["disagree", "--delimiter"]),
        (&["A report\n"], ["nothing but titles", "A report"]),
        (&["a,2018-01-20\n\"b,2018-01-20\n"], ["line 2", "not closed"]),
    ] {
        let here = Sandbox::new();
        files.iter().enumerate().for_each(|(at, text)| _ = here.write(&format!("in/{at}"), text));
        here.mr("run date-split in out --field 2").fails(&phrases);
    }
}

#[test]
fn a_header_may_reorder_the_columns_of_stays() {
    let here = Sandbox::new();
    here.write("in", "StayTime,start_time,LAC_ID,product_no\n5,2013-03-11 8:00:00,a,1\n\"7\",2013/3/11 10:00,a,1\n");
    here.mr("run secondary-sort in out").succeeds();
    assert_eq!(here.parts("out"), "12,2013-03-11 8:00:00,a,1\n");
}
