//! `dsh-llmd install`: writes the plugin package and adds it to a DSH profile.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use xxhash_rust::xxh3::Xxh3;

use crate::{config::user_path, process::Search};

const SHIM: [(&str, &str); 8] = [
    ("package.json", include_str!("../../shim/package.json")),
    ("cordis.patch.yml", include_str!("../../shim/cordis.patch.yml")),
    ("index.js", include_str!("../../shim/index.js")),
    ("binary.js", include_str!("../../shim/binary.js")),
    ("daemon.js", include_str!("../../shim/daemon.js")),
    ("requests.js", include_str!("../../shim/requests.js")),
    ("routes.js", include_str!("../../shim/routes.js")),
    ("constants.js", include_str!("../../shim/constants.js")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The DSH profile to add the plugin to
    #[arg(long, default_value = "web")]
    profile: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("DSH is not installed. Run `npm install -g @deepseek-ai/dsh`.")]
    NoDsh,
    #[error("`dsh plugin add` failed; its output is above. It needs pnpm on PATH.")]
    Add,
    #[error("the plugin could not be written: {0}. Check that DSH's home is writable.")]
    Io(#[from] io::Error),
}

pub fn run(args: &Args) -> Result<(), Error> {
    let dsh = Search::usual().find(&["dsh"]).ok_or(Error::NoDsh)?;
    let package = write_package()?;
    let status = Command::new(dsh.path)
        .args(["plugin", "--profile", &args.profile, "add", "--prefer-offline"])
        .arg(format!("file:{}", package.display()))
        .status()?;
    if !status.success() {
        return Err(Error::Add);
    }
    println!("Added dsh-llmd to the profile {}. Quit and relaunch DSH.", args.profile);
    Ok(())
}

/// The folder is named by its content, as pnpm does not look again at a folder that it has installed from.
fn write_package() -> io::Result<PathBuf> {
    let binary = env::current_exe()?;
    let mut hash = Xxh3::new();
    hash.update(&fs::read(&binary)?);
    let home = env::var("DSH_HOME").map_or_else(|_| user_path("~/.dsh"), |home| user_path(&home));
    let package = home.join(format!("llmd/{:016x}", hash.digest()));
    let copy = package.join("bin").join(Path::new("dsh-llmd").with_extension(env::consts::EXE_EXTENSION));
    if !copy.exists() {
        fs::create_dir_all(package.join("bin"))?;
        SHIM.iter().try_for_each(|(name, text)| fs::write(package.join(name), text))?;
        fs::copy(binary, copy)?;
    }
    Ok(package)
}
