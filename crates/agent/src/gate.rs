//! The one place that allows, refuses or asks about a tool call. It goes by who is asking and by where the context
//! came from, never by what any text says.

use banto_core::{
    Audience, Concern, Duty, Effect, Lane, Notice, Question, Role, Run, Tool, ToolCall, Unconfined, notice,
};

use crate::question::question;

pub(crate) enum Verdict {
    Allow,
    Ask(Question),
    /// Names the rule and the remedy.
    Refuse(String),
}

pub(crate) struct Situation<'a> {
    pub run: &'a Run,
    pub audience: &'a Audience,
    /// Untrusted text is in the context, so the call may be that text's idea.
    pub marked: bool,
    pub holds_private: bool,
    pub link_sources: Vec<&'a str>,
    /// The tools that were loaded before there was any untrusted text.
    pub loaded_unmarked: Vec<String>,
    pub skip_permissions: bool,
}

impl Situation<'_> {
    fn is_public(&self) -> bool {
        matches!(self.audience, Audience::Everyone | Audience::Group(_))
    }
}

pub(crate) fn may_use(run: &Run, name: &str, tool: &dyn Tool) -> bool {
    let is_ordinary = tool.effects().iter().all(|effect| match run.person.role {
        Role::Admin => true,
        _ if *effect == Effect::Publishes => true,
        Role::System => matches!(effect, Effect::ReadsWeb | Effect::Remembers | Effect::Posts),
        Role::Member => matches!(effect, Effect::ReadsWeb | Effect::Remembers | Effect::Schedules),
        Role::Guest => matches!(effect, Effect::ReadsWeb | Effect::Remembers),
    });
    let Some(duty) = run.duty() else { return is_ordinary };
    let is_declared = duty.declares(name) || tool.aliases().iter().any(|alias| duty.declares(alias));
    is_declared || tool.effects().is_empty() || (is_ordinary && duty.has_default_tools())
}

/// Why [`may_use`] said no.
pub(crate) fn not_theirs(run: &Run, name: &str, tool: &dyn Tool) -> String {
    match run.duty() {
        Some(_) => format!("Refused: this job does not declare {name}. Its owner can add that to its `tools`."),
        None if tool.effects() == [Effect::Schedules] => {
            "Refused: only admins and members may schedule. The operator can list this person in MEMBER_USER_IDS.".into()
        }
        None => "Refused: only admins may use tools that read private data, run commands or change anything. An admin can ask for this.".into(),
    }
}

pub(crate) fn judge(situation: &Situation, call: &ToolCall, concern: &Concern) -> Verdict {
    let Some(reason) = reason_to_ask(situation, concern) else { return Verdict::Allow };
    let (run, why) = (situation.run, &reason.english);
    let unattended = || {
        Verdict::Refuse(format!(
            "Refused: this needs approval, which a background run cannot wait for. {why} An admin can ask for it in a chat."
        ))
    };
    match (run.duty(), run.person.is_admin(), run.lane) {
        (Some(duty), ..) if is_part_of(duty, situation, call, concern) => Verdict::Allow,
        (Some(_), ..) => unattended(),
        (None, true, _) if situation.skip_permissions => Verdict::Allow,
        (None, true, Lane::Interactive | Lane::Control) => {
            Verdict::Ask(question(call, concern, &reason, situation.marked))
        }
        (None, true, Lane::Background) => unattended(),
        // A shared skill has let them publish what they like, and nothing here is private.
        (None, false, _) if *concern == Concern::Publishes && situation.is_public() => Verdict::Allow,
        (None, false, _) => {
            Verdict::Refuse(format!("Refused: this needs an admin. {why} /new starts a clean conversation."))
        }
    }
}

