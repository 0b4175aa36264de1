//! The fields of YARN's protobuf messages that are used. Scalars are `required` so that a zero is sent too.

use prost::Message;

pub const FILE: i32 = 2;
/// A resource that a node caches for its owner's applications.
pub const PRIVATE: i32 = 2;
pub const NODE_RUNNING: i32 = 2;

/// The states of a [`Report`].
pub const RUNNING: i32 = 5;
pub const FINISHED: i32 = 6;
pub const KILLED: i32 = 8;

#[derive(Clone, Message, Copy, PartialEq)]
pub struct ApplicationId {
    #[prost(int32, required, tag = 1)]
    pub number: i32,
    #[prost(int64, required, tag = 2)]
    pub cluster: i64,
}

#[derive(Clone, Message, Copy)]
pub struct Attempt {
    #[prost(message, required, tag = 1)]
    pub application: ApplicationId,
    #[prost(int32, required, tag = 2)]
    pub number: i32,
}

#[derive(Clone, Message, Copy)]
pub struct ContainerId {
    #[prost(message, optional, tag = 1)]
    pub application: Option<ApplicationId>,
    #[prost(message, optional, tag = 2)]
    pub attempt: Option<Attempt>,
    #[prost(int64, required, tag = 3)]
    pub number: i64,
}

#[derive(Clone, Message, Copy, serde::Serialize, serde::Deserialize)]
pub struct Resource {
    #[prost(int64, required, tag = 1)]
    pub megabytes: i64,
    #[prost(int32, required, tag = 2)]
    pub cores: i32,
}

#[derive(Clone, Message, Copy)]
pub struct Priority {
    #[prost(int32, required, tag = 1)]
    pub level: i32,
}

#[derive(Clone, Message, PartialEq, Eq, Hash)]
pub struct NodeId {
    #[prost(string, required, tag = 1)]
    pub host: String,
    #[prost(int32, required, tag = 2)]
    pub port: i32,
}

#[derive(Clone, Message)]
pub struct Token {
    #[prost(bytes, required, tag = 1)]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = 2)]
    pub password: Vec<u8>,
    #[prost(string, required, tag = 3)]
    pub kind: String,
    #[prost(string, required, tag = 4)]
    pub service: String,
}

#[derive(Clone, Message)]
pub struct Container {
    #[prost(message, required, tag = 1)]
    pub id: ContainerId,
    #[prost(message, required, tag = 2)]
    pub node: NodeId,
    #[prost(message, required, tag = 4)]
    pub size: Resource,
    #[prost(message, required, tag = 6)]
    pub token: Token,
}

#[derive(Clone, Message, serde::Serialize, serde::Deserialize)]
pub struct Url {
    #[prost(string, required, tag = 1)]
    pub scheme: String,
    #[prost(string, required, tag = 2)]
    pub host: String,
    #[prost(int32, optional, tag = 3)]
    pub port: Option<i32>,
    #[prost(string, required, tag = 4)]
    pub file: String,
}

#[derive(Clone, Message, serde::Serialize, serde::Deserialize)]
pub struct LocalResource {
    #[prost(message, required, tag = 1)]
    pub url: Url,
    #[prost(int64, required, tag = 2)]
    pub length: i64,
    #[prost(int64, required, tag = 3)]
    pub modified: i64,
    #[prost(int32, required, tag = 4)]
    pub form: i32,
    #[prost(int32, required, tag = 5)]
    pub visibility: i32,
}

#[derive(Clone, Message)]
pub struct NamedResource {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub resource: LocalResource,
}

#[derive(Clone, Message, serde::Serialize, serde::Deserialize)]
pub struct Variable {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(string, required, tag = 2)]
    pub value: String,
}

#[derive(Clone, Message, serde::Serialize, serde::Deserialize)]
pub struct Acl {
    #[prost(int32, required, tag = 1)]
    pub access: i32,
    #[prost(string, required, tag = 2)]
    pub who: String,
}

#[derive(Clone, Message)]
pub struct LaunchContext {
    #[prost(message, repeated, tag = 1)]
    pub resources: Vec<NamedResource>,
    #[prost(bytes, required, tag = 2)]
    pub credentials: Vec<u8>,
    #[prost(message, repeated, tag = 4)]
    pub environment: Vec<Variable>,
    #[prost(string, repeated, tag = 5)]
    pub command: Vec<String>,
    #[prost(message, repeated, tag = 6)]
    pub acls: Vec<Acl>,
}

#[derive(Clone, Message)]
pub struct Submission {
    #[prost(message, required, tag = 1)]
    pub id: ApplicationId,
    #[prost(string, required, tag = 2)]
    pub name: String,
    #[prost(string, required, tag = 3)]
    pub queue: String,
    #[prost(message, optional, tag = 4)]
    pub priority: Option<Priority>,
    #[prost(message, required, tag = 5)]
    pub master: LaunchContext,
    #[prost(int32, required, tag = 8)]
    pub max_attempts: i32,
    #[prost(message, required, tag = 9)]
    pub size: Resource,
    #[prost(string, required, tag = 10)]
    pub kind: String,
    #[prost(string, repeated, tag = 12)]
    pub tags: Vec<String>,
    #[prost(string, optional, tag = 16)]
    pub label: Option<String>,
}

#[derive(Clone, Message)]
pub struct Empty {}

#[derive(Clone, Message)]
pub struct NewApplication {
    #[prost(message, required, tag = 1)]
    pub id: ApplicationId,
}

