//! PostgreSQL. Rows move by `COPY`, in the very text that the rest of the connector uses.

mod tls;

use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use mr_api::{Context, Error, Result, anyhow, bail};
use tokio::runtime::Runtime;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::error::Severity;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage};

use super::address::Tls;
use super::connection::{Connection, Name, Refused, Table};
use super::{Column, Database, Engine, Kind, Schema};

const SQL: Engine = Engine::Postgres;
const BATCH_BYTES: usize = 256 << 10;
/// Spellings that read back exactly, scans in a fixed order, and a quick end to the session of a client that died.
const SETTINGS: &str = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;
    SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; SET idle_in_transaction_session_timeout = 0;
    SET client_min_messages = warning; SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10";

pub(super) struct Postgres {
    client: Client,
    /// It runs only while the task waits for it, on the task's own thread.
    runtime: Runtime,
    timeout: Duration,
    warnings: Receiver<String>,
}

/// A server's error in its own words, with the row of a `COPY` that it is about.
fn explain(error: tokio_postgres::Error) -> Error {
    let Some(told) = error.as_db_error() else { return error.into() };
    let message = [Some(told.message()), told.detail()].into_iter().flatten().collect::<Vec<_>>().join(": ");
    let place = told.where_().and_then(|place| place.split_once(", line ")).map(|(_, rest)| rest);
    let (line, rest) = place.map_or(("", ""), |place| place.split_at(place.find([',', ':']).unwrap_or(place.len())));
    match (line.parse::<usize>(), rest.strip_prefix(", ").and_then(|column| column.split(": \"").next())) {
        (Ok(line @ 1..), Some(column)) => Refused(line - 1, format!("{column}: {message}")).into(),
        (Ok(line @ 1..), None) => Refused(line - 1, message).into(),
        _ => anyhow!(message),
    }
}

fn kind_of(column: &tokio_postgres::Column) -> Kind {
    let modifier = u32::try_from(column.type_modifier()).ok();
    let size = modifier.and_then(|modifier| modifier.checked_sub(4));
    match *column.type_() {
        Type::BOOL => Kind::Boolean,
        Type::INT2 => Kind::Integer(16),
        Type::INT4 => Kind::Integer(32),
        Type::INT8 => Kind::Integer(64),
        Type::NUMERIC => Kind::Decimal(
            size.map(|size| ((size >> 16) as u16, size as u16)).filter(|(precision, scale)| scale <= precision),
        ),
        Type::FLOAT4 => Kind::Float,
        Type::FLOAT8 => Kind::Double,
        Type::DATE => Kind::Date,
        Type::TIME => Kind::Time,
        Type::TIMESTAMP => Kind::Timestamp,
        Type::TIMESTAMPTZ => Kind::Instant,
        Type::BYTEA => Kind::Binary,
        Type::BIT => modifier.map_or(Kind::Other, Kind::Bits),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Kind::Text(size),
        Type::JSON | Type::JSONB => Kind::Json,
        _ if column.type_().name() == "citext" => Kind::Text(None),
        _ => Kind::Other,
    }
}

impl Postgres {
    pub fn connect(database: &Database) -> Result<Postgres> {
        let mut config = tokio_postgres::Config::new();
        database.hosts.iter().for_each(|(host, port)| _ = config.host(host).port(*port));
        database.user.iter().for_each(|user| _ = config.user(user));
        database.name.iter().for_each(|name| _ = config.dbname(name));
        if let Some(password) = database.password {
            config.password(password.reveal()?);
        }
        if !database.settings.is_empty() {
            config.options(database.settings.join(" "));
        }
        config.application_name("mr").connect_timeout(database.connect_timeout);
        config.keepalives_idle(Duration::from_secs(60)).keepalives_interval(Duration::from_secs(10));
        config.ssl_mode(match database.tls {
            Tls::Disabled => SslMode::Disable,
            Tls::Preferred => SslMode::Prefer,
            _ => SslMode::Require,
        });
        config.channel_binding(if database.binds_channel { ChannelBinding::Require } else { ChannelBinding::Prefer });
        let tls = tokio_postgres_rustls::MakeRustlsConnect::new(tls::config(database)?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, mut link) =
            within(&runtime, database.connect_timeout * database.hosts.len() as u32, config.connect(tls))?;
        let (warn, warnings) = channel();
        runtime.spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| link.poll_message(context)).await {
                if let AsyncMessage::Notice(notice) = message
                    && notice.parsed_severity() == Some(Severity::Warning)
                {
                    let _ = warn.send(notice.message().to_owned());
                }
            }
        });
        let mut postgres = Postgres { client, runtime, timeout: database.timeout, warnings };
        postgres.query(SETTINGS).map(|_| postgres)
    }

    fn wait<T>(&self, call: impl Future<Output = anyhow::Result<T, tokio_postgres::Error>>) -> Result<T> {
        within(&self.runtime, self.timeout, call)
    }

    fn wait_strictly(&self, call: impl Future<Output = anyhow::Result<u64, tokio_postgres::Error>>) -> Result<u64> {
        self.warnings.try_iter().for_each(drop);
        let rows = self.wait(call)?;
        self.warnings.try_recv().map_or(Ok(rows), |warning| bail!("the server warns: {warning}"))
    }
}

