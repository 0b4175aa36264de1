//! MySQL and MariaDB. Rows come in the binary protocol, since the text one rounds a `FLOAT`, and go by `LOAD DATA`
//! where the server allows it.

mod read;
mod write;

use std::sync::{Arc, Mutex};

use mr_api::{Context, Error, Result, anyhow};
use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Conn, DriverError, LocalInfileHandler, OptsBuilder, SslOpts};

pub(super) use self::read::instant;
use super::address::Tls;
use super::connection::{Connection, Name, Refused, Table};
use super::{Column, Database, Engine, Schema};

/// The note that a statement is unsafe for replication by statements. It says nothing of the rows.
const UNSAFE_FOR_BINLOG: &str = "1592";

pub(super) struct Mysql {
    link: Conn,
    engine: Engine,
    /// What the server gets, whichever file it asks for. There is none if it forbids `LOAD DATA LOCAL`.
    infile: Option<Arc<Mutex<Vec<u8>>>>,
}

/// A server's complaint, with the row of a statement that it is about.
fn complaint(message: String) -> Error {
    match message.rsplit_once(" at row ").and_then(|(cause, row)| Some((cause, row.parse::<usize>().ok()?))) {
        Some((cause, row @ 1..)) => Refused(row - 1, cause.into()).into(),
        _ => anyhow!(message),
    }
}

fn explain(error: mysql::Error) -> Error {
    match error {
        mysql::Error::MySqlError(told) => complaint(told.message),
        mysql::Error::DriverError(DriverError::TlsNotSupported) => {
            anyhow!("the URL asks for TLS, and the server has none")
        }
        mysql::Error::DriverError(cause) => anyhow!("{cause}"),
        mysql::Error::IoError(cause) => cause.into(),
        mysql::Error::CodecError(cause) => anyhow!("the connection failed: {cause}"),
        other => anyhow!("{other}"),
    }
}

fn open(database: &Database, (host, port): &(String, u16)) -> Result<Conn> {
    let options = OptsBuilder::new()
        .user(database.user.as_ref())
        .pass(database.password.map(|password| password.reveal()).transpose()?)
        .db_name(database.name.as_ref())
        .prefer_socket(false)
        .tcp_connect_timeout(Some(database.connect_timeout))
        .read_timeout(Some(database.timeout))
        .write_timeout(Some(database.timeout))
        .tcp_keepalive_time_ms(Some(60_000))
        .tcp_keepalive_probe_interval_secs(Some(10));
    if host.starts_with('/') {
        return Conn::new(options.socket(Some(host))).map_err(explain);
    }
    let [certificate, key] = database.identity.clone();
    let tls = SslOpts::default()
        .with_root_cert_path(database.authority.clone())
        .with_client_identity(certificate.zip(key).map(|(certificate, key)| ClientIdentity::new(certificate, key)))
        .with_danger_accept_invalid_certs(database.tls < Tls::VerifyAuthority)
        .with_danger_skip_domain_validation(database.tls < Tls::VerifyHost);
    let options = options.ip_or_hostname(Some(host)).tcp_port(*port);
    match Conn::new(options.clone().ssl_opts((database.tls > Tls::Disabled).then_some(tls))) {
        Err(
            mysql::Error::DriverError(DriverError::TlsNotSupported)
            | mysql::Error::TlsError(_)
            | mysql::Error::CodecError(_),
        ) if database.tls == Tls::Preferred => Conn::new(options),
        connected => connected,
    }
    .map_err(explain)
}

/// The library's timeout for connecting leaves out the greeting, which another kind of server never sends.
fn open_in_time(database: &Database, host: &(String, u16)) -> Result<Conn> {
    let ((opened, outcome), limit, database, host) =
        (std::sync::mpsc::channel(), database.connect_timeout, database.clone(), host.clone());
    std::thread::spawn(move || drop(opened.send(open(&database, &host))));
    outcome.recv_timeout(2 * limit).ok().context("the server did not answer; is that MySQL's port?")?
}

impl Mysql {
    pub fn connect(database: &Database) -> Result<Mysql> {
        let mut tries = database.hosts.iter().map(|host| open_in_time(database, host));
        let link = tries
            .next()
            .context("the URL has no host")?
            .or_else(|first| tries.find_map(|next| next.ok()).ok_or(first))?;
        let mut mysql = Mysql { link, engine: Engine::Mysql, infile: None };
        // A task may be slow to take its rows, and the driver is idle while tasks work.
        let own = "SET NAMES utf8mb4, autocommit = 1, net_write_timeout = 3600, wait_timeout = 86400";
        mysql.query(
            &[own].into_iter().chain(database.settings.iter().map(String::as_str)).collect::<Vec<_>>().join(", "),
        )?;
        if mysql.value("SELECT version()")?.is_some_and(|version| version.contains("MariaDB")) {
            mysql.engine = Engine::Mariadb;
        }
        Ok(mysql)
    }
}

impl Connection for Mysql {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let text = |value| {
            mysql::from_value::<Option<Vec<u8>>>(value)
                .map_or(String::new(), |bytes| String::from_utf8_lossy(&bytes).into())
        };
        let rows: Vec<mysql::Row> = self.link.query(sql).map_err(explain)?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    fn change(&mut self, sql: &str) -> Result<u64> {
        self.query(sql)?;
        let rows = self.link.affected_rows();
        let warnings = if self.link.warnings() > 0 { self.query("SHOW WARNINGS")? } else { Vec::new() };
        warnings
            .into_iter()
            .find(|warning| warning[1] != UNSAFE_FOR_BINLOG)
            .map_or(Ok(rows), |warning| Err(complaint(warning[2].clone())))
    }

