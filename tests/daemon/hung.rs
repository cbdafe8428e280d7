//! A folder on a mount that never answers.

use std::process::Command;

use serde_json::json;

use crate::{
    client::{Daemon, Home, eventually},
    conversation::Conversation,
};

#[test]
fn a_hung_mount_holds_up_only_the_cli_that_is_looked_for_on_it() {
    let home = Home::new();
    let library = home.path("hung_mount.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fakes/hung_mount.c");
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", source, "-ldl", "-o"])
        .arg(&library);
    assert!(compiler.status().unwrap().success());

    let mut command = home.command();
    // The loader splits this list at spaces, which the home has.
    command
        .current_dir(home.path(""))
        .env("LD_PRELOAD", "./hung_mount.so");
    command.env("HUNG_SIGNAL", home.path("hangs"));
    let config = json!({"codex": {"env": {"PATH": "/hung mount/bin"}}, "claudeCode": {"env": {"LD_PRELOAD": ""}}});
    let mut daemon = Daemon::start(command, config);

    let stuck = Conversation::on("codex", "stuck")
        .tell("hello")
        .start(&daemon);
    eventually("the mount is looked at", || home.path("hangs").exists());
    Conversation::new("healthy").tell("hello").step(&daemon);
    daemon.notify("cancel", json!({"id": stuck.call.id}));
    assert_eq!(stuck.finish().code(), "ABORTED");
    daemon.close();
    home.assert_nothing_left();
}
