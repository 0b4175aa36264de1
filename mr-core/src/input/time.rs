//! Dates and times, in the spellings that cannot be misread.

use jiff::civil::{Date, date};
use jiff::fmt::strtime;

/// A day as it was written, and the instant that the text means. A time without a zone is UTC.
///
/// ```
/// let time = mr_core::input::Time::parse(b"2018-01-20T00:30:00+08:00").unwrap();
/// assert_eq!(time.date(), (2018, 1, 20));
/// assert_eq!(time.instant(), (1516379400, 0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    date: Date,
    /// From the day's start in UTC.
    seconds: i32,
    nanoseconds: u32,
}

/// Why text is not a [`Time`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotATime {
    /// It has no known form.
    #[error("is not a date")]
    Unknown,
    /// Day, month and year could be in several orders, as in `03/10/2024`.
    #[error("is ambiguous in its order of day and month, and needs --date-format")]
    Ambiguous,
    /// There is no such day or time, as in `2018-02-30`.
    #[error("is not a date or time that exists")]
    Impossible,
}

use NotATime::{Ambiguous, Impossible, Unknown};

type Parsed<T> = Result<T, NotATime>;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

impl Time {
    /// The year, month and day that were written, whatever the zone.
    #[inline]
    pub fn date(&self) -> (u16, u8, u8) {
        (self.date.year() as u16, self.date.month() as u8, self.date.day() as u8)
    }

    /// Whole seconds since 1970 began in UTC, and nanoseconds more. Pairs order as instants do.
    #[inline]
    pub fn instant(&self) -> (i64, u32) {
        (self.date.duration_since(date(1970, 1, 1)).as_secs() + i64::from(self.seconds), self.nanoseconds)
    }

    /// Parses a date (`2018-01-20`, `2018/1/20`, `2018.01.20`, `20180120`, `2018年1月20日`, `20 Jan 2018` or
    /// `Jan 20, 2018`), which a time with a fraction and a zone may follow.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Parsed<Time> {
        let mut text = Text(text);
        let (day, clock) = match text.usual_start() {
            Some(both) => both,
            None => text.any_start()?,
        };
        let (mut clock, mut nanoseconds, mut offset) = (clock, 0, 0);
        if !text.0.is_empty() {
            nanoseconds = text.fraction()?;
        }
        if !text.0.is_empty() {
            offset = text.half_day_and_zone(&mut clock[0])?;
        }
        Time::new(day, clock, nanoseconds, offset)
    }

    /// Parses text in a strftime `format`. A time may follow what a format for the date alone matches.
    pub fn parse_as(format: &str, text: &[u8]) -> Parsed<Time> {
        let (fields, length) = strtime::BrokenDownTime::parse_prefix(format, text).map_err(|_| Unknown)?;
        let offset = fields.offset().map_or(0, |offset| offset.seconds());
        let instant =
            fields.to_timestamp().ok().map(|at| fields.offset().unwrap_or(jiff::tz::Offset::UTC).to_datetime(at));
        let written = instant.map_or_else(|| fields.to_datetime(), Ok).map_err(|_| Impossible)?;
        let day = [written.year().max(0) as u32, written.month() as u32, written.day() as u32];
        let mut rest = Text(&text[length..]);
        if rest.0.is_empty() {
            let clock = [written.hour(), written.minute(), written.second()].map(|part| part as u32);
            return Time::new(day, clock, written.subsec_nanosecond() as u32, offset);
        }
        let mut clock = rest.clock().ok().filter(|_| fields.hour().is_none() && instant.is_none()).ok_or(Unknown)?;
        let (nanoseconds, offset) = (rest.fraction()?, rest.half_day_and_zone(&mut clock[0])?);
        Time::new(day, clock, nanoseconds, offset)
    }

    #[inline(always)]
    fn new(
        [year, month, day]: [u32; 3],
        [hour, minute, second]: [u32; 3],
        nanoseconds: u32,
        offset: i32,
    ) -> Parsed<Time> {
        // Second 60 is a leap second.
        if year == 0 || hour > 23 || minute > 59 || second > 60 {
            return Err(Impossible);
        }
        let date = Date::new(year as i16, month as i8, day as i8).map_err(|_| Impossible)?;
        Ok(Time { date, seconds: (hour * 3600 + minute * 60 + second) as i32 - offset, nanoseconds })
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (seconds, nanoseconds) = self.instant();
        write!(f, "{}", self.date)?;
        jiff::Timestamp::new(seconds, nanoseconds as i32).map_or(Ok(()), |instant| write!(f, " ({instant})"))
    }
}

