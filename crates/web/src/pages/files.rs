//! Skills, and the prompt files.

use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;

#[derive(Deserialize, JsonSchema)]
pub struct Opened {
    /// The default is `AGENT.md`.
    file: Option<String>,
}

pub async fn skills(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(all) = api::skills::list(visit.clone(), ()).await?;
    let none = visit.t(
        "There are no skills. A skill is a SKILL.md in a folder under skills/ in banto's home.",
        "スキルはありません。banto のホームの skills/ にフォルダーを作り、SKILL.md を置くと追加できます。",
    );
    let main = html! {
        (heading(visit.t("Skills", "スキル"), html! {}))
        (faults(&all.faults))
        @if all.skills.is_empty() { section.card { (empty(none)) } }
        @for skill in &all.skills {
            section.card {
                h2 { (skill.name) " " (badge(Tone::Plain, if skill.shared { visit.t("everyone", "全員") } else { visit.t("admins and jobs", "管理者とジョブ") })) }
                p.text { (skill.description) }
                details {
                    summary { (visit.t("Instructions", "内容")) }
                    pre { (skill.instructions) }
                    @if !skill.allowed_tools.is_empty() { small { (visit.t("Tools", "ツール")) ": " (skill.allowed_tools.join(", ")) } }
                    @if let Some(path) = &skill.path { small.text { (path) } }
                }
            }
        }
    };
    Ok(page(&visit, Section::Skills, None, main))
}

pub async fn prompts(visit: Arc<Visit>, Query(opened): Query<Opened>) -> Result<Other> {
    let Json(all) = api::prompts::list(visit.clone(), ()).await?;
    let current = all.files.iter().find(|file| opened.file.as_deref() == Some(file.name)).or(all.files.first());
    let purpose = |name| match name {
        "AGENT.md" => visit.t(
            "Who banto is. If it is empty, banto is a brief, accurate assistant.",
            "banto の人格です。空の場合は、簡潔で正確なアシスタントになります。",
        ),
        "RULES.md" => visit.t("Rules that banto keeps to, with everyone.", "banto が誰に対しても守るルールです。"),
        "HEARTBEAT.md" => visit.t(
            "A checklist that banto goes through at each heartbeat.",
            "ハートビートのたびに確認するチェックリストです。",
        ),
        _ => visit.t("Core memory, which is recalled for everyone.", "全員との会話で参照される、中核の記憶です。"),
    };
    let main = html! {
        (heading(visit.t("Prompts", "プロンプト"), html! { small { (visit.t("An edit applies from the next run on.", "変更は次の実行から反映されます。")) } }))
        @if let Some(file) = current {
            nav.tabs aria-label=(visit.t("Files", "ファイル")) {
                @for each in &all.files { a href={ "?file=" (each.name) } aria-current=[(each.name == file.name).then_some("page")] { (each.name) } }
            }
            @if let Some(error) = &file.error {
                p.alert { (error) }
            } @else {
                form.card.fields.code data-api={ "PUT /api/v1/prompts/" (file.name) } data-done=(visit.t("Saved.", "保存しました。")) {
                    input type="hidden" name="version" value=(file.version);
                    (field(purpose(file.name), "", text_area("text", 22, &file.text)))
                    (submit(visit.t("Save", "保存")))
                }
            }
        }
    };
    Ok(page(&visit, Section::Prompts, None, main))
}
