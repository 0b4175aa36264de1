//! `mr web`: the way into a master's pages.

use mr_api::Result;
use mr_master::web::{read_token, sign_in_link};
use mr_proto::{MasterClient, pb};

use crate::master::{Address, ask};

#[derive(clap::Args)]
pub struct Web {
    #[command(flatten)]
    address: Address,
    /// Prints a scraper's read-only bearer token instead
    #[arg(long)]
    token: bool,
}

impl Web {
    pub fn run(self) -> Result {
        let join = self.address.master.read()?;
        let link =
            async |mut master: MasterClient| Ok(sign_in_link(&join, &master.pages(pb::Empty {}).await?.get_ref().url));
        println!("{}", if self.token { read_token(&join) } else { ask(&join, link)? });
        Ok(())
    }
}