#[derive(Clone, Message)]
pub struct Submit {
    #[prost(message, required, tag = 1)]
    pub submission: Submission,
}

#[derive(Clone, Message)]
pub struct About {
    #[prost(message, required, tag = 1)]
    pub id: ApplicationId,
    #[prost(string, optional, tag = 2)]
    pub diagnostics: Option<String>,
}

#[derive(Clone, Message)]
pub struct Reported {
    #[prost(message, required, tag = 1)]
    pub report: Report,
}

#[derive(Clone, Message)]
pub struct Report {
    #[prost(string, required, tag = 3)]
    pub queue: String,
    #[prost(string, required, tag = 5)]
    pub host: String,
    #[prost(int32, required, tag = 6)]
    pub port: i32,
    #[prost(int32, required, tag = 8)]
    pub state: i32,
    #[prost(string, required, tag = 9)]
    pub tracking_url: String,
    #[prost(string, required, tag = 10)]
    pub diagnostics: String,
}

#[derive(Clone, Message)]
pub struct NodesWanted {
    #[prost(int32, repeated, packed = "false", tag = 1)]
    pub states: Vec<i32>,
}

#[derive(Clone, Message)]
pub struct Nodes {
    #[prost(message, repeated, tag = 1)]
    pub all: Vec<Node>,
}

#[derive(Clone, Message)]
pub struct Node {
    #[prost(message, required, tag = 1)]
    pub id: NodeId,
    #[prost(string, required, tag = 3)]
    pub rack: String,
}

#[derive(Clone, Message)]
pub struct Register {
    #[prost(string, required, tag = 1)]
    pub host: String,
    #[prost(int32, required, tag = 2)]
    pub port: i32,
    #[prost(string, required, tag = 3)]
    pub tracking_url: String,
}

#[derive(Clone, Message)]
pub struct Finish {
    #[prost(string, required, tag = 1)]
    pub diagnostics: String,
    #[prost(int32, required, tag = 3)]
    pub status: i32,
}

#[derive(Clone, Message)]
pub struct Finished {
    #[prost(bool, required, tag = 1)]
    pub is_unregistered: bool,
}

#[derive(Clone, Message)]
pub struct Ask {
    #[prost(message, required, tag = 1)]
    pub priority: Priority,
    #[prost(string, required, tag = 2)]
    pub place: String,
    #[prost(message, required, tag = 3)]
    pub size: Resource,
    #[prost(int32, required, tag = 4)]
    pub count: i32,
}

#[derive(Clone, Message)]
pub struct Allocate {
    #[prost(message, repeated, tag = 1)]
    pub asks: Vec<Ask>,
    #[prost(message, repeated, tag = 2)]
    pub releases: Vec<ContainerId>,
    #[prost(message, optional, tag = 3)]
    pub blacklist: Option<Blacklist>,
    #[prost(int32, required, tag = 4)]
    pub last_answer: i32,
    #[prost(float, required, tag = 5)]
    pub progress: f32,
}

#[derive(Clone, Message)]
pub struct Blacklist {
    #[prost(string, repeated, tag = 1)]
    pub hosts: Vec<String>,
}

#[derive(Clone, Message)]
pub struct Allocated {
    #[prost(int32, required, tag = 2)]
    pub answer: i32,
    #[prost(message, repeated, tag = 3)]
    pub containers: Vec<Container>,
    #[prost(message, repeated, tag = 4)]
    pub completions: Vec<Completion>,
    #[prost(message, repeated, tag = 9)]
    pub node_tokens: Vec<NodeToken>,
    #[prost(message, optional, tag = 12)]
    pub new_token: Option<Token>,
}

#[derive(Clone, Message)]
pub struct Completion {
    #[prost(message, required, tag = 1)]
    pub id: ContainerId,
    #[prost(string, required, tag = 3)]
    pub diagnostics: String,
    #[prost(int32, required, tag = 4)]
    pub exit_status: i32,
}

#[derive(Clone, Message)]
pub struct NodeToken {
    #[prost(message, required, tag = 1)]
    pub node: NodeId,
    #[prost(message, required, tag = 2)]
    pub token: Token,
}

#[derive(Clone, Message)]
pub struct Start {
    #[prost(message, repeated, tag = 1)]
    pub containers: Vec<StartOne>,
}

#[derive(Clone, Message)]
pub struct StartOne {
    #[prost(message, required, tag = 1)]
    pub context: LaunchContext,
    #[prost(message, required, tag = 2)]
    pub token: Token,
}

#[derive(Clone, Message)]
pub struct Started {
    #[prost(message, repeated, tag = 3)]
    pub failures: Vec<StartFailure>,
}

#[derive(Clone, Message)]
pub struct StartFailure {
    #[prost(message, required, tag = 2)]
    pub exception: Exception,
}

#[derive(Clone, Message)]
pub struct Exception {
    #[prost(string, required, tag = 1)]
    pub message: String,
}

impl std::fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster, self.number)
    }
}

impl ApplicationId {
    pub fn parse(text: &str) -> Option<ApplicationId> {
        let (cluster, number) = text.strip_prefix("application_")?.split_once('_')?;
        Some(ApplicationId { number: number.parse().ok()?, cluster: cluster.parse().ok()? })
    }
}

impl From<Token> for hadoop_native::security::user::Token {
    fn from(Token { identifier, password, kind, service }: Token) -> Self {
        Self::new(identifier, password, kind, service)
    }
}
