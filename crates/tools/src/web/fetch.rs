//! `webFetch`: one page, as Markdown.

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Concern, Effect, Tool, ToolOutput, ToolSpec};
use banto_net::Fetcher;
use serde_json::{Map, Value, json};
use url::Url;

use super::page;
use crate::{blocking, overflow};

const MAX_PAGE_BYTES: usize = 2_000_000;

pub(crate) struct WebFetch(pub Fetcher);

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"url": {"type": "string"}, "skip_chars": {"type": "integer", "description": "Where to go on in a long page"}});
        spec("webFetch", "Fetch a public web page, text or JSON.", &["url"], properties)
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["web_fetch"]
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsWeb]
    }

    async fn concerns(&self, arguments: &Map<String, Value>, _: &Call) -> Result<Vec<Concern>, String> {
        let (given, url) = address(&Args(arguments))?;
        Ok(vec![Concern::Fetches { url: given, host: url.host_str().unwrap_or_default().into() }])
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let args = Args(arguments);
        let skip = args.optional::<u64>(&["skip_chars"])?.unwrap_or(0);
        let fetched = self.0.get(address(&args)?.1, MAX_PAGE_BYTES).await?;
        blocking(move || {
            let cut = if fetched.is_cut {
                format!("\n[Only the first {MAX_PAGE_BYTES} bytes were read.]")
            } else {
                String::new()
            };
            Ok(format!("{}\n\n{}", fetched.url, overflow::page(&(page::as_text(&fetched)? + &cut), skip as usize))
                .into())
        })
        .await
    }
}

/// As it was given, and parsed.
fn address(args: &Args) -> Result<(String, Url), String> {
    if args.optional::<String>(&["method"])?.is_some_and(|method| !method.eq_ignore_ascii_case("get")) {
        return Err("webFetch only gets pages. For another method, run a command with network.".into());
    }
    let given = args.text(&["url"])?.trim().to_owned();
    // The scheme is added here, so that the gate sees the address that is fetched.
    let has_scheme = given.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphabetic()));
    let given = if has_scheme { given } else { format!("https://{given}") };
    let url = Url::parse(&given).map_err(|error| format!("`url` is not an address: {error}."))?;
    Ok((given, url))
}
