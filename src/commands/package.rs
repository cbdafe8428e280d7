//! The plugin package: the embedded shim, and a copy of this executable.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

pub const NAME: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../shim/", $name)))),*] };
}

/// All of `shim/` that is needed at run time. A test names any file that is missing here.
const SHIM: &[(&str, &str)] = embed![
    "binary.js",
    "cli.js",
    "client.js",
    "constants.js",
    "cordis.patch.yml",
    "daemon.js",
    "environment.js",
    "hooks.js",
    "images.js",
    "index.js",
    "library.js",
    "limits.js",
    "package.json",
    "requests.js",
    "routes.js",
    "search.js",
    "status.js",
    "web/client.cards.js",
    "web/client.form.js",
    "web/client.js",
    "web/client.meter.js",
    "web/client.plan.js",
    "web/client.styles.js",
    "web/client.words.js",
    "web/icon.svg",
    "web/locale/en.json",
    "web/locale/zh.json",
];

/// The executable in the package at `dir`.
pub fn binary(dir: &Path) -> PathBuf {
    dir.join("bin")
        .join(NAME)
        .with_extension(env::consts::EXE_EXTENSION)
}

/// Writes the package into `dir`. The executable comes last and in one step, so a package that has it is whole.
pub fn write(dir: &Path) -> io::Result<()> {
    write_shim(dir)?;
    let copy = tempfile::NamedTempFile::new_in(dir.join("bin"))?.into_temp_path();
    fs::copy(env::current_exe()?, &copy)?;
    Ok(copy.persist(binary(dir))?)
}

/// The same into a new folder, sharing the executable of the package at `from` where the file system can.
pub fn write_linked(dir: &Path, from: &Path) -> io::Result<()> {
    write_shim(dir)?;
    fs::hard_link(binary(from), binary(dir)).or_else(|_| write(dir))
}

fn write_shim(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir.join("bin"))?;
    fs::create_dir_all(dir.join("web/locale"))?;
    SHIM.iter()
        .try_for_each(|(name, text)| fs::write(dir.join(name), text))?;
    fs::write(dir.join("LICENSE"), include_str!("../../LICENSE"))
}

/// Tells builds apart, as one version number can stand for many.
pub fn build_id(executable: &Path) -> io::Result<String> {
    Ok(format!("{:016x}", xxh3_64(&fs::read(executable)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_has_all_of_the_shim_and_the_version_of_the_crate() {
        for folder in ["", "web/", "web/locale/"] {
            let files = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("shim")
                .join(folder)
                .read_dir()
                .unwrap();
            for file in files
                .map(|file| file.unwrap())
                .filter(|file| file.path().is_file())
            {
                let name = file.file_name().into_string().unwrap();
                let for_development =
                    name.ends_with(".d.ts") || name == "tsconfig.json" || name.starts_with('.');
                let path = format!("{folder}{name}");
                assert!(
                    for_development || SHIM.iter().any(|(embedded, _)| *embedded == path),
                    "add {path} to SHIM"
                );
            }
        }
        let manifest: serde_json::Value =
            serde_json::from_str(include_str!("../../shim/package.json")).unwrap();
        assert_eq!(
            (&manifest["name"], &manifest["version"]),
            (&NAME.into(), &VERSION.into())
        );
    }
}
