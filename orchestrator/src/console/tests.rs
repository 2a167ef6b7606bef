//! The console without `insecure_dev`, on real sockets.

use crate::{BearerToken, ConsoleOptions, OrchestratorServer, serve};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use worldmesh_store::MemoryStore;

const TOKEN: &str = "0123456789abcdef";

/// Gives the addresses of its HTTP and gRPC listeners. It ends with the test's runtime.
async fn start(token: Option<BearerToken>) -> [SocketAddr; 2] {
    let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (http, listener) = (bind().await, bind().await);
    let addresses = [&http, &listener].map(|listener| listener.local_addr().unwrap());
    let console = ConsoleOptions { http: Some(http), token, ..ConsoleOptions::default() };
    let (store, readiness) = (Box::new(MemoryStore::default()), Default::default());
    tokio::spawn(serve(
        OrchestratorServer {
            store,
            login_store: Box::new(MemoryStore::default()),
            listener,
            trust: worldmesh_net::ClusterTls::OPEN,
            readiness,
            console,
            api: None,
        },
        CancellationToken::new(),
    ));
    addresses
}

async fn ask(address: SocketAddr, line: &str, token: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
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
    let [http, _] = start(None).await;
    for line in ["GET /", "POST /api/overview"] {
        let answer = ask(http, line, TOKEN).await;
        assert!(answer.starts_with("HTTP/1.1 403") && answer.contains("--admin-token"), "{answer}");
    }
    assert!(ask(http, "GET /healthz", "").await.ends_with("alive\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_token_it_is_on_the_http_listener_alone() {
    let [http, grpc] = start(Some(BearerToken::new(TOKEN).unwrap())).await;
    assert!(ask(http, "POST /api/overview", TOKEN).await.contains(r#""role":"starting""#));
    assert!(ask(http, "POST /api/overview", "").await.starts_with("HTTP/1.1 401"));
    assert!(ask(grpc, "POST /api/overview", TOKEN).await.contains("grpc-status: 12"));
}

#[test]
fn a_token_is_long_enough_and_fits_a_header_and_is_never_printed() {
    for unfit in [&TOKEN[1..], &"x".repeat(257), "0123456789 abcdef", "0123456789abcdeé"] {
        assert!(BearerToken::new(unfit).is_err_and(|cause| !cause.contains(unfit)), "{unfit}");
    }
    assert_eq!(format!("{:?}", BearerToken::new(&"x".repeat(256)).unwrap()), "BearerToken(..)");
}
