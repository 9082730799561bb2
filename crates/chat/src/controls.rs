//! Slash commands and buttons.

use std::time::Duration;

use banto_core::text::preview;
use banto_core::{Answer, Lane, Lang, NewRun, Notice, Person, Run, RunId, SkillName, notice};
use banto_runtime::{Answered, Command, Refusal, StoreError};
use banto_store::Asked;

use crate::inbox::{Inbox, conversation_at};
use crate::platform::{Author, Button, Message};
use crate::{Origin, delete};

const DELIVERY_POLL: Duration = Duration::from_secs(1);
/// How long a command can still be responded to.
const RESPONSE_LIFE: Duration = Duration::from_secs(14 * 60);
/// What fits in one row on Discord, and on a button on Slack.
const MAX_BUTTONS: usize = 5;
const LABEL_CHARS: usize = 70;
const ANSWERS: [(Answer, &str); 4] = [
    (Answer::Once, "once"),
    (Answer::Conversation, "conversation"),
    (Answer::Always, "always"),
    (Answer::Deny, "deny"),
];

/// A command, as a platform's menu lists it.
pub(crate) struct MenuItem {
    pub name: &'static str,
    pub description: Notice,
    pub arguments: Option<&'static str>,
}

pub(crate) fn menu() -> Vec<MenuItem> {
    let shared = Command::ALL.map(|command| MenuItem {
        name: command.name(),
        description: command.description(),
        arguments: command.arguments(),
    });
    shared.into_iter().chain([delete::menu_item()]).collect()
}

/// How to respond to a slash command.
pub(crate) enum Response {
    /// Show the command to everyone. Its answer comes as ordinary messages, so it does not matter how long that takes.
    Echo(String, Box<Run>),
    /// Only for the person who gave it.
    Refused(String),
    /// The same, once [`Inbox::text_of`] has waited for this run.
    Result(Box<Run>),
}

pub(crate) fn stop_button(run: &RunId, lang: Lang) -> Button {
    Button { id: format!("stop:{run}"), label: notice!("Stop", "停止").text(lang).into(), is_negative: true }
}

pub(crate) fn answer_buttons(asked: &Asked, lang: Lang) -> Vec<Button> {
    let question = &asked.id;
    if !asked.choices.is_empty() {
        let button = |(number, choice): (usize, &String)| Button {
            id: format!("{number}:{question}"),
            label: preview(choice, LABEL_CHARS),
            is_negative: false,
        };
        return (1..=MAX_BUTTONS).zip(&asked.choices).map(button).collect();
    }
    let button = |(answer, word)| Button {
        id: format!("{word}:{question}"),
        label: label(answer).text(lang).into(),
        is_negative: answer == Answer::Deny,
    };
    ANSWERS.map(button).into()
}

pub(crate) fn label(answer: Answer) -> Notice {
    match answer {
        Answer::Once => notice!("Yes", "はい"),
        Answer::Conversation => notice!("This conversation", "この会話"),
        Answer::Always => notice!("Always", "常に"),
        Answer::Deny => notice!("No", "いいえ"),
    }
}

impl Inbox {
    /// Stores a slash command, given as a message whose text is the command as it would be typed.
    pub async fn command(&self, command: Message) -> Response {
        match self.take_command(command).await {
            Ok(response) => response,
            Err(refusal) => Response::Refused(refusal.notice().text(self.chat.lang).into()),
        }
    }

    async fn take_command(&self, command: Message) -> Result<Response, Refusal> {
        let refused = |why: Notice| Ok(Response::Refused(why.text(self.chat.lang).into()));
        let Some(person) = self.person(&command.author, command.is_direct).await? else {
            return refused(not_admitted());
        };
        let (text, place) = (command.text.clone(), self.station.place(&command.address));
        let origin = Origin { message: command, is_command: true, joins_thread: false };
        let mut new = self.new_run(origin, text.clone(), person, &place);
        let mut routed = new.clone();
        if !self.runtime.route(&mut routed) {
            return refused(notice!(
                "There is no such command. /help lists them.",
                "そのコマンドはありません。/help で一覧を表示します。"
            ));
        }
        if routed.lane != Lane::Control {
            return Ok(Response::Echo(preview(&self.chat.redactor.redact(text), 500), self.accept(new).await?));
        }
        // Where threads take no slash commands, one in the channel has to reach the work in them.
        let open = self.chat.store.open_runs(&conversation_at(&place), true).await?;
        if let Some(run) = open.into_iter().find(|run| new.person.may_stop(run)) {
            new.conversation = run.conversation;
        }
        new.input.reads_at = new.place.take();
        Ok(Response::Result(self.accept(new).await?))
    }

