//! `banto chat`: a conversation in the terminal.

use std::io::IsTerminal;

use banto_core::{ConversationId, Place, Status, notice};
use banto_runtime::Scope;
use rustyline::error::ReadlineError;
use rustyline::{Cmd, DefaultEditor, KeyCode, KeyEvent, Modifiers};

use crate::app::App;
use crate::built_in;
use crate::cli::Chat;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{self, Mode, Terminal};

const HISTORY_LINES: usize = 1000;

pub async fn run(mut config: Config, chat: Chat) -> Result<(), Fault> {
    let is_interactive = std::io::stdin().is_terminal();
    let models = match is_interactive {
        true => settle_on_a_model(&mut config).await?,
        false => ModelChoice::require(&config).await?,
    };
    if is_interactive {
        if let Err(fault) = built_in::provide_embeddings(&config).await {
            terminal::warn(&format!("warning: {}", fault.into_text()));
        }
        terminal::note(&config.say(&notice!(
            "banto, on {models}. /new starts afresh, /help lists the keys, Ctrl-D leaves.",
            "banto ({models})。/new で新しい会話、/help で操作方法、Ctrl-D で終了します。",
        )));
    }
    let conversation = chat.conversation.map_or_else(ConversationId::terminal, ConversationId::new);
    let app = App::start(&config, models, Scope::OwnAndUpkeep).await?;
    let (place, mut terminal) = (Place::terminal(&conversation), Terminal::new(&app.runtime, conversation, Mode::Chat));
    let result = async {
        terminal.catch_up().await?;
        // What was scheduled for this terminal does not depend on a daemon.
        tokio::select! {
            result = converse(&config, terminal, is_interactive) => result,
            never = app.jobs.work(&app.runtime, Some(&place)) => match never {},
        }
    };
    let result = result.await;
    app.stop().await;
    result
}

/// If there is none, and a built-in one is not wanted or cannot be had, this asks where one is.
async fn settle_on_a_model(config: &mut Config) -> Result<ModelChoice, Fault> {
    match ModelChoice::obtain(config).await {
        Ok(Some(models)) => return Ok(models),
        Err(Fault::Failed(why)) if config.models.is_unset() => terminal::warn(&why),
        Err(fault) => return Err(fault),
        Ok(None) => {}
    }
    *config = super::init::choose_model(config, false).await?;
    terminal::exit_on(&[tokio::signal::unix::SignalKind::terminate()])?;
    ModelChoice::require(config).await
}

async fn converse(config: &Config, mut terminal: Terminal<'_>, is_interactive: bool) -> Result<(), Fault> {
    let mut editor = editor(config).map_err(unreadable)?;
    let mut all_done = true;
    loop {
        // Reading blocks, and the worker must go on meanwhile.
        let reading = tokio::task::spawn_blocking(move || (read_message(&mut editor, is_interactive), editor));
        let line;
        (line, editor) = tokio::select! {
            read = reading => read.map_err(|error| Fault::Failed(error.to_string()))?,
            never = terminal.idle() => match never {},
            _ = tokio::signal::ctrl_c(), if !is_interactive => return Err(Fault::Reported),
        };
        let text = match line {
            Ok(text) if text.trim().is_empty() => continue,
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => {
                terminal::note(&config.say(&notice!("Ctrl-D leaves.", "Ctrl-D で終了します。")));
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(unreadable(error)),
        };
        if is_interactive {
            // History is a convenience, so a failure to keep it is not worth stopping for.
            let _ = editor.add_history_entry(config.redactor.redact(&text));
            let _ = editor.append_history(&config.home.chat_history());
        }

        match text.trim() {
            "/exit" | "/quit" => break,
            word if word == "/help" || terminal.is_unknown_command(word) => terminal::note(&config.say(&notice!(
                "/new        start afresh; the history stays stored\n/skills     list the skills; /skill NAME uses one\n/skip TEXT  send one message that needs no approvals\n/schedule   reminders and jobs; /schedule help says more\n/backend    switch the engine; also /model, /project FOLDER, /diff\n/usage      today's tokens and cost; also /status, /settings\n/exit       leave (or Ctrl-D)\nCtrl-C      stop the turn\nAlt-Enter   a new line (or end the line with \\); pasted lines stay one message\nUp, Ctrl-R  earlier messages",
                "/new        新しい会話（履歴は保存されたままです）\n/skills     スキルの一覧。/skill 名前 で使えます\n/skip 本文  承認なしで 1 回実行\n/schedule   リマインダーとジョブ。詳しくは /schedule help\n/backend    エンジンの切り替え。/model、/project フォルダー、/diff もあります\n/usage      本日の使用量。/status、/settings もあります\n/exit       終了（または Ctrl-D）\nCtrl-C      応答を止める\nAlt-Enter   改行（または行末に \\）。貼り付けた複数行は 1 通になります\n↑, Ctrl-R   以前の入力",
            ))),
            _ => match terminal.send(terminal.message(config.input(text))).await? {
                Ok(run) => all_done &= matches!(run.status, Status::Done | Status::Waiting),
                Err(refusal) => {
                    all_done = false;
                    terminal::warn(&config.say(&refusal.notice()));
                }
            },
        }
        if is_interactive {
            terminal::print("")?;
        }
    }
    // A person has seen each failure, but a script has only the exit status.
    if all_done || is_interactive { Ok(()) } else { Err(Fault::Reported) }
}

fn editor(config: &Config) -> rustyline::Result<DefaultEditor> {
    let mut editor = DefaultEditor::with_config(rustyline::Config::builder().max_history_size(HISTORY_LINES)?.build())?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let _ = editor.load_history(&config.home.chat_history());
    Ok(editor)
}

/// A line that ends in a backslash goes on in the next.
fn read_message(editor: &mut DefaultEditor, is_interactive: bool) -> rustyline::Result<String> {
    let (first, next) = if is_interactive { ("> ", "  ") } else { ("", "") };
    let mut message = editor.readline(first)?;
    while let Some(start) = message.strip_suffix('\\') {
        message = match editor.readline(next) {
            Err(ReadlineError::Eof) => break,
            more => format!("{start}\n{}", more?),
        };
    }
    Ok(message)
}

fn unreadable(error: ReadlineError) -> Fault {
    Fault::Failed(format!("the input cannot be read: {error}"))
}
