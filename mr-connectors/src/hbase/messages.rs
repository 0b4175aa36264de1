//! The fields of HBase's protobuf messages that a scan uses.

use prost::Message;

#[derive(Message)]
pub struct ConnectionHeader {
    #[prost(message, required, tag = 1)]
    pub user: User,
    #[prost(string, tag = 2)]
    pub service: String,
    #[prost(string, tag = 3)]
    pub cell_codec: String,
}

#[derive(Message)]
pub struct User {
    #[prost(string, required, tag = 1)]
    pub name: String,
}

#[derive(Message)]
pub struct RequestHeader {
    #[prost(uint32, required, tag = 1)]
    pub call: u32,
    #[prost(string, tag = 3)]
    pub method: String,
    #[prost(bool, tag = 4)]
    pub has_request: bool,
    #[prost(uint32, tag = 7)]
    pub timeout_ms: u32,
}

#[derive(Message)]
pub struct ResponseHeader {
    #[prost(message, optional, tag = 2)]
    pub exception: Option<Exception>,
}

#[derive(Message)]
pub struct Exception {
    #[prost(string, tag = 1)]
    pub class: String,
    #[prost(string, tag = 2)]
    pub trace: String,
}

#[derive(Message)]
pub struct ScanRequest {
    #[prost(message, optional, tag = 1)]
    pub region: Option<RegionSpecifier>,
    #[prost(message, optional, tag = 2)]
    pub scan: Option<Scan>,
    #[prost(uint64, optional, tag = 3)]
    pub scanner: Option<u64>,
    #[prost(uint32, tag = 4)]
    pub rows: u32,
    #[prost(bool, tag = 5)]
    pub close: bool,
    #[prost(uint64, optional, tag = 6)]
    pub sequence: Option<u64>,
    #[prost(bool, tag = 7)]
    pub handles_partials: bool,
    #[prost(bool, tag = 8)]
    pub handles_heartbeats: bool,
}

#[derive(Message)]
pub struct RegionSpecifier {
    /// 1 for a whole name.
    #[prost(int32, required, tag = 1)]
    pub form: i32,
    #[prost(bytes, required, tag = 2)]
    pub name: Vec<u8>,
}

#[derive(Message)]
pub struct Scan {
    #[prost(message, repeated, tag = 1)]
    pub columns: Vec<Column>,
    #[prost(bytes, tag = 3)]
    pub start: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub stop: Vec<u8>,
    #[prost(bool, required, tag = 8)]
    pub cache_blocks: bool,
    #[prost(uint64, tag = 10)]
    pub max_result_bytes: u64,
}

#[derive(Message)]
pub struct Column {
    #[prost(string, required, tag = 1)]
    pub family: String,
    #[prost(string, repeated, tag = 2)]
    pub qualifiers: Vec<String>,
}

#[derive(Message)]
pub struct ScanResponse {
    #[prost(uint64, optional, tag = 2)]
    pub scanner: Option<u64>,
    #[prost(bool, optional, tag = 3)]
    pub more: Option<bool>,
    #[prost(bool, optional, tag = 8)]
    pub more_in_region: Option<bool>,
}

#[derive(Message)]
pub struct MetaServer {
    #[prost(message, required, tag = 1)]
    pub server: ServerName,
}

#[derive(Message)]
pub struct ServerName {
    #[prost(string, required, tag = 1)]
    pub host: String,
    #[prost(uint32, tag = 2)]
    pub port: u32,
}

#[derive(Message)]
pub struct RegionInfo {
    #[prost(bytes, tag = 3)]
    pub start: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub end: Vec<u8>,
    #[prost(bool, tag = 5)]
    pub is_offline: bool,
    #[prost(bool, tag = 6)]
    pub is_split: bool,
}
