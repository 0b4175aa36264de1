//! Who gets an answer. Links, cookies and the scraper's token all derive from the cluster's secret, so they outlast a
//! restart and end when it is replaced.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use axum::extract::{RawQuery, Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use mr_proto::{JoinString, same_secret};

use super::{Web, page};
use crate::pages::{self, Site};

pub const SIGN_IN: &str = "/signin";
pub const HEALTH: &str = "/healthz";
const LINK_SECONDS: i64 = 3600;
const SESSION_SECONDS: i64 = 30 * 24 * 3600;
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A pass for one `purpose` that holds for some `seconds`.
fn issue(join: &JoinString, purpose: &str, seconds: i64) -> String {
    let expiry = jiff::Timestamp::now().as_second() + seconds;
    format!("{expiry}.{}", join.token(&format!("{purpose} {expiry}")))
}

fn holds(join: &JoinString, purpose: &str, pass: &str) -> bool {
    let (expiry, proof) = pass.split_once('.').unwrap_or_default();
    same_secret(proof, &join.token(&format!("{purpose} {expiry}")))
        && expiry.parse().is_ok_and(|expiry: i64| expiry > jiff::Timestamp::now().as_second())
}

/// A link that signs a browser in to the pages at `url`, within an hour.
pub fn sign_in_link(join: &JoinString, url: &str) -> String {
    format!("{url}{SIGN_IN}?{}", issue(join, "link", LINK_SECONDS))
}

/// A bearer token that can read everything and change nothing.
pub fn read_token(join: &JoinString) -> String {
    join.token("read")
}

pub struct Access {
    pub url: String,
    scheme: &'static str,
    hosts: Vec<String>,
    is_loopback: bool,
    /// Browsers share cookies between ports, so each master's has a name of its own.
    cookie: String,
}

impl Access {
    pub fn new(join: &JoinString, given: &str, bound: SocketAddr, names: &[String], has_tls: bool) -> Result<Access> {
        let (given, scheme, is_loopback) = (
            given.rsplit_once(':').unwrap_or_default().0,
            if has_tls { "https" } else { "http" },
            bound.ip().is_loopback(),
        );
        let mut hosts = names.to_vec();
        hosts.extend((!bound.ip().is_unspecified()).then(|| given.into()));
        if !is_loopback {
            hosts.extend([whoami::hostname()?, join.master.host().into()]);
        }
        hosts.push("localhost".into());
        Ok(Access {
            url: format!("{scheme}://{}:{}", hosts[0], bound.port()),
            scheme,
            hosts,
            is_loopback,
            cookie: format!("mr-{}=", &join.master.fingerprint[..8]),
        })
    }

    /// Another site can make a name of its own lead here, but not an address.
    fn is_ours(&self, authority: &str) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority.host()))
    }
}

fn refusal(status: StatusCode, title: &str, text: maud::Markup) -> Response {
    page(status, pages::notice(title, text, Site::Closed))
}

fn signed_out() -> Response {
    refusal(
        StatusCode::UNAUTHORIZED,
        "Sign in",
        html! { "Run " code { "mr web --master @DIR/join" } " and open the link that it prints. A link holds for an hour." },
    )
}

fn refuse(Web { access, master, .. }: &Web, request: &Request) -> Option<Response> {
    let all = |name: HeaderName| request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let host = request.uri().authority().map(Authority::as_str).or(all(HOST).next()).unwrap_or_default();
    let mut sessions = all(COOKIE)
        .flat_map(|cookies| cookies.split(';'))
        .filter_map(|cookie| cookie.trim().strip_prefix(&access.cookie));
    let is_signed_in = sessions.any(|pass| holds(&master.join, "session", pass));
    let may_read = is_signed_in
        || all(AUTHORIZATION)
            .filter_map(|value| value.strip_prefix("Bearer "))
            .any(|token| same_secret(token, &read_token(&master.join)));
    let is_from_here = all(ORIGIN).next() == Some(&format!("{}://{host}", access.scheme));
    match request.uri().path() {
        _ if !access.is_ours(host) => Some(refusal(
            StatusCode::FORBIDDEN,
            "Unknown host",
            html! { "To use this name, give it to the master as " code { "--web-host" } "." },
        )),
        SIGN_IN | HEALTH => None,
        _ if !may_read => Some(signed_out()),
        _ if request.method().is_safe() || (is_signed_in && is_from_here) => None,
        _ => Some(refusal(
            StatusCode::FORBIDDEN,
            "Refused",
            html! { "Only the master's own pages can change anything." },
        )),
    }
}

pub async fn guard(State(web): State<Web>, request: Request, next: Next) -> Response {
    let mut response = match refuse(&web, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}

pub async fn sign_in(State(Web { access, master, .. }): State<Web>, RawQuery(pass): RawQuery) -> Response {
    if !holds(&master.join, "link", &pass.unwrap_or_default()) {
        return signed_out();
    }
    let (session, secure) =
        (issue(&master.join, "session", SESSION_SECONDS), if access.scheme == "https" { "; Secure" } else { "" });
    let cookie =
        format!("{}{session}; Path=/; Max-Age={SESSION_SECONDS}; HttpOnly; SameSite=Lax{secure}", access.cookie);
    ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_holds_for_its_purpose_until_it_expires() {
        let join: JoinString = "mr://host:1/print/secret".parse().unwrap();
        let (pass, old) = (issue(&join, "link", 60), issue(&join, "link", -1));
        assert!(holds(&join, "link", &pass) && !holds(&join, "session", &pass));
        assert!(!holds(&join, "link", &old) && !holds(&join, "link", &format!("9{old}")) && !holds(&join, "link", ""));
    }
}
