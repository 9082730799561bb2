//! Words a question about a tool call, so that nothing in it can hide or pass for something else.

use banto_core::{Concern, Notice, Question, ToolCall, notice};

pub(crate) fn question(call: &ToolCall, concern: &Concern, reason: &Notice, marked: bool) -> Question {
    let whole_call = call.to_string();
    let any_call =
        |what| (what, &whole_call, format!("any call of {}", call.name), format!("any call of {}", call.name));
    let (what, subject, conversation_rule, always_rule) = match concern {
        Concern::Unsandboxed { command, workspace, .. } => {
            let what =
                notice!("Run this command outside a sandbox?", "このコマンドをサンドボックスの外で実行しますか?");
            (
                what,
                command,
                "any command outside a sandbox".into(),
                format!("outside a sandbox, in {workspace}: {}", visible(command)),
            )
        }
        Concern::Network { command, workspace, .. } => {
            let what =
                notice!("Run this command with network access?", "このコマンドをネットワークありで実行しますか?");
            (
                what,
                command,
                "any command with network".into(),
                format!("with network, in {workspace}: {}", visible(command)),
            )
        }
        Concern::ChangesInstructions { path } => {
            let (path, rule) = (visible(path), format!("change {}", visible(path)));
            (
                notice!(
                    "Change {path}, which is obeyed or run later?",
                    "後で指示として読まれる {path} を変更しますか?"
                ),
                &whole_call,
                rule.clone(),
                rule,
            )
        }
        Concern::Fetches { url, host } => (
            notice!("Fetch this address?", "このアドレスを取得しますか?"),
            url,
            format!("fetch from {host}"),
            format!("fetch from {host}"),
        ),
        Concern::SendsElsewhere { place } => {
            let rule = format!("{} in {place}", call.name);
            (
                notice!("Do this in another channel?", "別のチャンネルでこの操作を行いますか?"),
                &whole_call,
                rule.clone(),
                rule,
            )
        }
        Concern::ChangesMemory => {
            any_call(notice!("Change memory that others share?", "他の人と共有する記憶を変更しますか?"))
        }
        Concern::ChangesJobs => {
            any_call(notice!("Make this change to the schedule?", "スケジュールをこのように変更しますか?"))
        }
        Concern::Restarts => (
            notice!("Restart banto?", "banto を再起動しますか?"),
            &whole_call,
            "restarting".into(),
            "restarting".into(),
        ),
        Concern::LoosensSetting { name } => {
            let rule = format!("turning {name} on");
            (notice!("Turn {name} on?", "{name} をオンにしますか?"), &whole_call, rule.clone(), rule)
        }
        Concern::Publishes => {
            any_call(notice!("Do this on the social account?", "SNS のアカウントでこの操作を行いますか?"))
        }
        Concern::Unknown => any_call(notice!("Let this tool be used?", "このツールの使用を許可しますか?")),
        Concern::SendsOutward => {
            any_call(notice!("Make this call to an outside service?", "外部サービスに対してこの操作を行いますか?"))
        }
    };
    let subject = quoted(subject);
    let choices = match concern {
        Concern::Unsandboxed { .. } | Concern::Network { .. } => notice!(
            "Answer yes, no, conversation ({conversation_rule}, until /new) or always (this exact command in this workspace).",
            "「はい」「いいえ」「この会話」(同じ種類のコマンドすべて、/new まで)「常に」(このワークスペースでのこのコマンド) のいずれかで答えてください。",
        ),
        _ => notice!(
            "Answer yes, no, conversation ({conversation_rule}, until /new) or always ({always_rule}).",
            "「はい」「いいえ」「この会話」(同じ対象への操作、/new まで)「常に」(同じ対象への操作) のいずれかで答えてください。",
        ),
    };
    // What was approved in a clean conversation was not approved for outside text to set off.
    let always_rule = if marked { format!("after outside text, {always_rule}") } else { always_rule };
    Question {
        text: what.then(&Notice::plain(&subject)).then(reason).then(&choices),
        conversation_rule,
        always_rule,
        choices: Vec::new(),
        patience: None,
    }
}

/// The bar marks every line as the model's, so that none can pass for banto's own.
pub fn quoted(text: &str) -> String {
    text.split('\n').map(|line| format!("  | {}", visible(line))).collect::<Vec<_>>().join("\n")
}

/// Spells out the characters that could hide or reorder what a person is approving. No two texts come out the same.
fn visible(text: &str) -> String {
    let hides = |c: char| {
        c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '‹')
    };
    text.chars().map(|c| if hides(c) { format!("‹{:x}›", c as u32) } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_question_is_invisible() {
        assert_eq!(visible("ls\r\u{202e}猫‹d›"), "ls‹d›‹202e›猫‹2039›d›");
    }
}