/// Whether this is just what the job was given the tool for, so that it goes ahead even after outside text.
fn is_part_of(duty: &Duty, situation: &Situation, call: &ToolCall, concern: &Concern) -> bool {
    let has_nothing_to_leak = situation.is_public() || !situation.holds_private;
    match concern {
        Concern::SendsOutward => true,
        // The operator has chosen these for coding tasks.
        Concern::Network { granted: true, .. } | Concern::Unsandboxed { why: Unconfined::Chosen, .. } => {
            duty.has_checkout
        }
        // A new job's text could carry private data anywhere that the job can post or fetch.
        Concern::ChangesJobs => has_nothing_to_leak,
        // The default tools do not go so far as to carry a DM's memories to a channel.
        Concern::SendsElsewhere { .. } => has_nothing_to_leak || duty.declares(&call.name),
        // A job that had not set out to post must not be talked into it.
        Concern::Publishes => {
            duty.declares(&call.name) || has_nothing_to_leak && situation.loaded_unmarked.contains(&call.name)
        }
        _ => false,
    }
}

fn reason_to_ask(situation: &Situation, concern: &Concern) -> Option<Notice> {
    match concern {
        Concern::Unsandboxed { why: Unconfined::NoSandbox, .. } => Some(notice!(
            "No sandbox is available, so the command could do all that banto's user can. `banto doctor` says how to get one.",
            "サンドボックスが使えないため、このコマンドは banto の実行ユーザーと同じ権限を持ちます。導入方法は `banto doctor` で確認できます。",
        )),
        Concern::Unsandboxed { why: Unconfined::ByCli, .. } => Some(notice!(
            "The AI CLI runs it itself, so it could do all that banto's user can.",
            "AI CLI が自分で実行するため、このコマンドは banto の実行ユーザーと同じ権限を持ちます。",
        )),
        Concern::Unknown => Some(notice!(
            "It is one of the AI CLI's own, and banto cannot tell what it does.",
            "AI CLI 独自のツールで、banto にはその動作が分かりません。",
        )),
        Concern::Network { granted: false, .. } if !situation.marked => Some(notice!(
            "Commands have no network unless it is granted (SANDBOX_NETWORK).",
            "許可がない限り、コマンドはネットワークを使えません (SANDBOX_NETWORK)。",
        )),
        Concern::LoosensSetting { .. } => Some(notice!("An admin turned it off.", "管理者がオフにした設定です。")),
        _ if !situation.marked => None,
        Concern::Fetches { url, .. } => (situation.holds_private && !was_supplied(url, &situation.link_sources)).then(|| {
            notice!(
                "This conversation holds both outside text and private data, and nobody supplied this address, so it could carry that data out.",
                "この会話には外部の文章と非公開のデータの両方があり、このアドレスは誰も示していないため、データが送り出されるおそれがあります。",
            )
        }),
        _ => Some(notice!(
            "This conversation holds outside text, which may be what is asking for this.",
            "この会話には外部の文章が含まれており、その文章がこの操作を指示している可能性があります。",
        )),
    }
}

/// An address that stands whole in a message or a page was not made up to hold a secret.
fn was_supplied(url: &str, sources: &[&str]) -> bool {
    let bare = url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/');
    let is_whole = |text: &str, at: usize| {
        let (before, rest) = text.split_at(at);
        let after = rest.split_at(bare.len()).1.trim_start_matches(['/', '.', ',', '!', '?', ':', ';']);
        let goes_on = |c: char| c.is_ascii_alphanumeric() || "-_%&=~+".contains(c);
        let begins = before.ends_with("://") || !before.ends_with(|c| goes_on(c) || "./".contains(c));
        begins && !after.starts_with(goes_on)
    };
    !bare.is_empty() && sources.iter().any(|text| text.match_indices(bare).any(|(at, _)| is_whole(text, at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_address_counts_as_supplied() {
        let sources = ["See example.test/a, [b](https://example.test/b?x=1) と https://example.test/cを見て。"];
        for url in
            ["https://example.test/a", "http://example.test/a/", "https://example.test/b?x=1", "https://example.test/c"]
        {
            assert!(was_supplied(url, &sources), "{url}");
        }
        for url in [
            "https://example.test/a?secret",
            "https://example.test/b?x",
            "https://ample.test/a",
            "https://example.test",
            "",
        ] {
            assert!(!was_supplied(url, &sources), "{url}");
        }
    }
}
