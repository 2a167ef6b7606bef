//! The console without `insecure_dev`, on real sockets.

use crate::{BearerToken, ConsoleOptions, OrchestratorServer, serve};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use worldmesh_store::MemoryStore;

const TOKEN: &str = "0123456789abcdef";

struct Addresses {
    http: SocketAddr,
    grpc: SocketAddr,
}

/// Starts an orchestrator, which ends with the test's runtime.
async fn start(token: Option<BearerToken>) -> Addresses {
    let bind = async || worldmesh_net::bind("--listen", "127.0.0.1:0").await.unwrap();
    let http = bind().await;
    let listener = bind().await;
    let addresses = Addresses { http: http.address(), grpc: listener.address() };
    let console = ConsoleOptions { http: Some(http), token, ..ConsoleOptions::default() };

    tokio::spawn(serve(
        OrchestratorServer {
            store: Box::new(MemoryStore::default()),
            login_store: Box::new(MemoryStore::default()),
            listener,
            trust: worldmesh_net::ClusterTls::OPEN,
            readiness: worldmesh_net::Readiness::default(),
            console,
            api: None,
        },
        CancellationToken::new(),
    ));
    addresses
}

async fn ask(address: SocketAddr, line: &str, token: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let mut answer = String::new();
    let request = format!(
        "{line} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\nConnection: close\r\n\
         Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{{}}"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_token_it_is_closed_and_says_what_to_do() {
    let Addresses { http, .. } = start(None).await;
    for line in ["GET /", "POST /api/overview"] {
        let answer = ask(http, line, TOKEN).await;
        assert!(answer.starts_with("HTTP/1.1 403") && answer.contains("--admin-token"), "{answer}");
    }
    assert!(ask(http, "GET /healthz", "").await.ends_with("alive\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_token_it_is_on_the_http_listener_alone() {
    let Addresses { http, grpc } = start(Some(BearerToken::new(TOKEN).unwrap())).await;
    assert!(ask(http, "POST /api/overview", TOKEN).await.contains(r#""role":"starting""#));
    assert!(ask(http, "POST /api/overview", "").await.starts_with("HTTP/1.1 401"));
    assert!(ask(grpc, "POST /api/overview", TOKEN).await.contains("grpc-status: 12"));
}
