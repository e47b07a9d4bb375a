//! Keeps other web sites away from the server, in a browser that can reach both.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::failure::Failure;

const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'";

pub struct Hosts {
    pub address: SocketAddr,
    pub names: Vec<String>,
}

impl Hosts {
    /// A site can point its own name at this machine, but cannot make a browser send another name or an address.
    fn is_own(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let (name, own) = (authority.host(), self.address.ip());
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address == own || own.is_unspecified() => true,
            _ => ["localhost"]
                .into_iter()
                .chain(self.names.iter().map(String::as_str))
                .any(|own| own.eq_ignore_ascii_case(name)),
        }
    }

    fn refusal(&self, headers: &HeaderMap) -> Option<&'static str> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).filter(|host| self.is_own(host));
        let Some(host) = host else {
            return Some("the Host header names another server; --allow-host NAME accepts a name");
        };
        let is_same = |origin: &[u8]| {
            ["http://", "https://"]
                .iter()
                .any(|scheme| origin.eq_ignore_ascii_case(format!("{scheme}{host}").as_bytes()))
        };
        headers
            .get(ORIGIN)
            .filter(|origin| !is_same(origin.as_bytes()))
            .map(|_| "pages of other sites may not use this server")
    }
}

pub async fn guard(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let response = match hosts.refusal(request.headers()) {
        Some(reason) => Failure(StatusCode::FORBIDDEN, reason.into()).into_response(),
        None => next.run(request).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    (headers, response).into_response()
}
