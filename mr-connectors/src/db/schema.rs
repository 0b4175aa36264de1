//! Columns and their types, in terms that every server shares.

use std::borrow::Cow;

use mr_api::input::same_name;
use mr_api::{Result, bail};
use serde::{Deserialize, Serialize};

use super::Engine;

/// What a column holds, and so how its fields are spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `t` or `f`.
    Boolean,
    /// A signed whole number of this many bits.
    Integer(u8),
    /// An exact number, with its precision and scale if they are fixed.
    Decimal(Option<(u16, u16)>),
    /// Of 32 bits.
    Float,
    /// Of 64 bits.
    Double,
    /// `2018-01-20`.
    Date,
    /// `20:18:18.5`.
    Time,
    /// A date and a time, in no zone.
    Timestamp,
    /// A date and a time, and then an offset such as `+08`.
    Instant,
    /// `\x`, and then hexadecimal digits.
    Binary,
    /// This many binary digits.
    Bits(u32),
    /// Text, of at most this many characters.
    Text(Option<u32>),
    /// JSON text.
    Json,
    /// Anything else, as its server spells it.
    Other,
}

impl Kind {
    /// The bytes that a field stands for: those of its text, unless it is binary.
    pub fn bytes(self, field: &[u8]) -> Result<Cow<'_, [u8]>> {
        Ok(match field.strip_prefix(b"\\x").filter(|_| self == Kind::Binary) {
            Some(digits) => hex::decode(digits)?.into(),
            None => field.into(),
        })
    }

    /// A type that holds it on any server of this `engine`.
    pub(super) fn sql(self, engine: Engine) -> String {
        let either = |postgres: &str, mysql: &str| if engine == Engine::Postgres { postgres } else { mysql }.to_owned();
        match self {
            Kind::Boolean => "boolean".into(),
            Kind::Integer(..=16) => "smallint".into(),
            Kind::Integer(..=32) => "integer".into(),
            Kind::Integer(_) => "bigint".into(),
            Kind::Decimal(Some((precision, scale))) => format!("decimal({precision},{scale})"),
            Kind::Decimal(None) => either("numeric", "decimal(65,30)"),
            Kind::Float => either("real", "float"),
            Kind::Double => "double precision".into(),
            Kind::Date => "date".into(),
            Kind::Time => "time(6)".into(),
            Kind::Timestamp => either("timestamp", "datetime(6)"),
            Kind::Instant => either("timestamptz", "timestamp(6)"),
            Kind::Binary => either("bytea", "longblob"),
            Kind::Bits(count) => format!("bit({count})"),
            // Longer ones would count against MySQL's limit on a row.
            Kind::Text(Some(length @ ..=255)) => format!("varchar({length})"),
            Kind::Json => "json".into(),
            Kind::Text(_) | Kind::Other => either("text", "longtext"),
        }
    }
}

/// A column of a table or a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// Its type as its own server spells it, if that is known.
    pub native: Option<String>,
    /// Whether the server computes it, so that it takes no values.
    #[serde(skip)]
    pub is_generated: bool,
}

impl Column {
    /// A column of no particular server.
    pub fn new(name: impl Into<String>, kind: Kind) -> Column {
        Column { name: name.into(), kind, native: None, is_generated: false }
    }

    /// Its native type, if that is nothing but a type. It may come from a file, and goes into a statement.
    pub(super) fn safe_native(&self, engine: Engine) -> Option<&str> {
        let (native, mut depth, mut quote) = (self.native.as_deref()?, 0u32, None);
        let mut letters = native.chars();
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (Some(_), '\\') if engine != Engine::Postgres => drop(letters.next()),
                (Some(open), _) => quote = quote.filter(|_| letter != open),
                (None, _) if letter == if engine == Engine::Postgres { '"' } else { '\'' } => quote = Some(letter),
                (None, '(') => depth += 1,
                (None, ')') => depth = depth.checked_sub(1)?,
                (None, ',') if depth > 0 => {}
                (None, _) if letter.is_alphanumeric() || " _.[]".contains(letter) => {}
                _ => return None,
            }
        }
        (depth == 0 && quote.is_none()).then_some(native)
    }
}

/// The columns of some rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The kind of server that they come from, if any.
    pub engine: Option<Engine>,
    /// In the order of the fields.
    pub columns: Vec<Column>,
}

impl Schema {
    /// Columns of no particular server.
    pub fn new<N: Into<String>>(columns: impl IntoIterator<Item = (N, Kind)>) -> Schema {
        Schema { engine: None, columns: columns.into_iter().map(|(name, kind)| Column::new(name, kind)).collect() }
    }

    /// Where the column `name` is: as it is spelt or, if only one is like it, apart from case and punctuation.
    pub fn position(&self, name: &str) -> Result<usize> {
        let find = |same: fn(&str, &str) -> bool| {
            Vec::from_iter((0..self.columns.len()).filter(|&at| same(&self.columns[at].name, name)))
        };
        match (&find(|a, b| a == b)[..], &find(str::eq_ignore_ascii_case)[..], &find(same_name)[..]) {
            ([at], ..) | (_, [at], _) | (.., [at]) => Ok(*at),
            (.., []) => bail!("there is no column `{name}` among {}", self.names().join(", ")),
            _ => bail!("more than one column could be `{name}`"),
        }
    }

    /// Only the columns that take values: the server computes the generated ones.
    pub fn writable(&self) -> Schema {
        let columns = self.columns.iter().filter(|column| !column.is_generated).cloned().collect();
        Schema { engine: self.engine, columns }
    }

    /// The name of each column.
    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| &*column.name).collect()
    }

    /// The columns with these names, in this order.
    pub fn pick(&self, names: &[impl AsRef<str>]) -> Result<Schema> {
        let column = |name: &_| Ok(self.columns[self.position(AsRef::as_ref(name))?].clone());
        Ok(Schema { engine: self.engine, columns: names.iter().map(column).collect::<Result<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_native_type_cannot_reach_out_of_its_place() {
        let is_safe = |native: &str, engine| {
            Column { native: Some(native.into()), ..Column::new("a", Kind::Other) }.safe_native(engine).is_some()
        };
        assert!(is_safe(r"enum('a;b','it''s)','c\\') COLLATE utf8mb4_bin", Engine::Mysql));
        assert!(is_safe(r#""my; type"[]"#, Engine::Postgres) && is_safe("numeric(9,2)", Engine::Postgres));
        for native in ["int); DROP TABLE t; --", "int, b int", "int -- ", "int /*", r"enum('a\')", "int("] {
            assert!(!is_safe(native, Engine::Mysql) && !is_safe(native, Engine::Postgres), "{native}");
        }
    }
}
