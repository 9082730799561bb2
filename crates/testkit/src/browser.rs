//! Headless Chromium, through the ChromeDriver at `BANTO_TEST_CHROMEDRIVER`. It can reach nothing but loopback.

use std::process::Stdio;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::{http_client, until};

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    client: reqwest::Client,
    driver: Child,
    _home: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";

    pub async fn start() -> Self {
        let (home, client) = (tempfile::tempdir().unwrap(), http_client());
        let mut command = Command::new(std::env::var("BANTO_TEST_CHROMEDRIVER").unwrap());
        command
            .arg("--port=0")
            .env_clear()
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
            .env("PATH", "/usr/bin:/bin");
        let mut driver = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) = lines.next_line().await.unwrap().unwrap().split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --lang=en --window-size=1280,900";
        let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        let flags = flags.split(' ').chain([only_loopback]).chain(geteuid().is_root().then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": Vec::from_iter(flags)}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), client, driver, _home: home };
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, url: &str) {
        self.send("/url", json!({"url": url})).await.unwrap();
    }

    /// The value of a JavaScript expression, or null while a page is loading.
    pub async fn eval(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
            .unwrap_or_default()
    }

    /// All that shows in the elements that match.
    pub async fn text(&self, selector: &str) -> String {
        let all = format!(
            "[...document.querySelectorAll({})].map(each => each.innerText ?? each.textContent)",
            json!(selector)
        );
        self.eval(&format!("{all}.join('\\n')")).await.as_str().unwrap_or_default().into()
    }

    pub async fn until_shown(&self, selector: &str, text: &str) {
        let is_shown =
            async || self.text(selector).await.contains(text) && self.eval("document.readyState").await == "complete";
        until(&format!("{selector} shows {text:?}"), is_shown).await;
    }

    /// Clicks the button or link that has this text.
    pub async fn click(&self, label: &str) {
        let path =
            format!("//*[self::button or self::a or self::summary or self::label][normalize-space() = '{label}']");
        self.act(json!({"using": "xpath", "value": path}), "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(json!({"using": "css selector", "value": selector}), "value", json!({"text": text})).await;
    }

    /// Types in place of what a field holds.
    pub async fn fill(&self, name: &str, text: &str) {
        let selector = format!("[name={name}]");
        self.act(json!({"using": "css selector", "value": selector}), "clear", json!({})).await;
        self.type_into(&selector, text).await;
    }

    /// Presses keys, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.send("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}))
            .await
            .unwrap();
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}))
            .await
            .unwrap();
    }

    /// Script errors, failed requests and what the page's policy blocked, since the last call.
    pub async fn errors(&self) -> Vec<String> {
        let entries = self.send("/se/log", json!({"type": "browser"})).await.unwrap();
        entries.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// The element may not be there yet, or may have just been replaced.
    async fn act(&self, locator: Value, action: &str, body: Value) {
        let attempt = async || {
            let element = self.send("/element", locator.clone()).await?;
            self.send(&format!("/element/{}/{action}", element[ELEMENT].as_str().unwrap()), body.clone()).await
        };
        until(&format!("{action} works on {locator}"), async || attempt().await.is_ok()).await;
    }

    async fn send(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = self.client.post(format!("{}{path}", self.session)).json(&body).send().await.unwrap();
        let (is_ok, mut answer) = (response.status().is_success(), response.json::<Value>().await.unwrap());
        if is_ok { Ok(answer["value"].take()) } else { Err(answer) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
