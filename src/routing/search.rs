//! Which account serves a web search.

use tokio::time::timeout;

use super::{catalog::Need, routes::Routes};
use crate::{
    config::WebSearch,
    driver::{DEFAULT_MODEL, Found},
    dsh::{Code, Failure},
};

impl Routes {
    /// Searches on the route that the user has named, or else on the account that the conversation runs on.
    /// `None` if there is neither, or searching is switched off.
    pub async fn search(
        &self,
        conversation: Option<(&str, &str)>,
        query: &str,
    ) -> Result<Option<Found>, Failure> {
        let chosen = match &self.config.shared.web_search {
            Some(WebSearch::Route(route)) => Some((route.trim(), DEFAULT_MODEL)),
            Some(WebSearch::Enabled(false)) => None,
            Some(WebSearch::Enabled(true)) | None => conversation,
        };
        let Some((route, model)) = chosen else {
            return Ok(None);
        };
        let target = self.resolve(route, model, Need::Live).await?;
        let listing = target.driver.catalog.listing();
        let limit = self.config.shared.stall_timeout();
        let late = |_| {
            let cause = format!("The web search did not end within {limit:?}");
            Failure::caused(Code::Timeout, cause, "Try again.")
        };
        let found = timeout(limit, target.driver.adapter.search(query, &listing))
            .await
            .map_err(late)??;
        let lacking = || {
            let cause = format!("{} offers DSH no web search", target.account.title());
            let remedy = "Set `webSearch: claude-code` or `webSearch: codex` in the `llmd` config, or give DSH a DeepSeek key.";
            Failure::caused(Code::Unsupported, cause, remedy)
        };
        found.map(Some).ok_or_else(lacking)
    }
}
