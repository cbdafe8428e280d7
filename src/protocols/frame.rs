//! Reads a CLI's frames as types. Unknown frames and fields are passed over; a field that we rely on has to be there.

use serde::Deserialize;

use crate::{
    dsh::{Code, Failure},
    hub::Source,
    json::{self, Mismatch},
    process::Process,
};

/// `what` names the frame in a failure, as in "a reply".
pub fn read<'a, T: Deserialize<'a>>(cli: &str, what: &str, json: &'a str) -> Result<T, Failure> {
    json::read(json).map_err(|why| mismatch(cli, what, &why))
}

pub fn mismatch(cli: &str, what: &str, why: &Mismatch) -> Failure {
    let remedy = "Run `dsh-llmd doctor` to see if this version is tested.";
    Failure::caused(
        Code::Protocol,
        format!("{cli} sent {what} with {why}"),
        remedy,
    )
}

impl Source for Process {
    async fn next(&mut self) -> Result<String, Failure> {
        Ok(self.frame().await?)
    }
}
