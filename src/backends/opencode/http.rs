//! JSON and server-sent events over loopback. It connects to one address itself, so no proxy setting can apply.

use std::{
    fmt::Display,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{Stream, StreamExt};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response,
    body::{Bytes, Incoming},
    client::conn::http1,
    header,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::net::TcpStream;

use crate::seam::{
    Code, Failure,
    json::{Lenient, repair_surrogates},
};

/// OpenCode echoes what it is sent, and 20 images of 3.5 MiB are 98 MB of base64.
pub const MAX_BYTES: usize = 256 << 20;

pub struct Client {
    port: u16,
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

    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.call(Method::GET, path, Bytes::new()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, Failure> {
        let bytes = serde_json::to_vec(&body).map_err(unreadable)?;
        drop(body);
        self.call(Method::POST, path, bytes.into()).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value, Failure> {
        self.call(Method::DELETE, path, Bytes::new()).await
    }

    /// Each event's JSON, with its size in bytes.
    pub async fn events(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = Result<(Value, usize), Failure>> + Send + Unpin + use<>, Failure>
    {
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
        Ok(SseByteStream::new(bounded).map(move |event| {
            unfinished.store(0, Relaxed);
            let data = event.map_err(lost)?.data.unwrap_or_default().into_bytes();
            let bytes = data.len();
            Ok((parse(data)?, bytes))
        }))
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Result<Value, Failure> {
        parse(read(self.send(method, path, body).await?).await?)
    }

    /// A connection for each request: on loopback that costs next to nothing, and none can have gone stale.
    async fn send(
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
            .map_err(unreadable)?;
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))
            .await
            .map_err(lost)?;
        socket.set_nodelay(true).map_err(lost)?;
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(socket)).await.map_err(lost)?;
        // It ends when the response has been read or dropped.
        tokio::spawn(connection);
        let response = sender.send_request(request).await.map_err(lost)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // Only a fault in the user's config is quoted: any other reason may repeat the request.
        let error = parse(read(response).await?).unwrap_or_default();
        let kind = Failure::quote(error["_tag"].as_str().unwrap_or(error["name"].text()));
        if kind.starts_with("Config") {
            let file = Failure::quote(error["data"]["path"].text());
            let message = format!(
                "OpenCode cannot read its config {file} ({kind}). Run `opencode` to see the mistake."
            );
            return Err(Failure::new(Code::InvalidConfig, message));
        }
        let message =
            format!("OpenCode answered {path} with {status} {kind}. Run `dsh-llmd doctor`.");
        Err(Failure::new(Code::Protocol, message))
    }
}

async fn read(response: Response<Incoming>) -> Result<Vec<u8>, Failure> {
    Ok(Limited::new(response.into_body(), MAX_BYTES)
        .collect()
        .await
        .map_err(lost)?
        .to_bytes()
        .into())
}

fn parse(mut json: Vec<u8>) -> Result<Value, Failure> {
    if json.is_empty() {
        return Ok(Value::Null);
    }
    repair_surrogates(&mut json);
    serde_json::from_slice(&json).map_err(unreadable)
}

pub fn lost(why: impl Display) -> Failure {
    let message = format!(
        "The connection to OpenCode was lost: {why}. Try again; if it recurs, run `dsh-llmd doctor`."
    );
    Failure::new(Code::Transport, message)
}

pub fn unreadable(why: impl Display) -> Failure {
    Failure::new(
        Code::Protocol,
        format!("OpenCode's answer cannot be read: {why}. Run `dsh-llmd doctor`."),
    )
}
