//! `banto ask`: one turn.

use std::io::{IsTerminal, Read};
use std::path::Path;

use banto_core::{ConversationId, Image, Input, MAX_IMAGE_BYTES, Place, Status, notice, text};
use banto_runtime::{MAX_TEXT_BYTES, Refusal, RunReport, Scope};

use crate::app::App;
use crate::cli::Ask;
use crate::config::{self, Config};
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{self, Mode, Stops, Terminal};

pub async fn run(config: &Config, ask: Ask) -> Result<(), Fault> {
    let text = match &ask.text[..] {
        [dash] if dash == "-" => read_stdin(config)?,
        // On a terminal, it is a dash like any other.
        [words @ .., dash] if dash == "-" && !std::io::stdin().is_terminal() => {
            format!("{}\n\n{}", words.join(" "), read_stdin(config)?)
        }
        words => words.join(" "),
    };
    let input = Input {
        images: ask.image.iter().map(|path| read_image(path)).collect::<Result<_, _>>()?,
        schema: ask.schema.as_deref().map(read_schema).transpose()?,
        // Nobody opens a conversation with a made-up name again.
        reads_at: ask.conversation.is_none().then(|| Place::terminal(&ConversationId::terminal())),
        ..config.input(text)
    };
    let conversation = ask.conversation.map_or_else(|| ConversationId::generate("ask"), ConversationId::new);
    let app = App::start(config, ModelChoice::require(config).await?, Scope::Own).await?;

    let result = async {
        let mut terminal =
            Terminal::new(&app.runtime, conversation.clone(), if ask.format.json { Mode::Silent } else { Mode::Ask });
        let mut input = input;
        let run = loop {
            let run = terminal.send(terminal.message(input)).await?.map_err(|refusal| refused(config, &refusal))?;
            if run.status != Status::Waiting {
                break run;
            }
            let Some(answer) = read_answer().await else {
                let flags: String = run.input.insists_on.iter().map(|flag| format!(" {flag}")).collect();
                terminal::note(&config.say(&notice!(
                    "The run is waiting. Answer with `banto ask{flags} --conversation {conversation} yes`, or see `banto approvals list`.",
                    "承認待ちです。`banto ask{flags} --conversation {conversation} はい` で答えるか、`banto approvals list` を確認してください。",
                )));
                break run;
            };
            input = config.input(answer);
        };
        let is_done = run.status == Status::Done;
        if ask.format.json {
            let report = RunReport::load(app.runtime.store(), run).await?;
            report.error.iter().for_each(|error| terminal::warn(error));
            terminal::print_json(&report)?;
        }
        if is_done { Ok(()) } else { Err(Fault::Reported) }
    };
    let result = result.await;
    app.stop().await;
    result
}

/// Only a person at a terminal answers. Piped text is not theirs to speak for.
async fn read_answer() -> Option<String> {
    let mut stops = Stops::listen(Mode::Ask).ok()?;
    let reading =
        std::io::stdin().is_terminal().then(|| tokio::task::spawn_blocking(|| std::io::stdin().lines().next()))?;
    tokio::select! {
        line = reading => line.ok()??.ok().filter(|line| !line.trim().is_empty()),
        () = stops.next() => None,
    }
}

pub fn refused(config: &Config, refusal: &Refusal) -> Fault {
    let why = config.say(&refusal.notice());
    if matches!(refusal, Refusal::Storage(_)) { Fault::Failed(why) } else { Fault::Usage(why) }
}

/// Stops reading soon after the limit, so that an endless pipe is refused at once.
fn read_stdin(config: &Config) -> Result<String, Fault> {
    // UTF-16 takes up to twice the bytes, and a mark.
    let most = 2 * MAX_TEXT_BYTES + 2;
    let mut bytes = Vec::new();
    if std::io::stdin().take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(refused(config, &Refusal::TooLarge));
    }
    let text = text::decode(&bytes).ok_or_else(|| Fault::Usage("stdin is not text; send UTF-8".into()))?;
    Ok(text.trim_end().into())
}

fn read_image(path: &Path) -> Result<Image, Fault> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes));
    let image = read.map_err(|error| error.to_string()).and_then(|_| Image::from_bytes(&bytes));
    image.map_err(|why| Fault::Usage(format!("cannot attach {}: {why}", path.display())))
}

fn read_schema(path: &Path) -> Result<serde_json::Value, Fault> {
    let text = config::read(path)?.ok_or_else(|| Fault::Usage(format!("{} does not exist", path.display())))?;
    let schema = serde_json::from_str(&text).map(serde_json::Value::Object);
    schema.map_err(|error| Fault::Usage(format!("{} is not a JSON Schema: {error}", path.display())))
}
