//! Totals each customer's orders: `cargo run --release --example join CUSTOMERS ORDERS OUTPUT`.
//!
//! Both inputs go to one dataset. Its key puts a customer's own row before the orders, so nothing has to be buffered.
use mr_api::prelude::*;

const ORPHANS: Counter = Counter::new("Join", "orders without a customer");

/// Joins orders to customers, and writes `name<TAB>orders<TAB>cents`
#[derive(Args, Serialize, Deserialize)]
struct Join {
    /// Rows of `id, name`
    customers: String,
    /// Rows of `customer, cents`
    orders: String,
    /// The folder to create
    output: String,
}

impl Job for Join {
    const NAME: &str = "join";

    fn plan(&self, plan: &mut Plan) {
        let customers = [Column::new("id", 0, Kind::Integer), Column::new("name", 1, Kind::Text)];
        let orders = [Column::new("customer", 0, Kind::Integer), Column::new("cents", 1, Kind::Integer)];
        let (format, facts) = (RowFormat::default(), plan.dataset(Ranges));
        plan.map(Rows::new(&self.customers, customers, &format), Customers, &facts);
        plan.map(Rows::new(&self.orders, orders, &format), Orders, &facts);
        plan.reduce(&facts, Totals, &Text::new(&self.output));
    }
}

/// The customer, and whether the fact is an order.
type Key = (i64, bool);

/// Any serde type can be a value.
#[derive(Serialize, Deserialize)]
enum Fact {
    Name(String),
    Cents(i64),
}

struct Customers;

impl Mapper for Customers {
    type In = Row<'static>;
    type Key = Key;
    type Value = Serde<Fact>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<Key, Serde<Fact>>) -> Result {
        out.emit((row.integer(0)?, false), Fact::Name(String::from_utf8_lossy(row.text(1)).into()))
    }
}

struct Orders;

impl Mapper for Orders {
    type In = Row<'static>;
    type Key = Key;
    type Value = Serde<Fact>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<Key, Serde<Fact>>) -> Result {
        out.emit((row.integer(0)?, true), Fact::Cents(row.integer(1)?))
    }
}

struct Totals;

impl Reducer for Totals {
    type Key = Key;
    type Group = i64;
    type Value = Serde<Fact>;
    type OutKey = String;
    type OutValue = (u64, i64);

    fn reduce(
        &mut self,
        customer: i64,
        facts: &mut impl Values<Key, Serde<Fact>>,
        out: &mut impl Emit<String, (u64, i64)>,
    ) -> Result {
        let (mut name, mut orders, mut total) = (None, 0, 0);
        while let Some(fact) = facts.next()? {
            match fact {
                Fact::Name(known) => name = Some(known),
                Fact::Cents(cents) if name.is_some() => (orders, total) = (orders + 1, total + cents),
                Fact::Cents(cents) => {
                    out.task().count(ORPHANS, 1);
                    out.task().side("_orphans")?.write([format!("{customer}\t{cents}\n").as_bytes()])?;
                }
            }
        }
        name.map_or(Ok(()), |name| out.emit(&name, (orders, total)))
    }
}

fn main() -> std::process::ExitCode {
    mr_api::main::<Join>()
}
