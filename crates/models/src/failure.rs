//! Sorts what went wrong by what to do next, and words it with its fix.

use std::time::Duration;

use banto_core::json::text;
use banto_core::text::preview;
use banto_core::{Notice, notice};
use serde_json::Value;

use crate::built_in::Trouble;
use crate::wire::{self};
use crate::{ModelSpec, Provider};

/// A rate limit that lasts longer than this is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub kind: Kind,
    /// For people.
    pub detail: String,
    /// All that the server said, in lower case, to be searched.
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Unreachable,
    Certificate,
    /// Nothing came before the first-byte timeout. Sending again would only queue behind the first request.
    Silent,
    /// Overloaded or briefly rate-limited, with the wait that the server asked for.
    Busy(Option<Duration>),
    /// Out of quota, or rate-limited for long.
    Exhausted(Option<Duration>),
    CutOff,
    Empty,
    /// The output limit was used up before the answer began.
    NoRoomToAnswer,
    /// With the served window, if the server named it.
    TooLong(Option<u64>),
    OverBudget,
    BadKey,
    NotFound,
    Rejected,
    /// The model or its filter declined to answer.
    Declined,
    BuiltIn(Trouble),
}

impl Kind {
    /// Whether the same request may work later with nothing changed.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable | Self::Busy(_) | Self::Exhausted(Some(_)) | Self::CutOff)
    }
}

impl Failure {
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), evidence: String::new() }
    }

    pub fn from_transport(error: banto_net::Error) -> Self {
        let (was_connected, detail) = (!error.is_connect(), banto_net::describe(error));
        let kind = match was_connected {
            true => Kind::CutOff,
            false if detail.to_lowercase().contains("certificate") => Kind::Certificate,
            false => Kind::Unreachable,
        };
        Self::new(kind, detail)
    }

    pub fn from_status(status: u16, body: &str, asked_wait: Option<Duration>) -> Self {
        let evidence = body.to_lowercase();
        let message = match serde_json::from_str(body) {
            Ok(json) => message_in(&json),
            Err(_) if body.trim_start().starts_with('<') => "a web page".into(),
            Err(_) => body.into(),
        };
        let kind = sort(status, &evidence, asked_wait.or_else(|| wait_in(&evidence)));
        Self { kind, detail: format!("HTTP {status}: {}", preview(&message, 400)), evidence }
    }

    /// An error inside a stream that began with status 200.
    pub fn from_event(error: &Value) -> Self {
        let evidence = error.to_string().to_lowercase();
        let stated = [&error["code"], &error["status"]].into_iter().filter_map(Value::as_u64);
        let status = match stated.filter_map(|code| u16::try_from(code).ok()).find(|code| (400..600).contains(code)) {
            Some(status) => status,
            None if mentions(&evidence, &["rate_limit", "quota"]) => 429,
            None if mentions(&evidence, &["authentication", "permission"]) => 401,
            None if mentions(&evidence, &["invalid_request", "invalid_prompt", "badrequest"]) => 400,
            None => 500,
        };
        Self { kind: sort(status, &evidence, wait_in(&evidence)), detail: preview(&message_in(error), 400), evidence }
    }

    pub fn notice(&self, spec: &ModelSpec) -> Notice {
        let (name, id, url, detail) = (&spec.name, &spec.name.id, wire::url(spec), &self.detail);
        let what = match spec.built_in {
            Some(_) => notice!("{name} failed: {detail}", "{name} の呼び出しに失敗しました: {detail}"),
            None => notice!("{name} at {url} failed: {detail}", "{name} ({url}) の呼び出しに失敗しました: {detail}"),
        };
        let key = name.provider.key_variable();
        what.then(&match &self.kind {
            Kind::BuiltIn(trouble) => return trouble.notice(name, detail),
            Kind::Unreachable | Kind::BadKey | Kind::NotFound if spec.is_personal => notice!(
                "This is your own choice of model. Check its name, address and key under Settings in the console.",
                "これはあなたが設定したモデルです。コンソールの「設定」で名前、アドレス、キーを確認してください。",
            ),
            Kind::Unreachable => notice!(
                "Check that the server is running, and that its address and any HTTPS_PROXY are right. `banto config` shows whether LLM_BASE_URL or another setting gave it.",
                "サーバーが起動しているか、アドレスと HTTPS_PROXY が正しいかを確認してください。設定元（LLM_BASE_URL など）は `banto config` で分かります。",
            ),
            Kind::Certificate => notice!(
                "If the server or proxy uses a private CA, set SSL_CERT_FILE to that CA's PEM file.",
                "サーバーやプロキシが独自の CA を使っている場合は、その PEM ファイルを SSL_CERT_FILE に指定してください。",
            ),
            Kind::Silent => notice!(
                "If the model needs longer to begin, raise LLM_FIRST_BYTE_TIMEOUT.",
                "応答の開始にもっと時間がかかるモデルなら、LLM_FIRST_BYTE_TIMEOUT を増やしてください。",
            ),
            Kind::Busy(_) | Kind::CutOff => notice!(
                "Retries did not help. Try again later, or list other models in LLM_FALLBACK_MODELS.",
                "再試行でも回復しませんでした。時間をおくか、LLM_FALLBACK_MODELS に別のモデルを指定してください。",
            ),
            Kind::Exhausted(_) => notice!(
                "The account's quota or rate limit is used up. Check its plan and billing, or try again later.",
                "アカウントの利用枠またはレート制限を使い切っています。プランと請求を確認するか、時間をおいてください。",
            ),
            Kind::Empty | Kind::Declined => {
                notice!("Word the request differently, or use another model.", "言い方を変えるか、別のモデルを使ってください。")
            }
            Kind::NoRoomToAnswer => notice!(
                "Raise LLM_MAX_TOKENS, or set LLM_ENABLE_THINKING=false.",
                "LLM_MAX_TOKENS を増やすか、LLM_ENABLE_THINKING=false にしてください。",
            ),
            Kind::TooLong(_) => notice!(
                "Send a shorter message, shorten AGENT.md and RULES.md, or use a model with a larger window.",
                "メッセージや AGENT.md、RULES.md を短くするか、コンテキストの大きいモデルを使ってください。",
            ),
            Kind::OverBudget => notice!(
                "Ask for less, or raise the budget that `banto usage` and `banto config` show to be nearly used up.",
                "依頼を小さくするか、`banto usage` と `banto config` で残りの少ない予算を確認して増やしてください。",
            ),
            Kind::BadKey => notice!(
                "Check the key in LLM_API_KEY or {key}. `banto config` shows where it is set.",
                "LLM_API_KEY または {key} のキーを確認してください。設定元は `banto config` で分かります。",
            ),
            Kind::NotFound if name.provider == Provider::Ollama => notice!(
                "Run `ollama pull {id}`, or correct LLM_MODEL or LLM_BASE_URL.",
                "`ollama pull {id}` を実行するか、LLM_MODEL と LLM_BASE_URL を確認してください。",
            ),
            Kind::NotFound if name.wire == wire::Wire::Responses => notice!(
                "Check LLM_MODEL and LLM_BASE_URL, which usually ends in /v1. A server without the Responses API needs LLM_MODEL=openai/chat/{id}.",
                "LLM_MODEL と LLM_BASE_URL（通常は /v1 で終わります）を確認してください。Responses API のないサーバーでは LLM_MODEL=openai/chat/{id} とします。",
            ),
            Kind::NotFound => notice!(
                "Check LLM_MODEL and LLM_BASE_URL. OpenAI-compatible addresses usually end in /v1.",
                "LLM_MODEL と LLM_BASE_URL を確認してください。OpenAI 互換のアドレスは通常 /v1 で終わります。",
            ),
            Kind::Rejected => notice!(
                "The server refused the request itself. Check LLM_MODEL, or start afresh with /new.",
                "リクエスト自体が拒否されました。LLM_MODEL を確認するか、/new で会話を新しくしてください。",
            ),
        })
    }
}

