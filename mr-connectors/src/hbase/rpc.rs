//! A connection to a region server, with simple authentication.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::Bytes;
use mr_api::{Config, Context, Result, anyhow, ensure};
use prost::Message;

use super::messages::{ConnectionHeader, Exception, RequestHeader, ResponseHeader, ScanRequest, ScanResponse, User};

/// The magic, the version, and the code of simple authentication.
const PREAMBLE: &[u8] = b"HBas\x00\x50";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE: u32 = 1 << 30;

/// A fault that trying again would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// What Hadoop's and HBase's own properties say.
pub struct Settings {
    user: String,
    pub timeout: Duration,
    pub rows: u32,
    pub bytes: u64,
}

impl Settings {
    pub fn new(config: &Config) -> Result<Settings> {
        Ok(Settings {
            user: mr_api::storage::user_name(config)?,
            timeout: Duration::from_millis(config.parse("hbase.rpc.timeout")?.unwrap_or(60_000).max(1)),
            rows: config.parse("hbase.client.scanner.caching")?.unwrap_or(i32::MAX).max(1) as u32,
            bytes: config.parse("hbase.client.scanner.max.result.size")?.unwrap_or(2 << 20),
        })
    }
}

pub struct Connection {
    socket: TcpStream,
    calls: u32,
    timeout: Duration,
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

fn explain(Exception { class, trace }: Exception) -> mr_api::Error {
    let (line, is_any) =
        (trace.lines().next().unwrap_or(&class), |names: &[&str]| names.iter().any(|name| class.contains(name)));
    let cause = line.rsplit_once("Exception: ").map_or(line, |(_, cause)| cause);
    match () {
        () if is_any(&["AccessDenied", "AccessControl", "BadAuth"]) => Fatal(format!(
            "this HBase is secured, and mr enters only with simple authentication, as a user who may read: {cause}"
        ))
        .into(),
        () if is_any(&["NoSuchColumnFamily", "FatalConnection", "Unsupported", "WrongVersion", "RowTooBig"]) => {
            Fatal(cause.into()).into()
        }
        () => anyhow!("{line}"),
    }
}

impl Connection {
    pub fn open(server: &str, settings: &Settings) -> Result<Connection> {
        let connect = || {
            let mut tries =
                server.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
            let mut socket = tries
                .next()
                .context("it has no address")?
                .or_else(|first| tries.find_map(|next| next.ok()).ok_or(first))?;
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(settings.timeout)).and(socket.set_write_timeout(Some(settings.timeout)))?;
            let header = ConnectionHeader {
                user: User { name: settings.user.clone() },
                service: "ClientService".into(),
                cell_codec: "org.apache.hadoop.hbase.codec.KeyValueCodec".into(),
            };
            socket.write_all(&[PREAMBLE, &framed(&header.encode_to_vec())].concat())?;
            Result::Ok(Connection { socket, calls: 0, timeout: settings.timeout })
        };
        connect().with_context(|| format!("cannot reach the region server {server}"))
    }

    pub fn send(&mut self, request: &ScanRequest) -> Result {
        self.calls += 1;
        let header = RequestHeader {
            call: self.calls,
            method: "Scan".into(),
            has_request: true,
            timeout_ms: self.timeout.as_millis() as u32,
        };
        Ok(self.socket.write_all(&framed(
            &[header.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()].concat(),
        ))?)
    }

    /// The answer to the last request, and its cells.
    pub fn receive(&mut self) -> Result<(ScanResponse, Bytes)> {
        let mut length = [0; 4];
        self.socket
            .read_exact(&mut length)
            .context("the region server hung up or is silent; does it demand Kerberos or TLS?")?;
        ensure!(
            u32::from_be_bytes(length) <= MAX_RESPONSE,
            Fatal("the region server does not speak HBase's RPC".into())
        );
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        self.socket.read_exact(&mut body)?;
        let mut body = Bytes::from(body);
        ResponseHeader::decode_length_delimited(&mut body)?.exception.map(explain).map_or(Ok(()), Err)?;
        Ok((ScanResponse::decode_length_delimited(&mut body)?, body))
    }
}
