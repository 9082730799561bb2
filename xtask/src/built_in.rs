//! Measures built-in models beside Ollama. Both get the same requests, in turns, and are timed from outside.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use banto_testkit::{http_client, until};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::bench::{median_ms, row};

const SAMPLES: usize = 7;
const REPLY_TOKENS: u64 = 64;
const TEMPLATE: &str =
    "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n";

struct Ollama {
    program: PathBuf,
    home: tempfile::TempDir,
    address: String,
    server: Child,
}

/// When each piece of a reply came, counted from the request, and its last event.
#[derive(Default)]
struct Timed {
    pieces: Vec<Duration>,
    last: Value,
}

pub async fn run(binary: &Path) -> Result<()> {
    let weights = PathBuf::from(std::env::var_os("BANTO_TEST_WEIGHTS").context("run this with scripts/built-in")?);
    let (folder, mut ollama) = (weights.join("SmolLM2-135M-Instruct"), Ollama::start().await?);
    println!("| Measure | banto | Ollama | Ratio of speeds | |\n|---|---|---|---|---|");
    for kind in ["F16", "Q8_0", "Q4_K_M"] {
        let gguf = ollama.import(&folder, kind).await?;
        compare(binary, &gguf, &ollama, kind, kind).await?;
    }
    compare(binary, &folder, &ollama, "F16", "Safetensors, beside F16").await?;
    ollama.stop().await?;

    println!("\n| Measure | Result | Target | |\n|---|---|---|---|");
    let embeddings = format!("local/{}", weights.join("paraphrase-multilingual-MiniLM-L12-v2").display());
    crate::memory::recall(binary, Some(&embeddings)).await
}

async fn compare(binary: &Path, path: &Path, ollama: &Ollama, model: &str, title: &str) -> Result<()> {
    let threads = std::thread::available_parallelism()?.to_string();
    let mut command = Command::new(binary);
    command.arg("--run-model").arg(path).env_clear().env("RAYON_NUM_THREADS", threads);
    let mut own = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut samples = Vec::new();
    // The first also loads the model. Each begins differently, so that neither has read it before.
    for number in 0..=SAMPLES {
        let text = format!(
            "{number}. {}Write a long story about this shop.",
            "The tea shop by the river opens at nine. ".repeat(48)
        );
        let options = json!({"temperature": 0, "num_predict": REPLY_TOKENS, "num_ctx": 2048});
        let messages = json!([{"role": "system", "content": format!("{number} is your name.")}, {"role": "user", "content": text}]);
        let request = json!({"model": model, "messages": messages, "options": options});
        let both = [ask_own(&mut own, &request).await?, ollama.ask(&request).await?];
        let [ours, theirs] = [0, 1].map(|side| &both[side].last);
        ensure!(both.iter().all(|timed| timed.pieces.len() > 8), "a reply is too short to be timed: {ours} {theirs}");
        ensure!(ours["prompt_eval_count"] == theirs["prompt_eval_count"], "the prompts differ: {ours} {theirs}");
        samples.push(both);
    }
    let tokens = &samples[0][0].last["prompt_eval_count"];
    let medians = |of: fn(&Timed) -> Duration| {
        [0, 1].map(|side| median_ms(samples[1..].iter().map(|both| of(&both[side])).collect()))
    };
    let verdict = |[ours, theirs]: [f64; 2]| {
        format!("{:.2} | {}", theirs / ours, if theirs / ours >= 0.5 { "met" } else { "MISSED" })
    };
    let (each, first) = (medians(Timed::each_token), medians(|timed| timed.pieces[0]));
    println!("| {title}: tokens a second | {:.0} | {:.0} | {} |", 1000.0 / each[0], 1000.0 / each[1], verdict(each));
    println!("| {title}: first token after {tokens} | {:.0} ms | {:.0} ms | {} |", first[0], first[1], verdict(first));
    row(&format!("{title}: the same from a cold start"), samples[0][0].pieces[0].as_secs_f64() * 1000.0, None, "ms");
    Ok(())
}

async fn ask_own(child: &mut Child, request: &Value) -> Result<Timed> {
    let (input, output) = child.stdin.as_mut().zip(child.stdout.as_mut()).context("it has no pipes")?;
    let (mut timed, mut lines, started) = (Timed::default(), BufReader::new(output).lines(), Instant::now());
    input.write_all(format!("{request}\n").as_bytes()).await?;
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        timed.add(line.as_bytes(), started)?;
    }
    Ok(timed)
}

impl Timed {
    fn add(&mut self, line: &[u8], started: Instant) -> Result<()> {
        self.last = serde_json::from_slice(line)?;
        self.pieces.extend((self.last["done"] != true).then(|| started.elapsed()));
        Ok(())
    }

    /// In English, each token is a piece.
    fn each_token(&self) -> Duration {
        (self.pieces[self.pieces.len() - 1] - self.pieces[0]) / (self.pieces.len() as u32 - 1)
    }
}

impl Ollama {
    async fn start() -> Result<Self> {
        let program = Path::new(&std::env::var_os("BANTO_TEST_OLLAMA_BIN").context("run this with scripts/built-in")?)
            .join("ollama");
        let home = tempfile::tempdir()?;
        let log = home.path().join("log");
        let mut command = Command::new(&program);
        command
            .arg("serve")
            .env_clear()
            .env("HOME", home.path())
            .envs([("OLLAMA_HOST", "127.0.0.1:0"), ("OLLAMA_NO_CLOUD", "1")]);
        let server = command.stdout(Stdio::null()).stderr(std::fs::File::create(&log)?).kill_on_drop(true).spawn()?;
        let address =
            || Some(std::fs::read_to_string(&log).ok()?.split_once("Listening on ")?.1.split_once(' ')?.0.to_owned());
        until("Ollama listens", async || address().is_some()).await;
        Ok(Self { address: address().unwrap_or_default(), program, home, server })
    }

    /// Has it convert the model, and returns the GGUF file that it will run.
    async fn import(&self, folder: &Path, kind: &str) -> Result<PathBuf> {
        let file = self.home.path().join("Modelfile");
        std::fs::write(&file, format!("FROM {}\nTEMPLATE \"\"\"{TEMPLATE}\"\"\"\n", folder.display()))?;
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).env("OLLAMA_HOST", &self.address);
        command.args(["create", kind, "-f"]).arg(file).args(if kind == "F16" { vec![] } else { vec!["-q", kind] });
        let output = command.output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let shown: Value = self.post("show", &json!({"model": kind})).await?.json().await?;
        let path =
            shown["modelfile"].as_str().and_then(|text| text.lines().find_map(|line| line.strip_prefix("FROM ")));
        Ok(path.context("Ollama names no file")?.into())
    }

    async fn ask(&self, request: &Value) -> Result<Timed> {
        let (mut timed, mut pending, started) = (Timed::default(), Vec::new(), Instant::now());
        let mut response = self.post("chat", request).await?;
        while let Some(bytes) = response.chunk().await? {
            pending.extend(bytes);
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                timed.add(pending.drain(..=end).as_slice(), started)?;
            }
        }
        Ok(timed)
    }

    async fn post(&self, route: &str, body: &Value) -> Result<reqwest::Response> {
        Ok(http_client().post(format!("http://{}/api/{route}", self.address)).json(body).send().await?)
    }

    /// Told in this way, it takes its own children along.
    async fn stop(&mut self) -> Result<()> {
        let pid =
            self.server.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)).context("Ollama has ended")?;
        rustix::process::kill_process(pid, rustix::process::Signal::TERM)?;
        Ok(self.server.wait().await.map(drop)?)
    }
}
