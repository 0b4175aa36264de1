//! db-export: a map from files to a staging table.

use mr_api::input::csv_fields;
use mr_api::prelude::*;
use mr_api::types::{Lend, Ref};
use mr_api::{Context, ensure};
use mr_connectors::db::{self, Kind, Load, Mode, Row, RowBuffer, Schema, Staging};
use mr_connectors::parquet::{Named, ParquetFiles};

use super::format::{Format, Manifest};
use super::{Loading, plain};

/// Loads files into a table: once, or not at all
///
/// The input is a folder from db-import, Parquet files, or text with separated fields.
#[derive(Args)]
pub struct DbExport {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The table's columns to fill: each from the input's column of that name, or else from its fields in order
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    format: RowFormat,
    #[command(flatten)]
    loading: Loading,
}

#[derive(Serialize, Deserialize)]
enum Input {
    Exact(Format, Schema),
    /// With what is known of the table, and the number of fields.
    Plain(RowFormat, Vec<Column>, usize),
}

impl Driver for DbExport {
    const NAME: &str = "db-export";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Export>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (database, table) = self.loading.read(run)?;
        let mut load = Load::new(&database)?;
        let existing = load.columns_of(&table)?;
        if let (Some(schema), Mode::Error | Mode::Ignore) = (&existing, self.loading.mode) {
            // It refuses the table or leaves it alone, whatever the input is.
            return load.stage(self.loading.target(&table, schema.clone()), run).map(drop);
        }
        let (input, fields, is_named) = match self.manifest(run)? {
            Some(Manifest { format, schema, .. }) => (Input::Exact(format, schema.clone()), schema, true),
            None => {
                let known = plain::hints(existing.as_ref().map(Schema::writable).as_ref(), &self.columns)
                    .with_context(|| format!("in the table {table}"))?;
                let (fields, is_named) = plain::survey(&self.input, &known, &self.format, run)?;
                (Input::Plain(self.format.clone(), known, fields.columns.len()), fields, is_named)
            }
        };
        let (picks, schema) = self.assign(fields, is_named, existing.as_ref())?;
        if let Some(staging) = load.stage(self.loading.target(&table, schema), run)? {
            run.job(Export { paths: self.input, input, picks, staging: staging.date_format(self.format.date_format) })?;
        }
        load.publish(run)
    }
}

impl DbExport {
    /// The format and columns of an input that states them.
    fn manifest(&self, run: &Run<'_>) -> Result<Option<Manifest>> {
        let storage = run.storage();
        let files = storage.files(&self.input)?;
        let own = Manifest::of(&files, storage)?;
        let mut magic = Vec::new();
        if let (None, Some((file, _))) = (&own, files.first()) {
            storage.read(file, 0..4)?.read_to_end(&mut magic)?;
        }
        if magic != b"PAR1" {
            return Ok(own);
        }
        let (mut stored, added) = ParquetFiles::new(&self.input).schema(storage)?;
        let is_wanted = |name: &str| self.columns.iter().any(|wanted| wanted.eq_ignore_ascii_case(name));
        stored.retain(|column| column.is_primitive() || self.columns.is_empty() || is_wanted(column.name()));
        let added = added
            .into_iter()
            .filter(|name| stored.iter().all(|column| column.name() != name))
            .map(|name| Ok(db::Column::new(name, Kind::Text(None))));
        let columns = stored.iter().map(|column| db::parquet::column_of(column)).chain(added).collect::<Result<_>>()?;
        Ok(Some(Manifest::new(Format::Parquet, Schema { engine: None, columns })))
    }

