//! Where tracing's output goes. Nothing that is logged may hold conversation text or a CLI's own words.

use std::{
    fs,
    io::{self, Write},
    panic::{self, PanicHookInfo},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, Registry, filter::Targets, fmt::MakeWriter, layer::SubscriberExt, reload,
    util::SubscriberInitExt,
};

use crate::{
    config::{self, LogKeys, LogLevel},
    process::{self, private},
};

/// The log keys can be edited while the daemon runs.
static OUTPUT: OnceLock<reload::Handle<Output, Registry>> = OnceLock::new();

type Output = Box<dyn Layer<Registry> + Send + Sync>;

pub fn to_stderr(keys: &LogKeys) {
    start(keys, io::stderr);
}

pub fn to_files(keys: &LogKeys) {
    start(keys, Arc::new(LogFiles::new(keys)));
}

fn start(keys: &LogKeys, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let level = match keys.log_level.unwrap_or(LogLevel::Info) {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // Libraries may log what they carry, so only our own events pass.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let output = layer.and_then(ours).boxed();
    match OUTPUT.get() {
        Some(handle) => _ = handle.reload(output),
        None => {
            let (layer, handle) = reload::Layer::new(output);
            let _ = OUTPUT.set(handle);
            let _ = tracing_subscriber::registry().with(layer).try_init();
            panic::set_hook(Box::new(report_panic));
        }
    }
}

/// A message that was formatted may quote a conversation, so only a constant one is shown.
fn report_panic(panic: &PanicHookInfo) {
    let place = panic.location().map_or_default(ToString::to_string);
    let cause = panic.payload().downcast_ref::<&'static str>();
    tracing::error!(place, cause, "panic");
    let _ = writeln!(
        io::stderr(),
        "dsh-llmd ran into a bug at {place}. Please report it."
    );
}

/// Size-capped files that several daemons share: each line is one append, and rotation happens under a file lock.
pub struct LogFiles {
    pub dir: PathBuf,
    max_bytes: u64,
    max_files: u8,
}

impl LogFiles {
    pub fn new(keys: &LogKeys) -> Self {
        Self {
            dir: keys
                .log_dir
                .as_deref()
                .map_or_else(|| config::cache_dir().join("logs"), process::user_path),
            max_bytes: keys.log_max_bytes.unwrap_or(2 << 20),
            max_files: keys.log_max_files.unwrap_or(3).max(1),
        }
    }

    /// The current file is number 0; higher numbers are older.
    pub fn path(&self, number: u8) -> PathBuf {
        self.dir.join(if number == 0 {
            "dsh-llmd.log".into()
        } else {
            format!("dsh-llmd.{number}.log")
        })
    }

    fn rotate(&self, full: &fs::File) -> io::Result<()> {
        // Another daemon is rotating this file, or just has.
        if full.try_lock().is_err() || fs::metadata(self.path(0))?.len() < self.max_bytes {
            return Ok(());
        }
        let _ = fs::remove_file(self.path(self.max_files - 1));
        for number in (1..self.max_files).rev() {
            let _ = fs::rename(self.path(number - 1), self.path(number));
        }
        Ok(())
    }
}

impl Write for &LogFiles {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = private::append(&self.path(0))?;
        file.write_all(line)?;
        if file.metadata()?.len() >= self.max_bytes {
            self.rotate(&file)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_rotate_within_their_limits() {
        let dir = tempfile::tempdir().unwrap();
        let files = LogFiles {
            dir: dir.path().join("logs"),
            max_bytes: 6,
            max_files: 3,
        };
        for number in 10..21 {
            (&files)
                .write_all(format!("{number}\n").as_bytes())
                .unwrap();
        }
        let texts: Vec<_> = (0..4)
            .map(|number| fs::read_to_string(files.path(number)).ok())
            .collect();
        assert_eq!(
            texts,
            [
                Some("20\n".into()),
                Some("18\n19\n".into()),
                Some("16\n17\n".into()),
                None
            ]
        );
    }
}
