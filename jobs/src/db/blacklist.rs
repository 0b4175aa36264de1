//! blacklist-sync: the users that HBase first saw on one day, added to a table that lacks them.

use mr_api::Context;
use mr_api::input::Time;
use mr_api::prelude::*;
use mr_connectors::db::{DatabaseOptions, Kind, Load, Mode, Row, RowBuffer, Schema, Staging, Target};
use mr_connectors::hbase::{self, Cluster, Scan};

const PREFIX: &str = "anticheat.blacklist.";
const NEW: Counter = Counter::new("Users", "new on the day");

/// Adds the users that are new in HBase on a day to a blacklist table, each once
#[derive(Args)]
#[command(mut_arg("config", |config| config.required(true).help("A Java properties file with the anticheat.blacklist.* keys")))]
pub struct BlacklistSync {
    /// As 20180120 or 2018-01-20
    #[arg(value_parser = parse_day)]
    day: String,
    #[command(flatten)]
    database: DatabaseOptions,
}

fn parse_day(text: &str) -> Result<String> {
    let (year, month, day) = Time::parse(text.as_bytes()).map_err(|fault| mr_api::anyhow!("it {fault}"))?.date();
    Ok(format!("{year:04}{month:02}{day:02}"))
}

impl Driver for BlacklistSync {
    const NAME: &str = "blacklist-sync";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Sync>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (database, properties) = self.database.read_under(&format!("{PREFIX}mysql."))?;
        let get = |name: &str| {
            properties
                .get(&format!("{PREFIX}{name}"))
                .with_context(|| format!("the --config file has no {PREFIX}{name}"))
        };
        let port =
            get("zookeeper.port").map_or(Ok(2181), |port| port.parse()).context("zookeeper.port is not a port")?;
        let cluster = Cluster {
            quorum: get("zookeeper.quorum")?,
            port,
            znode: get("zookeeper.znode").unwrap_or("/hbase".into()),
        };
        let users = Scan::new(
            cluster,
            &get("hbase.table").or_else(|missing| get("hbase.tbale").or(Err(missing)))?,
            [("user", "dt"), ("user", "did_dt")],
        );

        let (name, number) = (Kind::Text(Some(255)), Kind::Integer(32));
        let schema = Schema::new([
            ("userid", name),
            ("dt", number),
            ("update_time", Kind::Timestamp),
            ("delete_flag", number),
            ("operator", name),
        ]);
        let mut load = Load::new(&database)?;
        if let Some(staging) = load.stage(Target::new(get("mysql.dbtable")?, schema, Mode::AddMissing), run)? {
            run.job(Sync { users, day: self.day, staging })?;
        }
        load.publish(run)
    }
}

#[derive(Serialize, Deserialize)]
struct Sync {
    users: Scan,
    day: String,
    staging: Staging,
}

impl Job for Sync {
    const NAME: &str = BlacklistSync::NAME;

    fn plan(&self, plan: &mut Plan) {
        plan.map(self.users.clone(), NewOn(self.day.clone(), RowBuffer::default()), &self.staging);
    }
}

struct NewOn(String, RowBuffer);

impl Mapper for NewOn {
    type In = hbase::Row;
    type Key = ();
    type Value = Row<'static>;

    fn map(&mut self, user: &hbase::Row, out: &mut impl Emit<(), Row<'static>>) -> Result {
        let day = Some(self.0.as_bytes());
        if user.value(0).or(user.value(1)) != day {
            return Ok(());
        }
        out.task().count(NEW, 1);
        out.emit(
            (),
            self.1.clear().push(Some(user.key())).push(day).push(None).push(Some(b"0")).push(Some(b"system")).row(),
        )
    }
}