fn within<T>(
    runtime: &Runtime,
    limit: Duration,
    call: impl Future<Output = anyhow::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let answer = runtime.block_on(async { tokio::time::timeout(limit, call).await });
    answer.ok().with_context(|| format!("the server did not answer in {} s", limit.as_secs()))?.map_err(explain)
}

impl Connection for Postgres {
    fn engine(&self) -> Engine {
        SQL
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().into()).collect())
            }
            _ => None,
        };
        Ok(self.wait(self.client.simple_query(sql))?.into_iter().filter_map(row).collect())
    }

    fn change(&mut self, sql: &str) -> Result<u64> {
        self.wait_strictly(self.client.execute(sql, &[]))
    }

    fn resolve(&mut self, schema: Option<&str>, table: &str) -> Result<Name> {
        let found = format!(
            "SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass({})), current_schema())",
            SQL.literal(&SQL.quote(table))
        );
        let schema = match schema {
            Some(given) => given.into(),
            None => self.value(&found)?.context("no schema in the search path exists")?,
        };
        // The server would cut it short, and so mean another table.
        mr_api::ensure!(table.len() < 64, "the name of a table has at most 63 bytes");
        Ok(Name { schema, table: table.into() })
    }

    fn table(&mut self, name: &Name) -> Result<Option<Table>> {
        let id = format!("to_regclass({})", SQL.literal(&name.sql(SQL)));
        let Some(form) = self.value(&format!("SELECT relkind FROM pg_class WHERE oid = {id}"))? else {
            return Ok(None);
        };
        let mut schema = self.describe(&format!("SELECT * FROM {}", name.sql(SQL)))?;
        // Before version 12 there is no such column.
        let generated = self
            .query(&format!(
                "SELECT attname FROM pg_attribute a WHERE attrelid = {id} AND to_json(a) ->> 'attgenerated' <> ''"
            ))?
            .concat();
        schema.columns.iter_mut().for_each(|column| column.is_generated = generated.contains(&column.name));
        let referrer = self.value(&format!("SELECT conrelid::regclass FROM pg_constraint WHERE confrelid = {id}"))?;
        Ok(Some(Table { schema, has_transactions: matches!(&*form, "r" | "p"), referrer }))
    }

    fn describe(&mut self, select: &str) -> Result<Schema> {
        let statement = self.wait(self.client.prepare(select))?;
        let native = |column: &tokio_postgres::Column| {
            format!("format_type({}, {})", column.type_().oid(), column.type_modifier())
        };
        let natives =
            self.query(&format!("SELECT {}", statement.columns().iter().map(native).collect::<Vec<_>>().join(", ")))?;
        let column = |(column, native): (&tokio_postgres::Column, String)| Column {
            native: Some(native),
            ..Column::new(column.name(), kind_of(column))
        };
        Ok(Schema {
            engine: Some(SQL),
            columns: statement.columns().iter().zip(natives.concat()).map(column).collect(),
        })
    }

    fn read(&mut self, select: &str, _: &[Column], each: &mut dyn FnMut(&[u8]) -> Result<bool>) -> Result {
        let (mut rows, mut batch) =
            (pin!(self.wait(self.client.copy_out(&format!("COPY ({select}\n) TO STDOUT")))?), Vec::new());
        loop {
            // User code may wait for HDFS, which it cannot do within a runtime.
            let has_more = self.wait(async {
                while batch.len() < BATCH_BYTES {
                    let Some(row) = rows.next().await else { return Ok(false) };
                    batch.extend_from_slice(&row?);
                }
                Ok(true)
            })?;
            if !each(&batch)? || !has_more {
                return Ok(());
            }
            batch.clear();
        }
    }

    fn prepare_to_load(&mut self) -> Result {
        self.query("SET lock_timeout = '1h'; SET default_transaction_isolation = 'read committed'").map(drop)
    }

    fn load(&mut self, table: &Name, columns: &[Column], batch: &[u8]) -> Result<u64> {
        self.wait_strictly(async {
            let mut sink = pin!(
                self.client.copy_in(&format!("COPY {} ({}) FROM STDIN", table.sql(SQL), SQL.list(columns))).await?
            );
            for piece in batch.chunks(64 << 10) {
                sink.feed(bytes::Bytes::copy_from_slice(piece)).await?;
            }
            sink.finish().await
        })
    }

    fn try_lock(&mut self, lock: u64) -> Result<bool> {
        Ok(self.value(&format!("SELECT pg_try_advisory_lock({})", lock >> 1))?.as_deref() == Some("t"))
    }

    fn unlock(&mut self, lock: u64) -> Result {
        self.query(&format!("SELECT pg_advisory_unlock({})", lock >> 1)).map(drop)
    }
}