    async fn accept(&self, new: NewRun) -> Result<Box<Run>, Refusal> {
        let run = self.chat.store.run(&self.runtime.accept(new).await?).await?;
        run.map(Box::new).ok_or(Refusal::Empty)
    }

    /// The messages of a response.
    pub async fn text_of(&self, response: &Response) -> Vec<String> {
        let text = match response {
            Response::Echo(text, _) | Response::Refused(text) => text.clone(),
            Response::Result(run) => match self.runtime.wait(&run.conversation, &run.id).await {
                Ok(run) => run.result.unwrap_or_else(|| notice!("Done.", "完了しました。").text(self.chat.lang).into()),
                Err(error) => error.to_string(),
            },
        };
        self.station.split(&text, 0)
    }

    /// A command can be given where the bot cannot post, and then there is no message to mark. This waits to say so.
    pub async fn undelivered(&self, response: &Response) -> Option<String> {
        let Response::Echo(_, run) = response else { return None };
        let watch = async {
            loop {
                tokio::time::sleep(DELIVERY_POLL).await;
                // The first piece shows whether any can arrive.
                let first = self.chat.store.deliveries(&run.id).await.ok()?.into_iter().next();
                if let Some(first) = first.filter(|first| !first.status.is_open()) {
                    return first.detail.filter(|_| first.status == banto_store::DeliveryStatus::Failed);
                }
            }
        };
        let why = self.closed.run_until_cancelled(tokio::time::timeout(RESPONSE_LIFE, watch)).await?.ok()??;
        Some(notice!("I cannot post here. {why}", "ここには投稿できません。{why}").text(self.chat.lang).into())
    }

    /// The skills that a person could name in a command.
    pub async fn skills_for(&self, author: &Author, is_direct: bool) -> Vec<SkillName> {
        let person = self.person(author, is_direct).await.ok().flatten();
        person.map(|person| self.runtime.skills(&person)).unwrap_or_default()
    }

    pub fn all_skills(&self) -> Vec<SkillName> {
        self.runtime.skills(&Person::admin("operator"))
    }

    /// Returns what to tell the person alone, if the press did nothing.
    pub async fn press(&self, button: &str, author: &Author) -> Option<String> {
        let refusal =
            self.take_press(button, author).await.unwrap_or_else(|error| Some(Refusal::Storage(error).notice()));
        refusal.map(|why| why.text(self.chat.lang).into())
    }

    async fn take_press(&self, button: &str, author: &Author) -> Result<Option<Notice>, StoreError> {
        let Some(person) = self.person(author, false).await? else { return Ok(Some(not_admitted())) };
        let (word, id) = button.split_once(':').unwrap_or_default();
        if word == "stop" {
            return self.stop(&RunId::new(id), &person).await;
        } else if !person.is_admin() {
            return Ok(Some(notice!("Only an admin can answer this.", "回答できるのは管理者だけです。")));
        }
        let answered = self.runtime.answer(id, word, &person, None).await?;
        Ok((!matches!(answered, Answered::Taken(_))).then(no_longer_open))
    }

    async fn stop(&self, run: &RunId, person: &Person) -> Result<Option<Notice>, StoreError> {
        Ok(match self.chat.store.run(run).await? {
            Some(run) if !person.may_stop(&run) => Some(banto_runtime::not_theirs_to_stop()),
            Some(_) if self.runtime.cancel(run).await? => None,
            _ => Some(notice!("That has already ended.", "すでに終了しています。")),
        })
    }
}

fn not_admitted() -> Notice {
    notice!("You are not among the people whom I answer here.", "ここではあなたに応答できません。")
}

fn no_longer_open() -> Notice {
    notice!("That question is no longer open.", "この確認はすでに締め切られています。")
}
