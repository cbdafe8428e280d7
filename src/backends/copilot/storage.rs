//! The file system that the CLI's sessions get in place of the disk.
//!
//! On a disk the CLI writes its transcript late, even after a session is destroyed, so no deletion could be sure to come
//! last. Here what it writes is dropped, and all that there is to read is the history of a session that is being resumed.

use std::{collections::HashMap, path::Path, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const TRANSCRIPT: &str = "events.jsonl";
const NEVER: &str = "1970-01-01T00:00:00Z";
const NOT_FOUND: FileError = FileError { code: "ENOENT" };

#[derive(Clone, Default)]
pub struct Storage {
    /// By session.
    transcripts: Arc<Mutex<HashMap<String, Arc<str>>>>,
}

/// A transcript can be read while this lives.
pub struct Offer {
    storage: Storage,
    session: String,
}

/// The params of each method. A renaming has no `path`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Access {
    session_id: String,
    #[serde(default)]
    path: String,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    Done,
    Presence(Presence),
    Content(Content),
    Status(Status),
    Listing(Listing),
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Presence {
    exists: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Content {
    content: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<FileError>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Status {
    is_file: bool,
    is_directory: bool,
    size: usize,
    mtime: &'static str,
    birthtime: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<FileError>,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listing {
    entries: [String; 0],
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct FileError {
    code: &'static str,
}

impl Storage {
    pub fn offer(&self, session: &str, transcript: String) -> Offer {
        let mut transcripts = self.transcripts.lock();
        transcripts.insert(session.into(), transcript.into());
        Offer {
            storage: self.clone(),
            session: session.into(),
        }
    }

    /// For the method `sessionFs.<operation>`, unless we lack that.
    pub fn answer(&self, operation: &str, access: &Access) -> Option<Answer> {
        let path = Path::new(&access.path);
        let transcript = self.transcripts.lock().get(&access.session_id).cloned();
        let file = transcript.filter(|_| path.ends_with(TRANSCRIPT));
        // A session does not open unless the folders that it has made are there.
        let is_directory = path.extension().is_none();
        let exists = is_directory || file.is_some();
        Some(match operation {
            "appendFile" | "writeFile" | "mkdir" | "rename" | "rm" => Answer::Done,
            "readdir" | "readdirWithTypes" => Answer::Listing(Listing::default()),
            "exists" => Answer::Presence(Presence { exists }),
            "readFile" => Answer::Content(Content {
                error: file.is_none().then_some(NOT_FOUND),
                content: file.unwrap_or_default(),
            }),
            "stat" => Answer::Status(Status {
                is_file: file.is_some(),
                is_directory,
                size: file.map_or_default(|text| text.len()),
                mtime: NEVER,
                birthtime: NEVER,
                error: (!exists).then_some(NOT_FOUND),
            }),
            _ => return None,
        })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.storage.transcripts.lock().remove(&self.session);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(storage: &Storage, session: &str, path: &str) -> Value {
        let access = Access {
            session_id: session.into(),
            path: path.into(),
        };
        json!(storage.answer("readFile", &access))
    }

    #[test]
    fn a_transcript_is_there_for_its_own_session_and_only_while_offered() {
        let missing = json!({ "content": "", "error": { "code": "ENOENT" } });
        let storage = Storage::default();
        let offer = storage.offer("a", "rows".into());
        let path = "/state/events.jsonl";
        assert_eq!(read(&storage, "a", path), json!({ "content": "rows" }));
        assert_eq!(read(&storage, "a", "/state/settings.json"), missing);
        assert_eq!(read(&storage, "b", path), missing);
        drop(offer);
        assert_eq!(read(&storage, "a", path), missing);
    }
}
