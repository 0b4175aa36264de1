//! The three database servers, their own clients, and a proxy that breaks connections to them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use super::Services;
use crate::support::{Ran, Sandbox, sorted};

pub const PASSWORD: &str = "MARKER-p@ss/9";

pub struct Server {
    pub name: &'static str,
    pub services: Services,
    pub port: u16,
}

impl Server {
    fn start(name: &'static str, offset: u16, options: &str) -> Server {
        let services = Services::serve(name, Vec::new(), "127.0.0.1", &[("DB_OPTIONS", options)]);
        Server { name, port: services.port + offset, services }
    }
}

const UNSYNCED: &str = "--innodb-flush-log-at-trx-commit=0 --innodb-file-per-table=0 --skip-log-bin";
pub static POSTGRES: LazyLock<Server> = LazyLock::new(|| Server::start("postgres", 5, "-F"));
pub static MARIADB: LazyLock<Server> =
    LazyLock::new(|| Server::start("mariadb", 6, &format!("{UNSYNCED} --debug-no-sync")));
pub static MYSQL: LazyLock<Server> = LazyLock::new(|| Server::start("mysql", 7, UNSYNCED));

/// Runs `test` on each server, all at once.
pub fn on_each(test: impl Fn(&Server, &Sandbox) + Sync) {
    std::thread::scope(|scope| {
        for (name, server) in [("postgres", &POSTGRES), ("mariadb", &MARIADB), ("mysql", &MYSQL)] {
            std::thread::Builder::new()
                .name(name.into())
                .spawn_scoped(scope, || test(server, &Sandbox::new()))
                .unwrap();
        }
    });
}

impl Server {
    pub fn is_postgres(&self) -> bool {
        self.name == "postgres"
    }

    pub fn url_at(&self, port: u16) -> String {
        format!("{}://mr@127.0.0.1:{port}/mr", if self.is_postgres() { "postgres" } else { "mysql" })
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The lines that the server's own client prints.
    #[track_caller]
    pub fn sql(&self, here: &Sandbox, sql: &str) -> Vec<String> {
        let mut client = self.services.script(here);
        let mut client = client
            .args(["sql", self.name])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        client.stdin.take().unwrap().write_all(sql.as_bytes()).unwrap();
        Ran::from(client.wait_with_output().unwrap()).succeeds().stdout.lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn rows(&self, here: &Sandbox, table: &str) -> Vec<String> {
        sorted(self.sql(here, &format!("SELECT * FROM {table}")))
    }

    /// What follows `FROM` for the numbers `n` from 1 to `count`.
    pub fn numbers(&self, count: u32) -> String {
        let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>().join(" UNION ALL ");
        let places = 0..(count - 1).ilog10() + 1;
        let sum =
            places.clone().map(|place| format!("p{place}.d * {}", 10u32.pow(place))).collect::<Vec<_>>().join(" + ");
        let tables = places.map(|place| format!("({digits}) p{place}")).collect::<Vec<_>>().join(", ");
        format!("(SELECT 1 + {sum} AS n FROM {tables}) numbers WHERE n <= {count}")
    }

    /// `mr run` with the words of `line`, on this server.
    pub fn command(&self, here: &Sandbox, line: &str) -> Command {
        let mut command = here.command(&format!("run {line}"));
        command.env("MR_DB_PASSWORD", PASSWORD).env("TZ", "Europe/Berlin");
        command.args((!line.contains("--url")).then(|| format!("--url={}", self.url())));
        command
    }

    pub fn mr(&self, here: &Sandbox, line: &str) -> Ran {
        Ran::of(&mut self.command(here, line))
    }
}

/// Passes connections on to a server, until a chosen message from its clients.
pub struct Proxy {
    pub port: u16,
    pub has_struck: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strike {
    /// The message is lost, and the connection cut.
    Before,
    /// The server gets the message, and then the connection is cut.
    After,
    /// The server gets the message, and the client never hears of it again. The test kills the client.
    Stall,
}

impl Proxy {
    /// Strikes the message with this number, of those that `counts`.
    pub fn start(to: u16, strike: Strike, number: usize, counts: fn(&[u8]) -> bool) -> Proxy {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), has_struck: Arc::default() };
        let has_struck = Arc::downgrade(&proxy.has_struck);
        std::thread::spawn(move || {
            while let (Ok((mut client, _)), Some(has_struck)) = (listener.accept(), has_struck.upgrade()) {
                let (mut server, seen, is_mute) =
                    (TcpStream::connect(("127.0.0.1", to)).unwrap(), seen.clone(), Arc::new(AtomicBool::new(false)));
                let [mut answers, mut back] =
                    [&server, &client].map(|end| end.set_nodelay(true).and(end.try_clone()).unwrap());
                let (was_mute, mut buffer) = (is_mute.clone(), [0; 1 << 16]);
                std::thread::spawn(move || {
                    while let Ok(length @ 1..) = answers.read(&mut buffer) {
                        let _ = back.write_all(&buffer[..if was_mute.load(SeqCst) { 0 } else { length }]);
                    }
                    let _ = back.shutdown(Shutdown::Both);
                });
                std::thread::spawn(move || {
                    while let Ok(length @ 1..) = client.read(&mut buffer) {
                        let is_due = counts(&buffer[..length]) && seen.fetch_add(1, SeqCst) == number;
                        is_mute.fetch_or(is_due, SeqCst);
                        let _ =
                            server.write_all(&buffer[..if is_due && strike == Strike::Before { 0 } else { length }]);
                        has_struck.fetch_or(is_due, SeqCst);
                        if is_due && strike != Strike::Stall {
                            break;
                        }
                    }
                    let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Write));
                });
            }
        });
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.has_struck));
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
