//! What a vendor's web search has found.

use serde::Serialize;

use crate::dsh::{Code, Failure};

/// It has the shape that DSH's `web` service takes.
#[derive(Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Found {
    /// The model's summary.
    content: String,
    /// Only pages that the vendor's search has named, never addresses from the summary.
    #[cfg_attr(test, ts(inline))]
    sources: Vec<Source>,
}

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
struct Source {
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
}

impl Found {
    pub fn add_text(&mut self, text: &str) {
        self.content.push_str(text);
    }

    pub fn add_source(&mut self, url: String, title: Option<String>) {
        if !self.sources.iter().any(|source| source.url == url) {
            self.sources.push(Source { url, title });
        }
    }

    /// The failure for an answer that came without a search. `said` is what came instead.
    pub fn not_searched(cli: &str, said: &str) -> Failure {
        let failure = Failure::caused(
            Code::Provider,
            format!("{cli} did not search the web"),
            "Try again, or check that its account and provider allow web search.",
        );
        failure.and_said(said)
    }

    pub fn text(&self) -> &str {
        &self.content
    }
}
