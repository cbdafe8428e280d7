//! JSON and server-sent events over loopback. It connects to one address itself, so no proxy setting can apply.

use std::{
    fmt::Display,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    client::conn::http1,
    header,
};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sse_stream::SseByteStream;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep},
};

use super::version::TITLE;
use crate::{
    dsh::{Code, Failure},
    json::{Ignored, repair_surrogates},
    protocols,
};

/// OpenCode echoes what it is sent, and 20 images of 3.5 MiB are 98 MB of base64.
const MAX_BYTES: usize = 256 << 20;

/// Version 2 answers 503 while it loads its plugins, and has then done nothing.
const LOADING: Duration = Duration::from_secs(60);
const LOADING_PAUSE: Duration = Duration::from_millis(100);

/// An error in either version's form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    #[serde(rename = "_tag")]
    tag: Option<String>,
    name: String,
    data: ErrorData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorData {
    path: String,
}

/// A body with no fields.
#[derive(Serialize)]
pub struct Empty {}

pub struct Client {
    pub port: u16,
    authorization: String,
}

impl Client {
    pub fn new(port: u16, password: &str) -> Self {
        Self {
            port,
            authorization: format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("opencode:{password}"))
            ),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        parse(
            path,
            read(self.send(Method::GET, path, Bytes::new()).await?).await?,
        )
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: impl Serialize,
    ) -> Result<T, Failure> {
        let bytes = serde_json::to_vec(&body).map_err(unwritable)?;
        drop(body);
        parse(
            path,
            read(self.send(Method::POST, path, bytes.into()).await?).await?,
        )
    }

    /// A POST whose answer does not matter.
    pub async fn tell(&self, path: &str, body: impl Serialize) -> Result<(), Failure> {
        self.post::<Ignored>(path, body).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<(), Failure> {
        self.send(Method::DELETE, path, Bytes::new())
            .await
            .map(drop)
    }

    /// Each event's JSON text.
    pub async fn events(
        &self,
        path: &str,
    ) -> Result<BoxStream<'static, Result<String, Failure>>, Failure> {
        let body = self
            .send(Method::GET, path, Bytes::new())
            .await?
            .into_body();
        let unfinished = Arc::new(AtomicUsize::new(0));
        let counter = unfinished.clone();
        let bounded = body.into_data_stream().map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            let fits = counter.fetch_add(chunk.len(), Relaxed) <= MAX_BYTES;
            fits.then_some(chunk)
                .ok_or_else(|| io::Error::other("an event passed the limit of 256 MiB"))
        });
        let events = SseByteStream::new(bounded).map(move |event| {
            unfinished.store(0, Relaxed);
            let mut json = event.map_err(lost)?.data.unwrap_or_default().into_bytes();
            repair_surrogates(&mut json);
            String::from_utf8(json).map_err(lost)
        });
        Ok(events.boxed())
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>, Failure> {
        let deadline = Instant::now() + LOADING;
        loop {
            let response = self.send_once(method.clone(), path, body.clone()).await?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                StatusCode::SERVICE_UNAVAILABLE if Instant::now() < deadline => {
                    sleep(LOADING_PAUSE).await
                }
                status => return Err(refusal(path, status, read(response).await?)),
            }
        }
    }

    /// A connection for each request: on loopback that costs next to nothing, and none can have gone stale.
    async fn send_once(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>, Failure> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, format!("127.0.0.1:{}", self.port))
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .map_err(unwritable)?;
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))
            .await
            .map_err(lost)?;
        socket.set_nodelay(true).map_err(lost)?;
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(socket)).await.map_err(lost)?;
        // It ends when the response has been read or dropped.
        tokio::spawn(connection);
        sender.send_request(request).await.map_err(lost)
    }
}

/// Only a fault in the user's config is quoted: any other reason may repeat the request.
fn refusal(path: &str, status: StatusCode, body: Vec<u8>) -> Failure {
    let error: Error = parse(path, body).unwrap_or_default();
    let kind = Failure::quote(&error.tag.unwrap_or(error.name));
    if kind.starts_with("Config") {
        let file = Failure::quote(&error.data.path);
        let message = format!(
            "OpenCode cannot read its config {file} ({kind}). Run `opencode` to see the mistake."
        );
        return Failure::new(Code::InvalidConfig, message);
    }
    let code = match status {
        StatusCode::SERVICE_UNAVAILABLE => Code::Timeout,
        _ => Code::Protocol,
    };
    let message = format!("OpenCode answered {path} with {status} {kind}. Run `dsh-llmd doctor`.");
    Failure::new(code, message)
}

async fn read(response: Response<Incoming>) -> Result<Vec<u8>, Failure> {
    Ok(Limited::new(response.into_body(), MAX_BYTES)
        .collect()
        .await
        .map_err(lost)?
        .to_bytes()
        .into())
}

fn parse<T: DeserializeOwned>(path: &str, mut json: Vec<u8>) -> Result<T, Failure> {
    if json.is_empty() {
        json.extend(b"null");
    }
    repair_surrogates(&mut json);
    let what = format!("a reply to {path}");
    protocols::read(TITLE, &what, &String::from_utf8_lossy(&json))
}

pub fn lost(why: impl Display) -> Failure {
    let cause = format!("The connection to OpenCode was lost: {why}");
    Failure::caused(
        Code::Transport,
        cause,
        "Try again; if it recurs, run `dsh-llmd doctor`.",
    )
}

fn unwritable(why: impl Display) -> Failure {
    let cause = format!("A request to OpenCode cannot be written: {why}");
    Failure::caused(Code::Protocol, cause, "Run `dsh-llmd doctor`.")
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    #[tokio::test]
    async fn a_server_that_is_still_loading_is_waited_for() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let client = Client::new(listener.local_addr().unwrap().port(), "password");
        let serve = async {
            for status in [503, 503, 200] {
                let (mut socket, _) = listener.accept().await.unwrap();
                let mut head = BufReader::new(&mut socket).lines();
                while !head.next_line().await.unwrap().unwrap().is_empty() {}
                let response = format!("HTTP/1.1 {status} X\r\ncontent-length: 3\r\n\r\n{status}");
                socket.write_all(response.as_bytes()).await.unwrap();
            }
        };
        let ask = async { assert_eq!(client.get::<u16>("/api/model").await.unwrap(), 200) };
        tokio::join!(serve, ask);
    }
}
