//! Who may use the console. Any site that an operator's browser shows can send requests into the operator's network:
//!
//! | Another site could | What stops it |
//! |---|---|
//! | Send a call | Calls are JSON, which needs a preflight that nothing grants; and their origin is checked |
//! | Read an answer | No answer allows another origin, or lets one embed it |
//! | Frame the page | `frame-ancestors 'none'` |
//! | Point its own name at this address | It lacks the token; with none, only addresses and `localhost` are served |
//! | Post to the gRPC services | They refuse whatever has an `Origin`, as a browser's POST always does |
//!
//! The token travels only in a header, so no browser sends it unasked, as it would a cookie.

use crate::bearer::BearerToken;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::de::IgnoredAny;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// It covers the reading of a body, and a look-up in a store that takes its usual 10 s to fail.
const ANSWER_WITHIN: Duration = Duration::from_secs(15);

const CLOSED: &str = "The console is closed. Start the orchestrator with --admin-token, and this page will ask for \
    that token. On a network that you trust, --insecure-dev opens it without one.\n";
const FOREIGN_HOST: &str = "With no token, the console answers only at an IP address or at localhost, because another \
    site can point a name here. Use one of those, or start the orchestrator with --admin-token.\n";

const SECURITY_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-robots-tag", "noindex"),
];

pub(super) enum Access {
    Closed,
    Open,
    Token(BearerToken),
}

impl Access {
    pub(super) fn new(token: Option<BearerToken>, insecure_dev: bool) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if insecure_dev => Self::Open,
            None => Self::Closed,
        }
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        match self {
            Self::Closed => false,
            Self::Open => true,
            Self::Token(token) => token.is_in(headers),
        }
    }
}

/// The host and port that the caller believes that it has reached. HTTP/2 has them in the URI.
fn authority(request: &Request) -> Option<Authority> {
    let host = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
    request.uri().authority().cloned().or_else(host)
}

/// Whether the host is an IP address or `localhost`, which DNS rebinding cannot produce.
fn is_ip_or_localhost(authority: Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Comes before everything that the console serves.
pub(super) async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match *access {
        Access::Closed => (StatusCode::FORBIDDEN, CLOSED).into_response(),
        Access::Open if !authority(&request).is_some_and(is_ip_or_localhost) => {
            (StatusCode::FORBIDDEN, FOREIGN_HOST).into_response()
        }
        _ => tokio::time::timeout(ANSWER_WITHIN, next.run(request)).await.unwrap_or_else(|_| {
            (StatusCode::SERVICE_UNAVAILABLE, "there was no answer in time").into_response()
        }),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn require_same_origin(request: Request, next: Next) -> Response {
    let headers = request.headers();
    // `sec-fetch-site` is right behind a proxy too, but a browser sends it only to a secure origin.
    let is_same_origin = match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            origin.zip(authority(&request)).is_some_and(|((_, origin), here)| here == *origin)
        }
        (None, None) => true,
    };
    if !is_same_origin {
        return (StatusCode::FORBIDDEN, "only the console's own page may call it").into_response();
    }
    next.run(request).await
}

pub(super) async fn require_token(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    if access.admits(request.headers()) {
        return next.run(request).await;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (StatusCode::UNAUTHORIZED, challenge, "send the admin token as `Authorization: Bearer TOKEN`")
        .into_response()
}

/// Lets the page find out whether to ask for the token, with no failed request.
pub(super) async fn has_access(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
    _: Json<IgnoredAny>,
) -> Json<bool> {
    Json(access.admits(&headers))
}

/// For the gRPC services, which take HTTP/1 and any content type, and so would obey a form on another site.
pub(crate) async fn refuse_browsers(request: Request, next: Next) -> Response {
    if request.headers().contains_key(header::ORIGIN) {
        return (StatusCode::FORBIDDEN, "a web page may not call this service").into_response();
    }
    next.run(request).await
}
