//! The people whom banto knows.

use banto_core::text::preview;
use banto_memory::Profile;

use super::memory::search_form;
use super::prelude::*;
use crate::api::people::Lookup;

const SHOWN: usize = 100;
const FACTS: usize = 5;

pub async fn list(visit: Arc<Visit>, Query(lookup): Query<Lookup>) -> Result<Other> {
    let Json(found) = api::people::list(visit.clone(), Query(lookup.clone())).await?;
    let more = found.people.len().saturating_sub(SHOWN);
    let account = |name: &str| html! { input name=(name) list="accounts" required autocomplete="off"; };
    let main = html! {
        (heading(visit.t("People", "人物"), html! {}))
        (search_form(&visit, lookup.q.as_deref(), &lookup.reach))
        section.card {
            @if found.people.is_empty() { (empty(visit.t("Nobody was found.", "該当する人はいません。"))) }
            ul.rows { @for each in found.people.iter().take(SHOWN) { (person(&visit, each)) } }
            @if more > 0 { (empty(&visit.say(notice!("And {more} more, whom a search finds.", "ほか {more} 人は検索で表示できます。")))) }
        }
        @if visit.is_admin() {
            section.card {
                h2 { (visit.t("Link two accounts", "アカウントをリンク")) }
                form.fields data-api="PUT /api/v1/people/{alias}/link" data-done=(visit.t("Linked.", "リンクしました。")) {
                    small { (visit.t("Linked accounts share what is remembered of them, private things too, and never a role.", "リンクしたアカウントは、非公開のものも含めて記憶を共有します。権限は共有しません。")) }
                    div.columns {
                        (field(visit.t("This account", "このアカウントは"), "", account("alias")))
                        (field(visit.t("is the same person as", "次と同じ人です"), "", account("primary")))
                    }
                    datalist #accounts { @for each in found.people.iter().take(SHOWN) { option value=(each.identity.id) { (each.display_name) } } }
                    (submit(visit.t("Link", "リンクする")))
                }
            }
        }
    };
    Ok(page(&visit, Section::People, None, main))
}

fn person(visit: &Visit, profile: &Profile) -> Markup {
    let (id, primary) = (&profile.identity.id, &profile.identity.primary);
    let (path, is_alias) = (format!("/api/v1/people/{}", encoded(id.as_str())), id != primary);
    let question = notice!(
        "Erase all that came from {id} and the accounts linked to it? This cannot be undone.",
        "{id} と、リンクされたアカウントの記録をすべて消去しますか? 元に戻せません。"
    );
    html! {
        li {
            div.grow {
                strong { @if profile.display_name.is_empty() { (id) } @else { (profile.display_name) } }
                small { (id) @if is_alias { " → " (primary) } }
                @for fact in profile.facts.iter().take(if is_alias { 0 } else { FACTS }) {
                    a.title href={ "/memory/" (fact.id) } { (preview(&fact.text, 160)) }
                }
            }
            @if visit.is_admin() {
                div.actions {
                    @if is_alias { (action(&format!("DELETE {path}/link"), visit.t("Unlink", "リンク解除"))) }
                    @if primary.as_str() != "terminal" { (risky_action(&format!("DELETE {path}"), visit.t("Erase", "消去"), &visit.say(question), None)) }
                }
            }
        }
    }
}
