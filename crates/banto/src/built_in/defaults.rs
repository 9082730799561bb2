//! The models that are offered when there is no other, and which of them this machine has the memory for.

use banto_core::{Notice, notice};
use rustix::process::{Resource, getrlimit};

pub const EMBEDDINGS: &str = "local/sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// The best comes first. All are under Apache 2.0.
pub const CHOICES: [Choice; 4] = [
    Choice { name: "local/Qwen/Qwen3-1.7B-GGUF", megabytes: 1840, memory: 5800, calls_tools: true },
    Choice { name: "local/Qwen/Qwen3-0.6B-GGUF", megabytes: 640, memory: 3400, calls_tools: true },
    Choice { name: "local/HuggingFaceTB/SmolLM2-360M-Instruct", megabytes: 726, memory: 1600, calls_tools: false },
    Choice { name: "local/HuggingFaceTB/SmolLM2-135M-Instruct", megabytes: 272, memory: 0, calls_tools: false },
];

pub struct Choice {
    pub name: &'static str,
    /// Of the download, for when the hub has not been asked.
    pub megabytes: u64,
    /// In megabytes, with a full window, and the second copy that candle makes of quantized weights on newer CPUs. The last is tried on any machine.
    memory: u64,
    calls_tools: bool,
}

impl Choice {
    pub fn fits(&self) -> bool {
        free_memory().is_none_or(|free| free / 1_000_000 >= self.memory)
    }

    pub fn limits(&self) -> Notice {
        let limits = match self.calls_tools {
            true => notice!(
                "It is small, and runs on this machine's CPU. It can chat and use a tool or two, but it gets facts wrong and cannot do long tasks or coding.",
                "このマシンの CPU で動く小さなモデルです。会話と簡単なツールの利用はできますが、事実を間違えることがあり、長い作業やコーディングはできません。",
            ),
            false => notice!(
                "It is very small, and only chats, in English. It often gets things wrong, cannot use files, commands or the web, and takes no notes.",
                "英語の会話だけができる、ごく小さなモデルです。間違いが多く、ファイル、コマンド、Web は使えず、会話から覚え書きを作ることもしません。",
            ),
        };
        limits.then(&notice!(
            "For a better model, run `banto init` or set LLM_MODEL.",
            "より高性能なモデルを使うには、`banto init` を実行するか LLM_MODEL を設定してください。",
        ))
    }
}

/// In bytes: the least of what the machine, its container and `ulimit` leave.
fn free_memory() -> Option<u64> {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let linux = || Some(number(read("/proc/meminfo")?.split_once("MemAvailable:")?.1)? * 1024);
    // macOS tells only how much there is in all.
    let macos = || {
        let said = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.memsize"]).output().ok()?;
        Some(number(&String::from_utf8_lossy(&said.stdout))? / 2)
    };
    let container =
        ["memory.max", "memory/memory.limit_in_bytes"].map(|name| number(&read(&format!("/sys/fs/cgroup/{name}"))?));
    container.into_iter().chain([linux().or_else(macos), getrlimit(Resource::As).current]).flatten().min()
}