    /// Which of the input's `fields` to load, unless it is all of them in order, and the columns that they fill.
    fn assign(&self, fields: Schema, is_named: bool, table: Option<&Schema>) -> Result<(Option<Vec<usize>>, Schema)> {
        let rename = |mut schema: Schema, names: Vec<&str>| {
            schema.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.into());
            schema
        };
        let (width, asked) = (fields.columns.len(), Vec::from_iter(self.columns.iter().map(String::as_str)));
        let by_name: Result<Vec<usize>> = asked.iter().map(|name| fields.position(name)).collect();
        match (by_name, table) {
            (Ok(picks), _) if is_named && !picks.is_empty() => Ok((Some(picks), rename(fields.pick(&asked)?, asked))),
            (Err(error), _) if is_named && asked.len() != width => Err(error.context("in the input")),
            _ if !asked.is_empty() => {
                ensure!(
                    asked.len() == width,
                    "--columns names {} columns, and the input's rows have {width} fields",
                    asked.len()
                );
                // Some names match, so the others are more likely mistyped than meant by position.
                let moved = |(at, name): &(usize, &&str)| is_named && fields.position(name).is_ok_and(|own| own != *at);
                if let Some((_, name)) = asked.iter().enumerate().find(moved) {
                    mr_api::bail!(
                        "--columns has `{name}` in another place than the input does, and names that the input lacks"
                    );
                }
                Ok((None, rename(fields, asked)))
            }
            (_, Some(table)) if !is_named || fields.names().iter().all(|name| table.position(name).is_err()) => {
                let table = table.writable();
                ensure!(
                    table.columns.len() == width,
                    "the table has {} columns, and the input's rows have {width} fields; name theirs with --columns",
                    table.columns.len()
                );
                Ok((None, rename(fields, table.names())))
            }
            (_, Some(table)) => table
                .pick(&fields.names())
                .context("the input has a column that the table lacks; leave it out with --columns")
                .map(|_| (None, fields)),
            _ => Ok((None, fields)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Export {
    paths: String,
    input: Input,
    picks: Option<Vec<usize>>,
    staging: Staging,
}

impl Job for Export {
    const NAME: &str = DbExport::NAME;

    fn plan(&self, plan: &mut Plan) {
        let (paths, staging) = (&self.paths, &self.staging);
        match &self.input {
            Input::Exact(Format::Tsv, _) => plan.map(Lines::exact(paths), self.mapper(Tsv), staging),
            Input::Exact(Format::Csv, _) => plan.map(Lines::csv(paths), self.mapper(Csv), staging),
            Input::Exact(Format::Sequencefile, _) => {
                plan.map(SequenceFiles::new(paths), self.mapper(Sequence), staging)
            }
            Input::Exact(Format::Parquet, schema) => plan.map(
                ParquetFiles::new(paths).columns(schema.names()),
                self.mapper(Parquet(schema.clone(), Vec::new())),
                staging,
            ),
            Input::Plain(format, known, width) => {
                plan.map(Rows::new(paths, known.clone(), format).whole(), self.mapper(plain::Plain(*width)), staging)
            }
        };
    }
}

impl Export {
    fn mapper<D: Decoder>(&self, decoder: D) -> ToRows<D> {
        ToRows { decoder, picks: self.picks.clone(), buffers: Default::default() }
    }
}

/// Turns what a source yields into a row.
pub trait Decoder: 'static {
    type In: Lend;

    /// Fills `buffer`, unless the input holds the row as it is.
    fn decode<'r>(&mut self, input: Ref<'r, Self::In>, buffer: &mut RowBuffer) -> Result<Option<Row<'r>>>;
}

struct ToRows<D> {
    decoder: D,
    picks: Option<Vec<usize>>,
    buffers: [RowBuffer; 2],
}

impl<D: Decoder> Mapper for ToRows<D> {
    type In = D::In;
    type Key = ();
    type Value = Row<'static>;

    #[inline]
    fn map(&mut self, input: Ref<'_, D::In>, out: &mut impl Emit<(), Row<'static>>) -> Result {
        let [decoded, picked] = &mut self.buffers;
        let row = self.decoder.decode(input, decoded.clear())?.unwrap_or(decoded.row());
        let Some(picks) = &self.picks else { return out.emit((), row) };
        let fields: Vec<_> = row.fields().collect();
        picked.clear();
        for &at in picks {
            picked.push(
                fields.get(at).ok_or_else(|| BadRow::new(format!("the row has no field {}", at + 1)))?.as_deref(),
            );
        }
        out.emit((), picked.row())
    }
}

struct Tsv;

impl Decoder for Tsv {
    type In = Vec<u8>;

    #[inline]
    fn decode<'r>(&mut self, line: Ref<'r, Self::In>, _: &mut RowBuffer) -> Result<Option<Row<'r>>> {
        Ok(Some(Row(line)))
    }
}

struct Csv;

impl Decoder for Csv {
    type In = Vec<u8>;

    fn decode<'r>(&mut self, line: Ref<'r, Self::In>, buffer: &mut RowBuffer) -> Result<Option<Row<'r>>> {
        csv_fields(line, |field| _ = buffer.push((field.is_quoted || !field.text.is_empty()).then_some(&field.text)));
        Ok(None)
    }
}

struct Sequence;

impl Decoder for Sequence {
    type In = Record<'static>;

    fn decode<'r>(&mut self, record: Ref<'r, Self::In>, _: &mut RowBuffer) -> Result<Option<Row<'r>>> {
        Ok(Some(Row(record.value::<String>()?.as_bytes())))
    }
}

struct Parquet(Schema, Vec<u8>);

impl Decoder for Parquet {
    type In = Named;

    fn decode<'r>(&mut self, fields: Ref<'r, Self::In>, buffer: &mut RowBuffer) -> Result<Option<Row<'r>>> {
        db::parquet::from_fields(fields, &self.0, buffer, &mut self.1).map(|()| None)
    }
}
