//! `/backend`, `/model`, `/project` and `/diff`. The runtime sends only an admin's here.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::text::first_word;
use banto_core::{Engine, Halt, Host, Lang, Notice, Outcome, Picks, Run, notice};
use banto_runtime::Command;
use banto_sandbox::Sandbox;
use banto_store::Store;

use super::switchboard::Switchboard;
use crate::config::{Backend, Config};

const MAX_MODEL_BYTES: usize = 200;
/// About three messages on Discord.
const DIFF_BYTES: usize = 5_500;

pub struct PicksCommands {
    board: Arc<Switchboard>,
    store: Store,
    sandbox: Sandbox,
    lang: Lang,
}

#[async_trait]
impl Engine for PicksCommands {
    async fn run(&self, run: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        let answer = match Command::parse(&run.input.text) {
            None | Some((Command::Diff, _)) => self.diff(&run.picks).await,
            Some((command, "")) => self.show(command, &run.picks),
            Some((command, words)) => match self.changed(command, words, run) {
                Err(why) => Err(why.then(&notice!("Nothing was changed.", "変更していません。"))),
                Ok(picks) => {
                    self.store.set_picks(&run.conversation, &picks).await?;
                    self.show(command, &picks)
                }
            },
        };
        let (Ok(answer) | Err(answer)) = answer;
        Ok(Outcome::saying(Some(answer.text(self.lang).into())))
    }
}

impl PicksCommands {
    pub fn new(config: &Config, board: Arc<Switchboard>, store: Store) -> Self {
        Self { board, store, sandbox: Sandbox::new(config.tools.sandbox.clone()), lang: config.lang }
    }

    fn show(&self, command: Command, picks: &Picks) -> Result<Notice, Notice> {
        if command == Command::Project {
            let folder = picks.project.as_ref().unwrap_or(&self.board.workspace.root).display();
            return Ok(notice!(
                "This conversation works in `{folder}`.",
                "この会話の作業フォルダーは `{folder}` です。"
            ));
        }
        let (backend, model) = self.board.resolve(picks)?;
        let now = match model {
            Some(model) => notice!(
                "This conversation is on {backend}, with `{model}`.",
                "この会話のエンジンは {backend}、モデルは `{model}` です。"
            ),
            None => notice!(
                "This conversation is on {backend}, with its default model.",
                "この会話のエンジンは {backend}、モデルはその既定のものです。"
            ),
        };
        let names = Backend::names(&self.board.programs);
        Ok(match command {
            Command::Backend => now.then(&notice!(
                "The engines are {names}. The history goes along.",
                "エンジンは {names} から選べます。履歴は引き継がれます。"
            )),
            _ => now,
        })
    }

    fn changed(&self, command: Command, words: &str, run: &Run) -> Result<Picks, Notice> {
        let (board, old) = (&self.board, run.picks.clone());
        let words = words.trim_matches(['"', '\'', '`', '“', '”']);
        let given = Some(words).filter(|words| !words.eq_ignore_ascii_case("default"));
        let picks = match (command, given.map(first_word)) {
            (Command::Project, _) => {
                return Ok(Picks { project: given.map(|folder| board.workspace.project(folder)).transpose()?, ..old });
            }
            (Command::Backend, None) => return Ok(Picks { backend: None, model: None, ..old }),
            (Command::Backend, Some((name, model))) => {
                Picks { backend: Some(name.into()), model: model_name(model)?, ..old }
            }
            _ => Picks { model: model_name(given.unwrap_or_default())?, ..old },
        };
        // A model's name means something only with its engine, so that is kept even if the settings change.
        let (backend, _) = board.resolve(&picks)?;
        let is_pinned = picks.backend.is_some() || picks.model.is_some();
        let picks = Picks { backend: is_pinned.then(|| backend.to_string()), ..picks };
        if let Some(program) = board.programs.program(&backend.to_string()) {
            program.locate(&board.workspace.root)?;
        }
        match board.agent(&picks, &run.person) {
            Err(Halt::Failed(why)) => Err(why),
            _ => Ok(picks),
        }
    }

    async fn diff(&self, picks: &Picks) -> Result<Notice, Notice> {
        let folder = self.board.workspace.at(picks.project.as_deref()).map_err(Notice::plain)?;
        let path = folder.root.display();
        let changes = folder.diff(&self.sandbox).await.map_err(|why| {
            let why = fenced(&why, "");
            notice!("git cannot show the changes in `{path}`:\n{why}", "`{path}` の変更を git で取得できません:\n{why}")
        })?;
        if changes.is_empty() {
            return Ok(notice!(
                "Nothing has changed in `{path}` since its last commit.",
                "`{path}` に、最後のコミット以降の変更はありません。"
            ));
        }
        let (shown, rest) = changes.split_at(changes.floor_char_boundary(DIFF_BYTES));
        let (shown, more) = (Notice::plain(fenced(shown, "diff")), rest.lines().count());
        let cut = notice!(
            "And {more} more lines, which `git diff HEAD` shows in `{path}`.",
            "残り {more} 行は、`{path}` で `git diff HEAD` を実行すると見られます。"
        );
        Ok(if more == 0 { shown } else { shown.then(&cut) })
    }
}

fn model_name(text: &str) -> Result<Option<String>, Notice> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@[]+".contains(c);
    match text.len() <= MAX_MODEL_BYTES && text.chars().all(is_plain) && !text.starts_with('-') {
        true => Ok(Some(text.to_owned()).filter(|name| !name.is_empty())),
        false => Err(notice!(
            "A model's name is one word, such as `opus` or `ollama/qwen3`.",
            "モデル名は `opus` や `ollama/qwen3` のように 1 語で書いてください。"
        )),
    }
}

/// A zero-width space keeps backticks in the text from closing the block.
fn fenced(text: &str, language: &str) -> String {
    format!("```{language}\n{}\n```", text.replace("``", "`\u{200b}`\u{200b}"))
}
