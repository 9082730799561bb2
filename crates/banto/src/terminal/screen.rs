//! Shows a run: its progress as it streams, and its pieces from the outbox.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use banto_core::{Earlier, Event, Lang, Part, PieceKind, Run, RunId, SendError, Status, Surface, lock, notice};

use super::markdown::Markdown;
use super::{note, print, printable, wants_colour, warn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The reply streams to stdout, formatted.
    Chat,
    /// The reply goes to stdout once it is whole, so that a script never gets part of one.
    Ask,
    /// The command prints the result itself.
    Silent,
}

pub struct Screen {
    mode: Mode,
    lang: Lang,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    run: Option<RunId>,
    /// The text on screen from the current model call.
    streamed: String,
    /// The same, once a notice has come after it.
    just_ended: String,
    /// Messages of other runs, which wait for the streamed text to end.
    held: Vec<String>,
    markdown: Markdown,
    said_thinking: bool,
    /// Runs whose result was shown while another was being followed.
    ended_early: Vec<RunId>,
    /// How showing the reply or the failure went, once that has been tried.
    result: Option<io::Result<()>>,
}

impl Screen {
    pub fn new(mode: Mode, lang: Lang) -> Self {
        Self { mode, lang, state: Mutex::default() }
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn begin(&self, run: &RunId) {
        let mut state = self.state();
        let result = state.ended_early.contains(run).then_some(Ok(()));
        *state = State {
            run: Some(run.clone()),
            result,
            ended_early: std::mem::take(&mut state.ended_early),
            ..State::default()
        };
    }

    pub fn show(&self, event: Event) {
        let mut state = self.state();
        let is_watched = self.mode == Mode::Chat || (self.mode == Mode::Ask && io::stderr().is_terminal());
        match event {
            // A failure to write shows when the reply is delivered.
            Event::Text(text) if self.mode == Mode::Chat => drop(state.stream(&text)),
            Event::Reasoning(_) if is_watched && state.streamed.is_empty() && !state.said_thinking => {
                state.said_thinking = true;
                note(notice!("Thinking…", "考えています…").text(self.lang));
            }
            Event::Discard if !state.streamed.is_empty() => {
                let _ = state.end_text();
                state.just_ended.clear();
                note(
                    notice!("(The text above is not the answer.)", "（上の文章は回答ではありません。）")
                        .text(self.lang),
                );
            }
            Event::ToolStarted(call) if is_watched => {
                let _ = state.end_text();
                note(&format!("→ {call}"));
            }
            Event::ToolFailed(why) if is_watched => note(&format!("  {why}")),
            _ => {}
        }
    }

    /// Shows the result if another terminal on the conversation took it from the outbox. Fails if stdout has gone.
    pub fn end(&self, run: &Run) -> io::Result<()> {
        let mut state = self.state();
        let kind = if run.status == Status::Done { PieceKind::Reply } else { PieceKind::Failure };
        match (state.result.take(), &run.result) {
            (Some(result), _) => result,
            (None, Some(text)) => self.present(&mut state, kind, text),
            (None, None) => state.end_text(),
        }
    }

    fn present(&self, state: &mut State, kind: PieceKind, text: &str) -> io::Result<()> {
        match (kind, self.mode) {
            (PieceKind::Reply, Mode::Chat) => {
                if state.streamed.trim() != text && state.just_ended.trim() != text {
                    state.end_text()?;
                    state.stream(text)?;
                }
                state.end_text()
            }
            (PieceKind::Reply, Mode::Ask) => print(text),
            (kind, Mode::Silent) if kind.is_result() => Ok(()),
            (PieceKind::Notice, _) => state.end_text().map(|()| note(text)),
            _ => state.end_text().map(|()| warn(text)),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn stream(&mut self, text: &str) -> io::Result<()> {
        self.streamed.push_str(text);
        let (mut stdout, text) = (io::stdout().lock(), printable(text));
        let text = if wants_colour(&stdout) { self.markdown.push(&text) } else { text };
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    }

    /// Finishes the line, so that something else can be shown.
    fn end_text(&mut self) -> io::Result<()> {
        if self.streamed.is_empty() {
            return Ok(());
        }
        self.just_ended = std::mem::take(&mut self.streamed);
        let newline = if self.just_ended.ends_with('\n') { "" } else { "\n" };
        let written = write!(io::stdout(), "{}{newline}", std::mem::take(&mut self.markdown).end());
        self.held.drain(..).for_each(|text| warn(&text));
        written
    }
}

#[async_trait]
impl Surface for Screen {
    async fn send(&self, Part { piece, .. }: &Part<'_>) -> Result<Option<String>, SendError> {
        let (mut state, is_result) = (self.state(), piece.kind.is_result());
        if piece.text.is_empty() {
            return Ok(None);
        }
        if state.run.as_ref() != Some(&piece.run.id) {
            state.ended_early.extend(is_result.then(|| piece.run.id.clone()));
            let text = &piece.text;
            let shown = match piece.run.duty().map(|duty| &duty.job) {
                Some(job) => notice!("[{job}] {text}", "[{job}] {text}"),
                None if piece.run.status == Status::Cancelled => {
                    notice!("An earlier request was stopped.", "以前の依頼は停止されました。")
                }
                None => {
                    notice!("From earlier in this conversation:\n{text}", "この会話の以前のメッセージへの応答:\n{text}")
                }
            };
            match state.streamed.is_empty() {
                true => warn(shown.text(self.lang)),
                false => state.held.push(shown.text(self.lang).into()),
            }
            return Ok(None);
        }
        let shown = self.present(&mut state, piece.kind, &piece.text);
        let outcome = shown.as_ref().map(|()| None).map_err(|error| SendError::Never(error.to_string()));
        if is_result {
            state.result = Some(shown);
        }
        outcome
    }

    /// Nobody can look at what a dead process's terminal showed.
    async fn find_earlier(&self, part: &Part<'_>) -> Earlier {
        let run = &part.piece.run.id;
        warn(
            notice!(
                "An earlier message may not have been shown. `banto runs show {run}` has it.",
                "以前のメッセージが表示されなかった可能性があります。`banto runs show {run}` で確認できます。",
            )
            .text(self.lang),
        );
        Earlier::CannotTell
    }
}
