//! Whether the proxies that the CLIs would use take a connection.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use hyper::Uri;
use tokio::{net::TcpStream, time::timeout};

use super::report::{Level, Section};
use crate::routing::Routes;

const VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];
const PATIENCE: Duration = Duration::from_secs(3);

/// A proxy's host and port, which leaves out any password. `None` if the value is no address.
type Address = Option<String>;

pub async fn examine(routes: &Routes) -> Section {
    let mut users: BTreeMap<(Address, String), Vec<String>> = BTreeMap::new();
    for account in routes.enabled_accounts() {
        let Ok(launch) = async { account.driver()?.launcher.launch().await }.await else {
            continue;
        };
        for (name, value) in &launch.env {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if VARIABLES.contains(&name.to_uppercase().as_str()) && !value.trim().is_empty() {
                users
                    .entry((address(&value), name.into()))
                    .or_default()
                    .push(account.title());
            }
        }
    }
    let faults = join_all(users.keys().map(|(address, _)| fault(address))).await;
    let mut section = Section::new("proxies", "Proxies");
    for (((address, name), titles), fault) in users.iter().zip(faults) {
        let (address, titles) = (address.as_deref().unwrap_or("its value"), titles.join(", "));
        match fault {
            None => section.add(Level::Ok, format!("{name}: {address} answers")),
            Some(fault) => section.add(
                Level::Warning,
                format!("{name}: {address} {fault}. It is used by {titles}. Start the proxy, or correct the variable."),
            ),
        };
    }
    section
}

fn address(value: &str) -> Address {
    let uri: Uri = value.trim().parse().ok()?;
    let usual_port = match uri.scheme_str() {
        Some("http") | None => 80,
        Some("https") => 443,
        Some(_socks) => 1080,
    };
    Some(format!(
        "{}:{}",
        uri.host()?,
        uri.port_u16().unwrap_or(usual_port)
    ))
}

async fn fault(address: &Address) -> Option<String> {
    let Some(address) = address else {
        return Some("is no address such as http://host:8080".into());
    };
    match timeout(PATIENCE, TcpStream::connect(address)).await {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(format!("does not answer: {error}")),
        Err(_) => Some(format!("does not answer within {PATIENCE:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_port_and_no_password() {
        for (value, expected) in [
            (
                "http://ann:secret@proxy.example:3128/",
                Some("proxy.example:3128"),
            ),
            ("proxy.example:8080\r", Some("proxy.example:8080")),
            ("socks5h://[::1]", Some("[::1]:1080")),
            ("https://proxy.example", Some("proxy.example:443")),
            ("not a proxy", None),
        ] {
            assert_eq!(address(value).as_deref(), expected);
        }
    }
}
