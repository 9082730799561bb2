//! Tells the scheduler about the chat platforms and the tools, which it does not know itself.

use std::sync::{Arc, OnceLock};

use banto_chat::{ChatConfig, ChatId};
use banto_core::settings::Value;
use banto_core::{PersonId, Place, Role, Tool, covers};
use banto_schedule::Surroundings;
use banto_tools::McpServers;

pub struct Configured {
    pub chat: ChatConfig,
    /// All but the scheduler's own, and those of MCP servers.
    pub tools: Vec<Arc<dyn Tool>>,
    pub names: OnceLock<Vec<String>>,
    pub servers: McpServers,
}

impl Surroundings for Configured {
    fn channel(&self, id: &str) -> Result<Place, String> {
        ChatId::parse(id)?.place().ok_or_else(|| "give one channel's id".into())
    }

    fn is_out_of_reach(&self, place: &Place) -> bool {
        let (surface, _) = place.split();
        surface != "terminal" && !self.chat.has(surface)
    }

    fn is_listed(&self, place: &Place) -> bool {
        place.split().0 == "terminal" || self.chat.lets_post(Some(place))
    }

    fn report_place(&self) -> Option<Place> {
        self.chat.report_place()
    }

    fn heartbeat_place(&self) -> Option<Option<Place>> {
        let place = self.chat.heartbeat_place();
        (place.is_some() || self.chat.lets_post(None)).then_some(place)
    }

    fn role_of(&self, person: &PersonId) -> Option<Role> {
        self.chat.role_of(person)
    }

    fn has_tool(&self, declared: &str) -> bool {
        let names = self.names.get_or_init(|| {
            let aliases = self.tools.iter().flat_map(|tool| tool.aliases()).chain(&["manageCron", "loadSkill"]);
            self.tools.iter().map(|tool| tool.spec().name).chain(aliases.map(|name| (*name).into())).collect()
        });
        names.iter().any(|name| covers(declared, name)) || self.servers.may_have(declared)
    }
}