pub(crate) fn mentions(evidence: &str, words: &[&str]) -> bool {
    words.iter().any(|word| evidence.contains(word))
}

fn sort(status: u16, evidence: &str, wait: Option<Duration>) -> Kind {
    let says = |words: &[&str]| mentions(evidence, words);
    let overflows = says(&["prompt is too long", "prompt too long", "input is too long", "maximum prompt length"])
        || says(&[
            "context length",
            "context_length",
            "context size",
            "context_size",
            "context window",
            "context limit",
        ])
        || (says(&["input token", "input length", "prompt length", "model length"])
            && says(&["exceed", "longer than"]));
    let out_of_credit = says(&["quota", "credit", "billing", "balance", "spend limit", "spend_limit", "usage limit"]);
    let no_such_model =
        says(&["model_not_found", "invalid model", "unknown model", "not a valid model", "no models loaded"])
            || (says(&["model"]) && says(&["not found", "not exist"]));
    match (status, wait) {
        (429, Some(wait)) if wait > LONGEST_WAIT => Kind::Exhausted(Some(wait)),
        // Gemini speaks of quota even for a limit of seconds, but then it names the wait.
        (429, Some(wait)) if !says(&["insufficient_quota"]) => Kind::Busy(Some(wait)),
        (402, _) => Kind::Exhausted(None),
        (400 | 403 | 429, _) if out_of_credit && !overflows => Kind::Exhausted(None),
        (429, _) => Kind::Busy(None),
        _ if overflows || status == 413 => Kind::TooLong(window_in(evidence)),
        (401 | 403, _) => Kind::BadKey,
        (400, _) if says(&["api key", "api_key"]) => Kind::BadKey,
        (400 | 422, _) if no_such_model => Kind::NotFound,
        (300..=399 | 404 | 405 | 410 | 501, _) => Kind::NotFound,
        (408 | 409 | 425 | 500.., Some(wait)) if wait > LONGEST_WAIT => Kind::Exhausted(Some(wait)),
        (408 | 409 | 425 | 500.., _) => Kind::Busy(wait),
        (407, _) => Kind::Unreachable,
        _ => Kind::Rejected,
    }
}

