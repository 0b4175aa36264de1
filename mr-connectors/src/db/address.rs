//! Where a database is, from a URL of libpq, MySQL or JDBC. No error quotes the URL, which may hold a password.

use std::path::PathBuf;
use std::time::Duration;

use mr_api::{Context, Result, Secret, bail, ensure};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// How much a connection asks of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Tls {
    Disabled,
    Preferred,
    Required,
    VerifyAuthority,
    VerifyHost,
}

/// A database, and how to get in. A job can hold it as a field: its password is a [`Secret`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub(super) is_postgres: bool,
    /// They are tried in order. One that starts with `/` is a socket.
    pub(super) hosts: Vec<(String, u16)>,
    pub(super) name: Option<String>,
    pub(super) user: Option<String>,
    pub(super) password: Option<Secret>,
    pub(super) tls: Tls,
    /// Whether signing in must prove that nobody stands between the two ends of TLS.
    pub(super) binds_channel: bool,
    pub(super) authority: Option<PathBuf>,
    /// The client's certificate and key.
    pub(super) identity: [Option<PathBuf>; 2],
    pub(super) connect_timeout: Duration,
    /// How long a server may be silent.
    pub(super) timeout: Duration,
    /// PostgreSQL's `options`, or the assignments of MySQL's `SET`.
    pub(super) settings: Vec<String>,
    pub(super) connections: u32,
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Database {
    /// Reads a URL that starts with `postgres://`, `postgresql://`, `mysql://` or `mariadb://`, or `jdbc:` and one of these.
    pub fn parse(url: &str) -> Result<Database> {
        const FORMS: &str = "a database URL starts with postgres://, mysql://, jdbc:postgresql:// or jdbc:mysql://";
        let url = url.trim().replace("&amp;", "&");
        let (scheme, rest) = url
            .split_once("://")
            .or_else(|| Some(("postgres", url.strip_prefix("jdbc:postgresql:")?)))
            .context(FORMS)?;
        let rest = if url.contains("://") { rest.into() } else { format!("/{rest}") };
        let is_postgres = match scheme.to_ascii_lowercase().trim_start_matches("jdbc:").split([':', '+']).next() {
            Some("postgres" | "postgresql") => true,
            Some("mysql" | "mariadb") => false,
            _ => bail!(FORMS),
        };
        // People do not escape the `?`, `@` or `/` in a password.
        let is_word = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));
        let starts_query =
            |&at: &usize| at + 1 == rest.len() || rest[at + 1..].split_once('=').is_some_and(|(name, _)| is_word(name));
        let (rest, query) =
            rest.split_at(rest.match_indices('?').map(|(at, _)| at).find(starts_query).unwrap_or(rest.len()));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) =
            credentials.split_once(':').map_or((credentials, None), |(user, password)| (user, Some(password)));
        let (hosts, name) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!rest.contains('='), "the parameters of a database URL come after a `?`, with `&` between them");
        let host = |text: &str| {
            let (host, port) = text
                .rsplit_once(':')
                .filter(|_| !text.ends_with(']'))
                .unwrap_or((text, if is_postgres { "5432" } else { "3306" }));
            let host =
                decode(Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty()).unwrap_or("localhost"));
            Ok((host, port.parse().ok().context("the port in the database URL is not a number")?))
        };
        let mut database = Database {
            is_postgres,
            hosts: hosts.split(',').map(host).collect::<Result<_>>()?,
            name: Some(decode(name)).filter(|name| !name.is_empty()),
            user: Some(decode(user)).filter(|user| !user.is_empty()),
            password: password.map(|password| Secret::new(decode(password))),
            tls: Tls::Preferred,
            binds_channel: false,
            authority: None,
            identity: [None, None],
            connect_timeout: Duration::from_secs(10),
            timeout: Duration::from_secs(24 * 3600),
            settings: Vec::new(),
            connections: 4,
        };
        let pairs = query.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
        database.apply(
            pairs.map(|(name, value)| (name.to_ascii_lowercase().replace(['_', '-'], ""), decode(value))).collect(),
        )?;
        Ok(database)
    }

    /// Takes in the URL's parameters. Those that tune a Java driver mean nothing here, and are passed over.
    fn apply(&mut self, parameters: Vec<(String, String)>) -> Result {
        let (mut asked, mut mode, mut verifies) = (None, None, None);
        let unit = Duration::from_millis(if self.is_postgres { 1000 } else { 1 });
        for (name, value) in parameters {
            let is_on = !matches!(&*value.to_ascii_lowercase(), "false" | "no" | "0");
            let time = |default| {
                value
                    .parse()
                    .map(|count: u32| if count == 0 { default } else { unit * count })
                    .ok()
                    .with_context(|| format!("{name} is not a number"))
            };
            match &*name {
                "user" => self.user = Some(value),
                "password" => self.password = Some(Secret::new(value)),
                "dbname" => self.name = Some(value),
                "host" | "socket" | "localsocket" => self.hosts = vec![(value, self.hosts[0].1)],
                "port" => self.hosts[0].1 = value.parse().context("the port in the database URL is not a number")?,
                "connecttimeout" => self.connect_timeout = time(self.connect_timeout)?,
                "sockettimeout" => self.timeout = time(self.timeout)?,
                "currentschema" if self.is_postgres => {
                    self.settings.push(format!("-c search_path={}", value.replace('\\', "\\\\").replace(' ', "\\ ")))
                }
                "options" if self.is_postgres => self.settings.push(value),
                "sessionvariables" if !self.is_postgres => self.settings.push(value),
                "ssl" | "usessl" => asked = asked.max(Some(is_on)),
                "requiressl" => asked = asked.max(is_on.then_some(true)),
                "verifyservercertificate" => verifies = Some(is_on),
                "trustservercertificate" => verifies = Some(!is_on),
                "sslfactory" => verifies = Some(!value.ends_with("NonValidatingFactory")),
                "sslrootcert" | "sslca" | "serversslcert" => self.authority = (value != "system").then(|| value.into()),
                "channelbinding" if self.is_postgres => self.binds_channel = value.eq_ignore_ascii_case("require"),
                "sslcert" => self.identity[0] = Some(value.into()),
                "sslkey" => self.identity[1] = Some(value.into()),
                "sslmode" => {
                    mode = Some(match &*value.to_ascii_lowercase().replace('_', "-") {
                        "disable" | "disabled" => Tls::Disabled,
                        "allow" | "prefer" | "preferred" => Tls::Preferred,
                        "require" | "required" | "trust" => Tls::Required,
                        "verify-ca" => Tls::VerifyAuthority,
                        "verify-full" | "verify-identity" => Tls::VerifyHost,
                        _ => bail!("sslmode is disable, prefer, require, verify-ca or verify-full"),
                    });
                }
                _ if ["keystore", "truststore", "sslcrl", "sslpassword"].iter().any(|word| name.contains(word)) => {
                    bail!("the URL's {name} is not supported; give PEM files as sslrootcert, sslcert and sslkey")
                }
                "gssencmode" if value.eq_ignore_ascii_case("require") => {
                    bail!("the URL's gssencmode=require is not supported; ask for TLS with sslmode=verify-full")
                }
                "requireauth" => {
                    bail!("the URL's require_auth is not supported; channel_binding=require demands SCRAM")
                }
                _ => {}
            }
        }
        self.tls = match (mode, asked, verifies) {
            (Some(mode), ..) => mode,
            (None, Some(false), _) => Tls::Disabled,
            (None, Some(true), None | Some(true)) if self.is_postgres => Tls::VerifyHost,
            (None, _, Some(true)) => Tls::VerifyAuthority,
            (None, Some(true), _) => Tls::Required,
            (None, None, _) => Tls::Preferred,
        };
        if self.authority.is_some() && self.tls != Tls::Disabled && verifies != Some(false) {
            self.tls = self.tls.max(Tls::VerifyAuthority);
        }
        Ok(())
    }

    /// Signs in with these, unless the URL has its own.
    pub fn or_as(mut self, user: Option<String>, password: Option<String>) -> Database {
        (self.user, self.password) = (self.user.or(user), self.password.or_else(|| password.map(Secret::new)));
        self
    }

    /// Moves rows over at most this many connections. The driver holds one more, which is mostly idle.
    pub fn connections(self, connections: u32) -> Database {
        Database { connections: connections.max(1), ..self }
    }
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hosts: Vec<String> = self.hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        write!(
            f,
            "{}://{}/{}",
            if self.is_postgres { "postgres" } else { "mysql" },
            hosts.join(","),
            self.name.as_deref().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_as_people_have_them() {
        for (url, shown, password, tls) in [
            (
                "jdbc:mysql://db:3307/app?useUnicode=true&amp;characterEncoding=UTF-8&useSSL=false&serverTimezone=GMT%2B8",
                "mysql://db:3307/app",
                None,
                Tls::Disabled,
            ),
            (
                "jdbc:mysql:loadbalance://a,b:1/app?user=u&password=p@ss%26&sslMode=VERIFY_IDENTITY",
                "mysql://a:3306,b:1/app",
                Some("p@ss&"),
                Tls::VerifyHost,
            ),
            (
                "jdbc:mariadb://db/app?useSSL=true&verifyServerCertificate=false",
                "mysql://db:3306/app",
                None,
                Tls::Required,
            ),
            ("postgres://u:a/b?c@d#e@[::1]/my%20db", "postgres://::1:5432/my db", Some("a/b?c@d#e"), Tls::Preferred),
            ("jdbc:postgresql://db/app?ssl=true", "postgres://db:5432/app", None, Tls::VerifyHost),
            (
                "jdbc:postgresql:app?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
                "postgres://localhost:5432/app",
                None,
                Tls::Required,
            ),
            (
                "postgresql://db/app?sslmode=require&sslrootcert=ca.pem",
                "postgres://db:5432/app",
                None,
                Tls::VerifyAuthority,
            ),
        ] {
            let database = Database::parse(url).unwrap();
            let revealed = database.password.map(|secret| secret.reveal().unwrap());
            assert_eq!((&*database.to_string(), revealed.as_deref(), database.tls), (shown, password, tls));
        }
        for url in [
            "oracle://u:MARK@db",
            "mysql://u:MARK/app",
            "mysql://db/app;password=MARK",
            "mysql://db/a?trustStorePassword=MARK",
            "postgres://u:MARK@db/a?gssEncMode=require",
            "postgres://u:MARK@db/a?require_auth=scram-sha-256",
        ] {
            assert!(!format!("{:#}", Database::parse(url).unwrap_err()).contains("MARK"));
        }
    }
}
