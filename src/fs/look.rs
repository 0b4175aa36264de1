//! The commands that change nothing.

use std::io::{Read, Write, copy};

use mr_api::formats::{Class, SequenceReader};
use mr_api::input::FileRange;
use mr_api::{Codec, Result};

use super::{Item, Shell};

fn time(item: &Item, zone: jiff::tz::TimeZone, format: &str) -> Result<String> {
    Ok(zone.to_datetime(jiff::Timestamp::from_millisecond(item.status.modified)?).strftime(format).to_string())
}

fn permissions(mode: u32) -> String {
    let letter = |(bit, letter): (usize, char)| match (mode >> (8 - bit) & 1, bit == 8 && mode & 0o1000 != 0) {
        (1, true) => 't',
        (_, true) => 'T',
        (1, false) => letter,
        (_, false) => '-',
    };
    "rwxrwxrwx".chars().enumerate().map(letter).collect()
}

impl Shell {
    fn size(&self, bytes: u64) -> String {
        let power = if self.has("-h") { bytes.max(1).ilog2() / 10 } else { 0 };
        let (unit, decimals) = (1u64 << (10 * power), usize::from(!bytes.is_multiple_of(1 << (10 * power))));
        match power {
            0 => bytes.to_string(),
            _ => format!("{:.decimals$} {}", bytes as f64 / unit as f64 + 1e-9, &"KMGTPE"[power as usize - 1..][..1]),
        }
    }

    pub(super) fn ls(&mut self, paths: &[String]) -> Result {
        let mut widths = [3, 0, 0, 10];
        self.each(paths, |shell, item| {
            if !item.status.is_folder || shell.has("-d") {
                return shell.list(vec![item], &mut widths);
            }
            let children = shell.children(&item)?;
            if !shell.has("-R") && !shell.has("-C") && !children.is_empty() {
                writeln!(shell.out, "Found {} items", children.len())?;
            }
            shell.list(children, &mut widths)
        })
    }

    /// Columns only ever widen.
    fn list(&mut self, mut items: Vec<Item>, widths: &mut [usize; 4]) -> Result {
        let rank = |item: &Item| {
            if self.has("-t") {
                item.status.modified
            } else if self.has("-S") {
                item.status.length as i64
            } else {
                0
            }
        };
        items.sort_by_key(|item| -rank(item));
        if self.has("-r") {
            items.reverse();
        }
        for Item { status, .. } in &items {
            *widths = [
                3,
                widths[1].max(status.owner.len()),
                widths[2].max(status.group.len()),
                widths[3].max(status.length.to_string().len()),
            ];
        }
        for item in items {
            let (status, [replicas, owner, group, length]) = (&item.status, *widths);
            let (kind, copies) = if status.is_folder { ('d', "-".into()) } else { ('-', status.replicas.to_string()) };
            if !self.has("-C") {
                let (mode, size, time) = (
                    permissions(status.permissions),
                    self.size(status.length),
                    time(&item, jiff::tz::TimeZone::system(), "%F %R")?,
                );
                write!(
                    self.out,
                    "{kind}{mode} {copies:>replicas$} {:owner$} {:group$} {size:>length$} {time} ",
                    status.owner, status.group
                )?;
            }
            writeln!(self.out, "{}", item.shown)?;
            if status.is_folder && self.has("-R") && !self.has("-d") {
                let outcome = self.children(&item).and_then(|children| self.list(children, widths));
                self.report(outcome);
            }
        }
        Ok(())
    }

    fn print(&mut self, mut bytes: impl Read) -> Result {
        Ok(copy(&mut bytes, &mut self.out).map(drop)?)
    }

    pub(super) fn cat(&mut self, paths: &[String]) -> Result {
        self.each(paths, |shell, file| shell.print(shell.open(&file, 0)?))
    }

    pub(super) fn head(&mut self, paths: &[String]) -> Result {
        self.each(paths, |shell, file| shell.print(shell.open(&file, 0)?.take(1024)))
    }

    pub(super) fn tail(&mut self, paths: &[String]) -> Result {
        self.each(paths, |shell, file| shell.print(shell.open(&file, file.status.length.saturating_sub(1024))?))
    }