    fn resolve(&mut self, schema: Option<&str>, table: &str) -> Result<Name> {
        let settings = self.query("SELECT database(), @@lower_case_table_names")?.concat();
        let schema = schema
            .or(Some(&*settings[0]).filter(|name| !name.is_empty()))
            .context("neither the URL nor the table names a database")?;
        let [schema, table] =
            [schema, table].map(|name| if settings[1] == "0" { name.into() } else { name.to_lowercase() });
        Ok(Name { schema, table })
    }

    fn table(&mut self, name: &Name) -> Result<Option<Table>> {
        let [schema, table] = [&name.schema, &name.table].map(|name| self.engine.literal(name));
        let found = format!(
            "SELECT coalesce(transactions, 'NO') FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
             WHERE table_schema = {schema} AND table_name = {table}"
        );
        let Some(has_transactions) = self.value(&found)?.map(|answer| answer == "YES") else { return Ok(None) };
        let referrer = self.value(&format!(
            "SELECT table_name FROM information_schema.referential_constraints WHERE unique_constraint_schema = {schema} AND referenced_table_name = {table}"
        ))?;
        let mut schema = self.describe(&format!("SELECT * FROM {}", name.sql(self.engine)))?;
        for about in self.query(&format!("SHOW FULL COLUMNS FROM {}", name.sql(self.engine)))? {
            if let ([name, native, collation, _, _, _, extra, ..], columns) = (&about[..], &mut schema.columns)
                && let Some(column) = columns.iter_mut().find(|column| column.name == *name)
            {
                column.native =
                    Some(if collation.is_empty() { native.clone() } else { format!("{native} COLLATE {collation}") });
                column.is_generated = extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
            }
        }
        Ok(Some(Table { schema, has_transactions, referrer }))
    }

    fn describe(&mut self, select: &str) -> Result<Schema> {
        let statement = self.link.prep(select).map_err(explain)?;
        let column = |column: &mysql::Column| Column {
            native: (column.column_type() == ColumnType::MYSQL_TYPE_YEAR).then(|| "year".into()),
            ..Column::new(column.name_str(), read::kind_of(column))
        };
        Ok(Schema { engine: Some(self.engine), columns: statement.columns().iter().map(column).collect() })
    }

    fn read(&mut self, select: &str, columns: &[Column], each: &mut dyn FnMut(&[u8]) -> Result<bool>) -> Result {
        let mut rows = self.link.exec_iter(select, ()).map_err(explain)?;
        let outcome = read::in_batches(rows.by_ref().map(|row| row.map_err(explain)), columns, each);
        if !matches!(outcome, Ok(true)) {
            // Dropping them would read the rest.
            std::mem::forget(rows);
        }
        outcome.map(drop)
    }

    fn prepare_to_load(&mut self) -> Result {
        self.query("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_notes = 1, sql_safe_updates = 0, lock_wait_timeout = 3600")?;
        // MySQL copies a TIMESTAMP through the session's zone, whose clocks may repeat an hour. A fixed offset has none
        // such, and keeps `NOW()` in defaults and triggers as it was.
        let minutes: i32 =
            self.value("SELECT timestampdiff(MINUTE, utc_timestamp(), now())")?.unwrap_or_default().parse()?;
        self.query(&format!(
            "SET time_zone = '{}{}:{:02}'",
            if minutes < 0 { '-' } else { '+' },
            minutes.abs() / 60,
            minutes.abs() % 60
        ))?;
        // It takes no locks on gaps, or on the rows of stray attempts. A log of statements does not allow it.
        if self.value("SELECT @@log_bin AND @@binlog_format = 'STATEMENT'")?.as_deref() == Some("0") {
            self.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        }
        if self.value("SELECT @@local_infile")?.as_deref() == Some("1") {
            let infile = self.infile.insert(Arc::default()).clone();
            let send = move |_: &[u8], to: &mut mysql::LocalInfile<'_>| {
                std::io::Write::write_all(to, &infile.lock().expect("no panic under a lock"))
            };
            self.link.set_local_infile_handler(Some(LocalInfileHandler::new(send)));
        }
        Ok(())
    }

    fn load(&mut self, table: &Name, columns: &[Column], batch: &[u8]) -> Result<u64> {
        // A frozen task must not hold its locks for a day.
        self.query("SET time_zone = '+00:00', wait_timeout = 900")?;
        let statement = match &self.infile {
            Some(infile) => {
                write::load_data(table, columns, batch, &mut infile.lock().expect("no panic under a lock"))?
            }
            None => write::insert(table, columns, batch)?,
        };
        self.change(&statement)
    }

    fn try_lock(&mut self, lock: u64) -> Result<bool> {
        Ok(self.value(&format!("SELECT GET_LOCK('mr {lock}', 0)"))?.as_deref() == Some("1"))
    }

    fn unlock(&mut self, lock: u64) -> Result {
        self.query(&format!("DO RELEASE_LOCK('mr {lock}')")).map(drop)
    }
}