fn message_in(json: &Value) -> String {
    let error = json.get(0).unwrap_or(json);
    let places = [&error["error"]["message"], &error["error"], &error["message"], &error["detail"], error];
    places.into_iter().map(text).find(|message| !message.is_empty()).map_or_else(|| error.to_string(), String::from)
}

/// The number that directly follows `marker`, and the text after it.
fn number_after<'a>(evidence: &'a str, marker: &str) -> Option<(f64, &'a str)> {
    let after = evidence.split_once(marker)?.1.trim_start_matches([' ', '(', ':', '"']);
    let (digits, rest) =
        after.split_at(after.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(after.len()));
    Some((digits.replace(',', "").parse().ok()?, rest))
}

fn window_in(evidence: &str) -> Option<u64> {
    const MARKERS: [&str; 9] = [
        "maximum context length is",
        "context length of only",
        "context length of",
        "available context size",
        "\"n_ctx\"",
        "tokens >",
        "number of tokens allowed",
        "maximum prompt length is",
        "maximum model length of",
    ];
    let numbers = MARKERS.iter().filter_map(|marker| number_after(evidence, marker));
    numbers.map(|(number, _)| number as u64).find(|window| *window >= 256)
}

/// Some servers name the wait only in words: "try again in 1.5s", "retry in 2m30s".
fn wait_in(evidence: &str) -> Option<Duration> {
    let (number, unit) = ["try again in", "retry in"].iter().find_map(|marker| number_after(evidence, marker))?;
    Duration::try_from_secs_f64(seconds_in(number, unit)?).ok()
}

/// `after` begins with the number's unit, and may go on with a smaller part.
fn seconds_in(number: f64, after: &str) -> Option<f64> {
    let (unit, rest) = match after.trim_start() {
        after if after.starts_with("ms") => (0.001, ""),
        after if after.starts_with('s') => (1.0, ""),
        after => {
            after.strip_prefix('m').map(|rest| (60.0, rest)).or(after.strip_prefix('h').map(|rest| (3600.0, rest)))?
        }
    };
    let smaller = number_after(rest, "").and_then(|(number, after)| seconds_in(number, after));
    Some(number * unit + smaller.unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_in_words_is_read_whole() {
        let waits = ["retry in 2m30s.", "try again in 1h2m3.5s", "retry in 250ms", "retry in 3 minutes"];
        assert_eq!(waits.map(|wait| wait_in(wait).unwrap().as_secs_f64()), [150.0, 3723.5, 0.25, 180.0]);
    }

    #[test]
    fn errors_are_sorted_by_what_to_do_next() {
        let seconds = |seconds| Some(Duration::from_secs(seconds));
        let cases = [
            (400, "This model's maximum context length is 8,192 tokens.", None, Kind::TooLong(Some(8192))),
            (
                400,
                "request (9000 tokens) exceeds the available context size (4096 tokens)",
                None,
                Kind::TooLong(Some(4096)),
            ),
            (500, "Context size has been exceeded.", None, Kind::TooLong(None)),
            (400, "prompt is too long: 210000 tokens > 200000 maximum", None, Kind::TooLong(Some(200_000))),
            (
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (1048576).",
                None,
                Kind::TooLong(Some(1_048_576)),
            ),
            (413, "", None, Kind::TooLong(None)),
            (429, "slow down", seconds(2), Kind::Busy(seconds(2))),
            (429, "slow down", None, Kind::Busy(None)),
            (429, "slow down", seconds(172_800), Kind::Exhausted(seconds(172_800))),
            (429, "would exceed 30,000 input tokens per minute", None, Kind::Busy(None)),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, None, Kind::Exhausted(None)),
            (429, "You exceeded your current quota. Please retry in 7s.", None, Kind::Busy(seconds(7))),
            (400, "Your credit balance is too low", None, Kind::Exhausted(None)),
            (529, "Overloaded", None, Kind::Busy(None)),
            (400, r#"[{"error":{"message":"API key not valid."}}]"#, None, Kind::BadKey),
            (400, "Model Not Exist", None, Kind::NotFound),
            (400, "messages.1: roles must alternate", None, Kind::Rejected),
        ];
        for (status, body, wait, kind) in cases {
            assert_eq!(Failure::from_status(status, body, wait).kind, kind, "{body}");
        }
    }
}
