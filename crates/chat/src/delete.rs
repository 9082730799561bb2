//! `/delete`, and finding the message of banto's own that a person or a model means.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{Engine, Halt, Host, Notice, Outcome, Run, RunKind, Step, notice};
use banto_runtime::Command;

use crate::controls::MenuItem;
use crate::fault::FaultKind;
use crate::platform::Address;
use crate::{Chat, Origin, Station};

const NAME: &str = "delete";
pub(crate) const LAST: &str = "last";

pub(crate) fn kind() -> RunKind {
    RunKind("delete-message".into())
}

pub(crate) fn menu_item() -> MenuItem {
    let description = notice!("Delete one of my messages (admins)", "ボットのメッセージを削除する（管理者）");
    MenuItem { name: NAME, description, arguments: Some("[ID or LINK]") }
}

/// "!delete the old logs" is a request like any other.
pub(crate) fn is_asked_for(station: &Station, text: &str) -> bool {
    Command::split(text).is_some_and(|(name, which)| {
        name.eq_ignore_ascii_case(NAME) && (which.is_empty() || named(station, &Address::default(), which).is_some())
    })
}

/// The message that an id or a link names.
pub(crate) fn named(station: &Station, here: &Address, which: &str) -> Option<(Address, String)> {
    let is_id = !which.is_empty() && which.chars().all(|c| c.is_ascii_digit() || c == '.') && !which.starts_with('.');
    let link = || station.platform.links(which).pop().filter(|_| !which.contains(char::is_whitespace));
    if is_id { Some((here.clone(), which.into())) } else { link() }
}

impl Chat {
    /// `which` is an id, a link, or [`LAST`] for the latest at `here` or in its threads.
    pub(crate) async fn own_message(
        &self,
        station: &Station,
        here: &Address,
        which: &str,
    ) -> Result<(Address, String), Notice> {
        let candidates = match which {
            "" | LAST => {
                let latest = self.store.latest_messages(&station.place(here)).await;
                let latest = latest.map_err(|error| notice!("{error}.", "{error}。"))?;
                latest.into_iter().map(|(place, id)| (Address::parse(place.split().1), id)).collect()
            }
            _ => Vec::from_iter(named(station, here, which)),
        };
        for (at, id) in candidates {
            match station.platform.message(&at, &id).await {
                Ok(message) if message.author.is_me => return Ok((at, id)),
                Ok(_) => return Err(notice!("That message is not mine.", "それはボットのメッセージではありません。")),
                Err(fault) if fault.kind == FaultKind::Gone => {}
                Err(fault) => return Err(Notice::plain(&fault)),
            }
        }
        Err(notice!("There is no such message of mine.", "該当するボットのメッセージがありません。"))
    }
}

pub(crate) struct Delete(pub Arc<Chat>);

#[async_trait]
impl Engine for Delete {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let (chat, name) = (&self.0, run.conversation.as_str().split(':').next());
        let station = chat.stations.iter().find(|station| Some(station.name) == name);
        let (Some(station), Some(origin), true) = (station, Origin::of(run), run.person.is_admin()) else {
            return Err(Halt::Limit(notice!("Only an admin can use /{NAME}.", "/{NAME} を使えるのは管理者だけです。")));
        };
        // The choice is recorded first. Made again after a crash, it would be of another message.
        let chosen = host.journal().await?.into_iter().find_map(|entry| match entry.step {
            Step::Effect { result } if entry.run == run.id => serde_json::from_value(result).ok(),
            _ => None,
        });
        let (at, id) = match chosen {
            Some(chosen) => chosen,
            None => {
                let which = Command::split(&run.input.text).unwrap_or_default().1;
                let chosen = chat.own_message(station, &origin.message.address, which).await.map_err(Halt::Limit)?;
                host.append("chosen", Step::Effect { result: serde_json::json!(chosen) }).await?;
                chosen
            }
        };
        match station.platform.delete(&at, &id).await {
            Err(fault) if fault.kind != FaultKind::Gone => Err(Halt::Failed(Notice::plain(&fault))),
            _ => Ok(Outcome::saying(None)),
        }
    }
}
