//! Files and folders that only the user can read.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    path::Path,
};

pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file for appending or locking, creating it and its folder as needed.
pub fn append(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows locks only a file that is open for reading or writing; appending does not count.
    options.create(true).append(true).read(true);
    options
        .open(path)
        .or_else(|_| create_dir(parent(path)).and_then(|()| options.open(path)))
}

/// Replaces a file in one step, so that no other process reads half of it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_dir(parent(path))?;
    let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