/// What is left to parse.
struct Text<'t>(&'t [u8]);

impl Text<'_> {
    /// `2018-01-20 20:18:18`, without a branch for each byte.
    #[inline(always)]
    fn usual_start(&mut self) -> Option<([u32; 3], [u32; 3])> {
        let (text, rest) = self.0.split_first_chunk::<19>()?;
        let word = |at: usize| u64::from_le_bytes(text[at..at + 8].try_into().expect("eight bytes"));
        // What is left of each byte is a digit's value, or zero for the right punctuation.
        let [date, clock] = [word(2) ^ u64::from_le_bytes(*b"00-00-00"), word(11) ^ u64::from_le_bytes(*b"00:00:00")];
        let excess = |word: u64| (word.wrapping_add(0x7676_7f76_767f_7676) | word) & 0x8080_8080_8080_8080;
        let century = [text[0] ^ b'0', text[1] ^ b'0'].map(u32::from);
        if excess(date) | excess(clock) != 0 || century[0] > 9 || century[1] > 9 || !matches!(text[10], b' ' | b'T') {
            return None;
        }
        let pairs = |word: u64| [0, 24, 48].map(|shift| ((word * 10 + (word >> 8)) >> shift) as u32 & 0xff);
        let [year, month, day] = pairs(date);
        self.0 = rest;
        Some(([century[0] * 1000 + century[1] * 100 + year, month, day], pairs(clock)))
    }

    fn any_start(&mut self) -> Parsed<([u32; 3], [u32; 3])> {
        let day = self.day()?;
        Ok((day, if self.0.is_empty() { [0; 3] } else { self.clock()? }))
    }

    fn day(&mut self) -> Parsed<[u32; 3]> {
        match self.digits_ahead() {
            0 => {
                let month = self.month_name()?;
                let day = self.after(b" .-").number(1, 2)?;
                Ok([self.after(b" ,-").number(4, 4)?, month, day])
            }
            1 | 2 => {
                let day = self.number(1, 2)?;
                let numeric = matches!(self.0, [b'/' | b'-' | b'.', b'0'..=b'9', ..]);
                if numeric && self.after(b"/-.").number(1, 2).is_ok() && self.eat(&["/", "-", "."]) {
                    let year_fits = matches!(self.digits_ahead(), 2 | 4) && !self.after(b"0123456789").eat(&["."]);
                    return Err(if year_fits { Ambiguous } else { Unknown });
                }
                let month = self.after(b" -/").month_name()?;
                Ok([self.after(b" .,-/").number(4, 4)?, month, day])
            }
            4 => {
                let year = self.number(4, 4)?;
                let marks = [["-", "-"], ["/", "/"], [".", "."], ["年", "月"]];
                let [_, second] = marks.into_iter().find(|[first, _]| self.eat(&[first])).ok_or(Unknown)?;
                let month = self.number(1, 2)?;
                let day = if self.eat(&[second]) { self.number(1, 2)? } else { return Err(Unknown) };
                if second == "月" {
                    self.eat(&["日"]);
                }
                Ok([year, month, day])
            }
            8 | 14 => Ok([self.number(4, 4)?, self.number(2, 2)?, self.number(2, 2)?]),
            _ => Err(Unknown),
        }
    }

    fn clock(&mut self) -> Parsed<[u32; 3]> {
        if !self.eat(&["T"]) {
            self.eat(&[", "]);
            self.after(b" ");
        }
        if self.digits_ahead() == 6 {
            return Ok([self.number(2, 2)?, self.number(2, 2)?, self.number(2, 2)?]);
        }
        let hour = self.number(1, 2)?;
        let minute = if self.eat(&[":", "时"]) { self.number(1, 2)? } else { return Err(Unknown) };
        let second = if self.eat(&[":"]) || (self.eat(&["分"]) && self.digits_ahead() > 0) {
            self.number(1, 2)?
        } else {
            // A fraction of a minute is not read.
            return if self.eat(&[".", ","]) { Err(Unknown) } else { Ok([hour, minute, 0]) };
        };
        self.eat(&["秒"]);
        Ok([hour, minute, second])
    }

    /// In nanoseconds. Finer digits are dropped.
    #[inline(always)]
    fn fraction(&mut self) -> Parsed<u32> {
        let [b'.' | b',', digits @ ..] = self.0 else { return Ok(0) };
        self.0 = digits;
        let length = self.digits_ahead();
        let number = self.number(1, 9)?;
        self.0 = &digits[length..];
        Ok(number * 10u32.pow(9 - length.min(9) as u32))
    }

    /// Applies AM or PM to `hour`, and returns the zone's offset in seconds. Nothing may follow.
    fn half_day_and_zone(&mut self, hour: &mut u32) -> Parsed<i32> {
        for (name, start) in [("am", 0), ("pm", 12)] {
            if self.after(b" ").eat(&[name]) {
                *hour = if (1..=12).contains(hour) { *hour % 12 + start } else { return Err(Impossible) };
            }
        }
        self.after(b" ").eat(&["Z", "UTC", "GMT"]);
        let mut offset = 0;
        if let Some(sign) = [("+", 1), ("-", -1)].into_iter().find_map(|(mark, sign)| self.eat(&[mark]).then_some(sign))
        {
            let hours = if self.digits_ahead() == 4 { self.number(2, 2)? } else { self.number(1, 2)? };
            let minutes = if self.0.is_empty() { 0 } else { self.after(b":").number(2, 2)? };
            offset = if hours < 24 && minutes < 60 {
                sign * (hours * 3600 + minutes * 60) as i32
            } else {
                return Err(Impossible);
            };
        }
        if self.0.is_empty() { Ok(offset) } else { Err(Unknown) }
    }

    fn month_name(&mut self) -> Parsed<u32> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at(length);
        let starts =
            |month: &&str| month.as_bytes().get(..length).is_some_and(|start| start.eq_ignore_ascii_case(word));
        self.0 = rest;
        MONTHS.iter().position(starts).filter(|_| length >= 3).map(|index| index as u32 + 1).ok_or(Unknown)
    }

    #[inline(always)]
    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// Takes from `least` to `most` digits. More may follow only a number of fixed width, or a fraction.
    #[inline(always)]
    fn number(&mut self, least: usize, most: usize) -> Parsed<u32> {
        let (mut number, mut length) = (0, 0);
        while let Some(digit) = self.0.get(length).filter(|byte| length < most && byte.is_ascii_digit()) {
            (number, length) = (number * 10 + u32::from(digit - b'0'), length + 1);
        }
        self.0 = &self.0[length..];
        let runs_on = (least, most) == (1, 2) && self.0.first().is_some_and(u8::is_ascii_digit);
        if length < least || runs_on { Err(Unknown) } else { Ok(number) }
    }

    /// Takes one of `words`, in any case.
    #[inline]
    fn eat(&mut self, words: &[&str]) -> bool {
        let ahead =
            |word: &&&str| self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        words.iter().find(ahead).inspect(|word| self.0 = &self.0[word.len()..]).is_some()
    }

    /// Takes any of `fillers`.
    fn after(&mut self, fillers: &[u8]) -> &mut Self {
        self.0 = &self.0[self.0.iter().take_while(|byte| fillers.contains(byte)).count()..];
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Day = (u16, u8, u8);

    fn parse(text: &str) -> Parsed<(Day, (i64, u32))> {
        Time::parse(text.as_bytes()).map(|time| (time.date(), time.instant()))
    }

    const MIDNIGHT: i64 = 1_516_406_400;
    const EVENING: i64 = MIDNIGHT + 20 * 3600 + 18 * 60 + 18;

    #[test]
    fn every_spelling_of_a_day_takes_every_spelling_of_a_time() {
        let days = ["2018-01-20", "2018/1/20", "2018.01.20", "20180120", "2018年1月20日", "20 Jan 2018", "20-JAN-2018"];
        for day in days.into_iter().chain(["Jan 20, 2018", "january 20 2018"]) {
            for (time, seconds, nanoseconds) in [
                ("", MIDNIGHT, 0),
                (" 20:18:18", EVENING, 0),
                (" 20:18", EVENING - 18, 0),
                (" 8:18:18 PM", EVENING, 0),
                (" 12:00 am", MIDNIGHT, 0),
                (" 20时18分18秒", EVENING, 0),
                (" 20:18:18.5", EVENING, 500_000_000),
                ("T20:18:18.1234567891Z", EVENING, 123_456_789),
                ("T201818+0800", EVENING - 8 * 3600, 0),
                (" 20:18:18 -05:30", EVENING + 19_800, 0),
                (" 20:18:18+08", EVENING - 8 * 3600, 0),
                (" 20:18:18 UTC", EVENING, 0),
            ] {
                assert_eq!(parse(&format!("{day}{time}")), Ok(((2018, 1, 20), (seconds, nanoseconds))), "{day}{time}");
            }
        }
        assert_eq!(parse("20180120201818").unwrap().1.0, EVENING);
        assert_eq!(parse("0001-01-01 00:00:00.5").unwrap().1, (-62_135_596_800, 500_000_000));
        assert_eq!(parse("9999-12-31 23:59:59-23:00").unwrap().0, (9999, 12, 31));
    }

    #[test]
    fn nothing_is_guessed() {
        for text in ["03/10/2024", "13/10/2024 10:00", "3.10.24", "03-10-2024"] {
            assert_eq!(parse(text), Err(Ambiguous), "{text}");
        }
        for text in [
            "2018-02-30",
            "0000-01-01",
            "2018-13-01 00:00:00",
            "2018-01-20 24:00:00",
            "20181320",
            "2018-01-20 13:00 PM",
        ] {
            assert_eq!(parse(text), Err(Impossible), "{text}");
        }
        let unknown = [
            "",
            "2018",
            "2018-01",
            "2018-01/20",
            "2018-01-201",
            "1516406400",
            "2018-01-20 x",
            "10.1.20.4",
            "ma 1 2018",
        ];
        for text in unknown.into_iter().chain(["2018-01-20 20:18:18 CST", "2018-01-20 20:18:188", "2018-01-20 20:18.5"])
        {
            assert_eq!(parse(text), Err(Unknown), "{text}");
        }
    }

    #[test]
    fn a_format_settles_the_order() {
        let parse = |format, text: &str| Time::parse_as(format, text.as_bytes()).map(|time| time.instant().0);
        assert_eq!(parse("%d/%m/%Y", "20/01/2018"), Ok(MIDNIGHT));
        assert_eq!(parse("%m/%d/%Y", "1/20/2018 20:18:18"), Ok(EVENING));
        assert_eq!(parse("%d/%b/%Y:%H:%M:%S %z", "20/Jan/2018:21:18:18 +0100"), Ok(EVENING));
        assert_eq!(parse("%s", "1516406400"), Ok(MIDNIGHT));
        assert_eq!(parse("%d/%m/%Y", "30/02/2018"), Err(Impossible));
        assert_eq!(parse("%d/%m/%y", "20/01/2018"), Err(Unknown));
    }

    #[test]
    fn the_quick_start_agrees_with_the_general_one_on_damaged_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let mut text = b"2018-11-20 20:18:18.25+01:00".to_vec();
            let at = rng.usize(..text.len());
            text[at] = rng.u8(..);
            text.truncate(rng.usize(..60));
            let _ = Time::parse(&text);
            if let (Some(usual), Ok(general)) =
                (Text(&text).usual_start(), Text(&text[..text.len().min(19)]).any_start())
            {
                assert_eq!(usual, general);
            } else {
                assert!(Text(&text).usual_start().is_none(), "{}", text.escape_ascii());
            }
        }
    }
}
