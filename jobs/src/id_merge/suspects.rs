//! Names the most shared numbers behind the groups that were held.

use std::cmp::Reverse;

use mr_api::input::excerpt;
use mr_api::prelude::*;

use super::person::Suspects;

const NAMED: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct NameSuspects(pub Suspects);

impl Job for NameSuspects {
    const NAME: &str = "id-merge-suspects";

    fn plan(&self, plan: &mut Plan) {
        plan.reduce(&self.0, MostShared::default(), &()).in_one_task();
    }
}

#[derive(Default)]
struct MostShared(Vec<(Reverse<u64>, Vec<u8>)>);

impl Reducer for MostShared {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = u64;
    type OutKey = ();
    type OutValue = ();

    fn reduce(&mut self, number: &[u8], counts: &mut impl Values<Vec<u8>, u64>, _: &mut impl Emit<(), ()>) -> Result {
        let mut records = 0;
        while let Some(count) = counts.next()? {
            records += count;
        }
        let rank = self.0.partition_point(|(more, known)| (*more, &known[..]) < (Reverse(records), number));
        if records > 1 && rank < NAMED {
            self.0.insert(rank, (Reverse(records), number.to_vec()));
            self.0.truncate(NAMED);
        }
        Ok(())
    }

    fn cleanup(&mut self, out: &mut impl Emit<(), ()>) -> Result {
        let named: Vec<_> =
            self.0.iter().map(|(Reverse(records), number)| format!("{} ({records})", excerpt(number))).collect();
        if !named.is_empty() {
            out.task().note(format!("Most shared numbers in held groups (records): {}", named.join(", ")));
        }
        Ok(())
    }
}