    pub(super) fn text(&mut self, paths: &[String]) -> Result {
        self.each(paths, |shell, file| {
            let (mut stream, mut magic) = (shell.open(&file, 0)?, Vec::new());
            stream.by_ref().take(3).read_to_end(&mut magic)?;
            let codec = match &magic[..] {
                b"SEQ" => return shell.print_records(file),
                [0x1f, 0x8b, _] => Codec::Gzip,
                [] => Codec::None,
                _ => Codec::of_file(file.location.name()).unwrap_or(Codec::None),
            };
            shell.print(codec.decoder(Box::new((&magic[..]).chain(stream)))?)
        })
    }

    fn print_records(&mut self, Item { location, status, .. }: Item) -> Result {
        let (whole, mut line, mut classes) =
            (FileRange { file: location, length: status.length, range: 0..status.length }, Vec::new(), Vec::new());
        SequenceReader::open(&self.storage, &whole)?.for_each(|record, _| {
            if classes.is_empty() {
                classes = vec![Class::named(&record.classes[0])?, Class::named(&record.classes[1])?];
            }
            line.clear();
            for ((class, bytes), end) in classes.iter().zip(record.bytes).zip(*b"\t\n") {
                class.write_text(class.content(bytes)?, &mut line).map(|()| line.push(end))?;
            }
            Ok(self.out.write_all(&line)?)
        })
    }

    /// Folders, files, bytes, and bytes with all their replicas.
    fn totals(&self, item: &Item) -> Result<[u64; 4]> {
        if !item.status.is_folder {
            return Ok([0, 1, item.status.length, item.status.length * u64::from(item.status.replicas)]);
        }
        self.children(item)?.iter().try_fold([1, 0, 0, 0], |sums, child| {
            self.totals(child).map(|more| [0, 1, 2, 3].map(|at| sums[at] + more[at]))
        })
    }

    pub(super) fn du(&mut self, paths: &[String]) -> Result {
        let mut rows = Vec::new();
        self.each(paths, |shell, item| {
            for item in if item.status.is_folder && !shell.has("-s") { shell.children(&item)? } else { vec![item] } {
                let [_, _, bytes, stored] = shell.totals(&item)?;
                rows.push([shell.size(bytes), shell.size(stored), item.shown]);
            }
            Ok(())
        })?;
        let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
        Ok(rows
            .iter()
            .try_for_each(|[bytes, stored, path]| writeln!(self.out, "{bytes:first$}  {stored:second$}  {path}"))?)
    }

    pub(super) fn count(&mut self, paths: &[String]) -> Result {
        self.each(paths, |shell, item| {
            let [folders, files, bytes, _] = shell.totals(&item)?.map(|total| shell.size(total));
            Ok(writeln!(shell.out, "{folders:>12} {files:>12} {bytes:>18} {}", item.shown)?)
        })
    }

    pub(super) fn stat(&mut self, arguments: &[String]) -> Result {
        let (format, paths) =
            if arguments[0].contains('%') { (&*arguments[0], &arguments[1..]) } else { ("%y", arguments) };
        self.each(paths, |shell, item| {
            let (status, mut letters) = (&item.status, format.chars());
            while let Some(letter) = letters.next() {
                let text = match (letter == '%').then(|| letters.next()).flatten() {
                    None => letter.to_string(),
                    Some('a') => format!("{:o}", status.permissions),
                    Some('A') => permissions(status.permissions),
                    Some('b') => status.length.to_string(),
                    Some('F') => if status.is_folder { "directory" } else { "regular file" }.into(),
                    Some('g') => status.group.clone(),
                    Some('n') => item.location.name().into(),
                    Some('o') => status.block_size.to_string(),
                    Some('r') => status.replicas.to_string(),
                    Some('u') => status.owner.clone(),
                    Some('y') => time(&item, jiff::tz::TimeZone::UTC, "%F %T")?,
                    Some('Y') => status.modified.to_string(),
                    Some(other) => other.to_string(),
                };
                shell.out.write_all(text.as_bytes())?;
            }
            Ok(writeln!(shell.out)?)
        })
    }

    pub(super) fn test(&mut self, paths: &[String]) -> Result {
        let holds = |Item { status, .. }: &Item| match &*self.flags[0] {
            "-d" => status.is_folder,
            "-f" => !status.is_folder,
            "-s" => status.length > 0,
            "-z" => status.length == 0,
            _ => true,
        };
        let items = self.find(&paths[0])?;
        self.failed = items.is_empty() || !items.iter().all(holds);
        Ok(())
    }
}
