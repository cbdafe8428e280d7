//! Starts the process, and checks that it speaks our protocol.

use std::sync::Arc;

use super::{
    connection::{self, Connection},
    edition::Edition,
    failure::{self, Reporter},
    logs::Logs,
    requests::{Auth, Authenticate, Greet},
};
use crate::{
    driver::Launcher,
    dsh::{Code, Failure},
    hub::Server,
    process::Launch,
};

const PROTOCOL: u64 = 2;
const CAPABILITIES: [&str; 2] = ["multi_session_v2", "daemon_queries_v1"];

pub struct Greeted {
    pub server: Server<Connection>,
    pub version: Option<String>,
    pub is_logged_in: bool,
}

pub async fn greet(launcher: &Arc<Launcher>, launch: &Launch) -> Result<Greeted, Failure> {
    let edition = Edition::of(&launch.program);
    let logs = Logs(edition.folder(launcher).join("logs"));
    let start = async {
        let blocked = logs.clone();
        let cwd = launch.cwd.clone();
        launcher
            .with_files(move |files| blocked.block_sessions(files, &cwd))
            .await;
        let process = launch.clone().args(["--sdk"]).spawn()?;
        let stderr = process.stderr().clone();
        let reporter = Reporter {
            login: edition.with_own_command(&launcher.login_remedy()),
        };
        let server = Server::new(Connection::new(process.input().clone(), reporter), process);
        let greeted = handshake(launcher, server).await;
        launcher
            .with_files(move |files| logs.remove_runs(files))
            .await;
        greeted.map_err(|failure| match stderr.text() {
            said if said.contains("unknown option") => too_old(launcher, "it has no `--sdk` mode"),
            said => failure.and_said(&said),
        })
    };
    launcher.starts.run(start).await
}

async fn handshake(launcher: &Launcher, server: Server<Connection>) -> Result<Greeted, Failure> {
    let connection = server.protocol();
    let request = Greet {
        daemon_protocol_version: PROTOCOL,
        capabilities: CAPABILITIES,
        sdk_version: concat!("dsh-llmd/", env!("CARGO_PKG_VERSION")),
        auth: Auth::Qodercli,
    };
    let reply = server.wait(connection.request(None, &request)).await?;
    let greeting = reply
        .outcome
        .map_err(|rejection| match rejection.code.as_str() {
            "AUTH_PAYLOAD_MISSING" => {
                too_old(launcher, "it cannot use its own login in `--sdk` mode")
            }
            _ => failure::unsupported(&Failure::quote(&rejection.message)),
        })?;
    let protocol = greeting.daemon_protocol_version;
    if protocol > PROTOCOL {
        return Err(failure::unsupported(&format!(
            "it is too new, with protocol {protocol} in place of {PROTOCOL}"
        )));
    }
    let has = |needed: &&str| {
        greeting
            .capabilities
            .iter()
            .any(|offered| offered == needed)
    };
    if protocol < PROTOCOL || !CAPABILITIES.iter().all(has) {
        let version = Failure::quote(greeting.daemon_version.as_deref().unwrap_or_default());
        let why = format!("version {version} cannot share one process among conversations");
        return Err(too_old(launcher, &why));
    }
    let login = connection::ask(&server, &Authenticate {}).await?;
    Ok(Greeted {
        server,
        version: greeting.daemon_version,
        is_logged_in: login.authenticated,
    })
}

fn too_old(launcher: &Launcher, why: &str) -> Failure {
    let message = format!(
        "Qoder is too old: {why}. Run `{}`.",
        launcher.preset.install
    );
    Failure::new(Code::Unsupported, message)
}
