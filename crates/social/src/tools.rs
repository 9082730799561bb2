//! The tools `sns_PROVIDER_ACTION`. A provider has only those, and only the parameters, that its abilities allow. Errors are
//! written for the model.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::json::{items, without_blanks};
use banto_core::text::{clip_middle, first_word};
use banto_core::{Audience, Call, Concern, Effect, Tool, ToolOutput, ToolSpec, lock};
use banto_store::{Deed, DeedRow};
use serde_json::{Map, Value, json};
use url::Url;

use crate::act::{Action, Taken};
use crate::api::text;
use crate::provider::{Abilities, Draft, Fault, Length, Media, Post, Trouble, Visibility, is_id};
use crate::turn::Scene;
use crate::{Account, Social, later};

/// So that one stranger cannot talk a round into using up the day's posts.
const ROUND_POSTS: usize = 3;
const MAX_MEDIA: usize = 4;
const MAX_MEDIA_BYTES: usize = 40_000_000;
/// On each side of a post.
const THREAD_POSTS: usize = 20;
const THREAD_POST_TOKENS: u64 = 500;
const MEDIA_KINDS: [(&str, &str); 6] = [
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
    (".jpeg", "image/jpeg"),
    (".gif", "image/gif"),
    (".webp", "image/webp"),
    (".mp4", "video/mp4"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Post,
    GetPost,
    GetThread,
    Like,
    Repost,
    Upload,
}

struct SocialTool {
    social: Arc<Social>,
    account: Arc<Account>,
    verb: Verb,
    /// Only in a round.
    scene: Option<Arc<Scene>>,
}

impl Verb {
    fn all(abilities: &Abilities) -> impl Iterator<Item = Self> + use<> {
        let optional = [abilities.has_reposts.then_some(Self::Repost), abilities.has_media.then_some(Self::Upload)];
        [Self::Post, Self::GetPost, Self::GetThread, Self::Like].into_iter().chain(optional.into_iter().flatten())
    }

    fn tool_name(self, provider: &str) -> String {
        let action = match self {
            Self::Post => "post",
            Self::GetPost => "get_post",
            Self::GetThread => "get_thread",
            Self::Like => "like",
            Self::Repost => "repost",
            Self::Upload => "upload_media",
        };
        format!("sns_{provider}_{action}")
    }
}

pub(crate) fn names(provider: &str, abilities: &Abilities) -> Vec<String> {
    Verb::all(abilities).map(|verb| verb.tool_name(provider)).collect()
}

pub(crate) fn of(social: &Arc<Social>, account: &Arc<Account>, scene: Option<&Arc<Scene>>) -> Vec<Arc<dyn Tool>> {
    let is_private = scene.is_some_and(|scene| scene.private().is_some());
    let verbs = Verb::all(account.provider.abilities())
        .filter(|verb| !is_private || !matches!(verb, Verb::Repost | Verb::Upload));
    let tool = |verb| SocialTool { social: social.clone(), account: account.clone(), verb, scene: scene.cloned() };
    verbs.map(|verb| Arc::new(tool(verb)) as Arc<dyn Tool>).collect()
}

#[async_trait]
impl Tool for SocialTool {
    fn spec(&self) -> ToolSpec {
        let (name, string) = (&self.verb.tool_name(self.account.name), json!({"type": "string"}));
        let Abilities { title, has_visibility, has_quotes, has_media, length_rule, .. } =
            self.account.provider.abilities();
        let on_post = |description: String| spec(name, &description, &["post_id"], json!({"post_id": string}));
        match self.verb {
            Verb::Post => {
                let properties = json!({
                    "text": string, "reply_to_id": string, "quote_post_id": has_quotes.then_some(&string),
                    "media_ids": has_media.then(|| json!({"type": "array", "items": string})),
                    "visibility": has_visibility.then(|| json!({"type": "string", "enum": ["public", "unlisted", "private", "direct"]})),
                });
                spec(name, &format!("Post or reply on {title}: {length_rule}."), &["text"], without_blanks(properties))
            }
            Verb::GetPost => on_post(format!("Read a post on {title}.")),
            Verb::GetThread => on_post(format!("Read what came before and after a post on {title}.")),
            Verb::Like => on_post(format!("Like a post on {title}.")),
            Verb::Repost => on_post(format!("Repost a post on {title}.")),
            Verb::Upload => {
                let description =
                    format!("Upload an image or a video from a public address to {title}, for `media_ids`.");
                spec(name, &description, &["url"], json!({"url": string, "alt_text": string}))
            }
        }
    }

    fn effects(&self) -> &'static [Effect] {
        match self.verb {
            // A private post may be among them.
            Verb::GetPost | Verb::GetThread => &[Effect::ReadsWeb, Effect::Remembers],
            _ => &[Effect::Publishes],
        }
    }

    /// A deed is known by its call's key, and a file that is uploaded twice is seen by nobody.
    fn is_idempotent(&self) -> bool {
        true
    }

    async fn concerns(&self, arguments: &Map<String, Value>, _: &Call) -> Result<Vec<Concern>, String> {
        Ok(match self.verb {
            Verb::GetPost | Verb::GetThread => Vec::new(),
            Verb::Upload => {
                let (url, parsed) = address(&Args(arguments))?;
                vec![Concern::Fetches { url, host: parsed.host_str().unwrap_or_default().into() }, Concern::Publishes]
            }
            Verb::Post => self.draft(&Args(arguments)).map(|_| vec![Concern::Publishes])?,
            Verb::Like | Verb::Repost => vec![Concern::Publishes],
        })
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let args = Args(arguments);
        let target = || self.id(&args, &["post_id", "id"])?.ok_or_else(|| "`post_id` is missing.".to_owned());
        let result = match self.verb {
            Verb::Post => self.act(Action::Post(self.finished(self.draft(&args)?, call).await?), call).await,
            Verb::Like => self.act(Action::Like(target()?), call).await,
            Verb::Repost => self.act(Action::Repost(target()?), call).await,
            Verb::GetPost => self.shown(&target()?, call).await.map(|post| json!(post)),
            Verb::GetThread => self.get_thread(&target()?, call).await,
            Verb::Upload => self.upload(&args).await,
        };
        Ok(result?.to_string().into())
    }
}

impl SocialTool {
    fn private(&self) -> Option<&Post> {
        self.scene.as_ref()?.private()
    }

    /// A private conversation reaches no other post.
    fn id(&self, args: &Args, names: &[&str]) -> Result<Option<String>, String> {
        let Some(id) = args.optional::<String>(names)?.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty())
        else {
            return Ok(None);
        };
        match self.private() {
            _ if !is_id(&id) => Err(format!("`{}` must be a post's id, and not its address.", names[0])),
            Some(post) if post.id != id => Err(only_about(post)),
            _ => Ok(Some(id)),
        }
    }

    fn draft(&self, args: &Args) -> Result<Draft, String> {
        let Abilities { title, has_visibility, has_quotes, has_media, .. } = self.account.provider.abilities();
        let named = args.optional::<String>(&["visibility"])?.filter(|name| !name.is_empty());
        let visibility =
            named.map_or(Ok(Visibility::Public), |name| serde_json::from_value(name.to_lowercase().into()));
        let media = match args.0.get("media_ids") {
            Some(Value::Array(_)) | None => {
                Vec::from_iter(args.0.get("media_ids").into_iter().flat_map(items).map(text))
            }
            Some(one) => Vec::from_iter(Some(text(one)).filter(|id| !id.is_empty())),
        };
        let draft = Draft {
            text: self.social.parts.redactor.redact(args.text(&["text", "status", "content"])?.trim()),
            reply_to: self.id(args, &["reply_to_id", "in_reply_to_id"])?,
            quote: self.id(args, &["quote_post_id"])?,
            visibility: visibility.map_err(|_| "`visibility` must be public, unlisted, private or direct.")?,
            media,
        };
        if draft.text.is_empty() {
            Err("`text` is empty.".into())
        } else if draft.visibility != Visibility::Public && !has_visibility {
            Err(format!("Refused: everything on {title} is public."))
        } else if draft.quote.is_some() && !has_quotes || !draft.media.is_empty() && !has_media {
            Err(format!("Refused: {title} has no quotes and no media."))
        } else if draft.media.len() > MAX_MEDIA || !draft.media.iter().all(|id| is_id(id)) {
            Err(format!("`media_ids` takes up to {MAX_MEDIA} ids of files that were uploaded."))
        } else {
            self.private().filter(|_| draft.reply_to.is_none()).map_or(Ok(draft), |post| Err(only_about(post)))
        }
    }

    /// Holds a reply to its parent's visibility, and checks the length of what will be sent.
    async fn finished(&self, mut draft: Draft, call: &Call) -> Result<Draft, String> {
        let provider = &self.account.provider;
        if let Some(id) = draft.reply_to.as_ref().filter(|_| provider.abilities().has_visibility) {
            let parent = match self.scene.iter().flat_map(|scene| &scene.posts).find(|post| post.id == *id) {
                Some(post) => post.clone(),
                None => self.shown(id, call).await?,
            };
            // banto's own followers are not those who could read a post for its author's followers.
            let widest = if parent.visibility.is_open() { parent.visibility } else { Visibility::Direct };
            (draft.visibility, draft.reply_to) = (draft.visibility.max(widest), Some(parent.id));
            if !provider.identity().await.is_ok_and(|me| me == Some(parent.author_id)) {
                draft.text = addressed(&draft.text, &parent.author_handle, draft.visibility);
            }
        } else if let Some(scene) = self.scene.as_ref().filter(|_| draft.reply_to.is_none()) {
            self.check_own_post(&draft, call, &scene.key_of(call)).await?;
        }
        let Length { used, most } = provider.length(&draft.text).await;
        match used <= most {
            true => Ok(draft),
            false => {
                Err(format!("{} counts this as {used} characters, and takes {most}. Shorten it.", self.account.title()))
            }
        }
    }

    async fn check_own_post(&self, draft: &Draft, call: &Call, key: &str) -> Result<(), String> {
        let today = self.social.parts.store.deeds(self.account.name, &self.social.today().to_string()).await;
        let today = today.map_err(|error| Fault::from(error).why)?;
        let is_earlier =
            |row: &DeedRow| row.deed == Deed::Post && row.id.starts_with(call.run.as_str()) && row.id != key;
        if draft.visibility == Visibility::Direct {
            Err("Refused: from here, a direct post can only be a reply.".into())
        } else if today.into_iter().filter(is_earlier).count() >= ROUND_POSTS {
            Err(format!("Refused: you have made {ROUND_POSTS} posts of your own just now, and that is enough."))
        } else {
            Ok(())
        }
    }

    /// Returns it as an error for the model. A round also learns of one that may keep it from answering the post.
    fn note(&self, fault: Fault, post: Option<&str>) -> String {
        let is_obstacle = !fault.is_final() || fault.trouble == Trouble::Refused(Some(403));
        if let Some((scene, post)) = self.scene.as_ref().zip(post).filter(|_| is_obstacle) {
            lock(&scene.obstacles).insert(post.into(), fault.why.clone());
        }
        fault.why
    }

    async fn act(&self, action: Action, call: &Call) -> Result<Value, String> {
        let key = self.scene.as_ref().map_or_else(|| call.key.clone(), |scene| scene.key_of(call));
        let plans = self.scene.as_ref().and_then(|scene| scene.plans.as_ref());
        let taken = self
            .social
            .take(&self.account, &key, &action, plans.is_none())
            .await
            .map_err(|fault| self.note(fault, action.target()))?;
        Ok(match (taken, &action) {
            (Taken::Done(posted), Action::Post(Draft { text, visibility, reply_to, .. })) => {
                let (id, url) = posted.map(|post| (post.id, post.url)).unzip();
                without_blanks(
                    json!({"status": "posted", "id": id, "url": url, "text": text, "visibility": visibility, "inReplyToId": reply_to}),
                )
            }
            (Taken::Done(_), Action::Like(id)) => json!({"id": id, "liked": true}),
            (Taken::Done(_), Action::Repost(id)) => json!({"id": id, "reposted": true}),
            (Taken::Held, _) => {
                json!({"status": "held", "note": "It goes out if an admin approves it. Do not send it again."})
            }
            (Taken::Queued, _) => {
                json!({"status": "queued", "note": "The service is not taking it now. banto keeps trying, so do not send it again."})
            }
            (Taken::Repeat(reason, parameter), _) => {
                let id = match &action {
                    Action::Post(draft) => {
                        if parameter == "reply_to_id" { &draft.reply_to } else { &draft.quote }.clone()
                    }
                    Action::Like(id) | Action::Repost(id) => Some(id.clone()),
                };
                json!({"status": "skipped", "reason": reason, parameter: id})
            }
            (Taken::Planned, _) => {
                plans.inspect(|plans| lock(plans).push(later::describe(&self.account, &action)));
                json!({"status": "noted", "note": "This is a rehearsal. Go on as if it had been sent."})
            }
        })
    }

    /// A post that is not for everyone is shown only to an admin who is alone, or in a conversation with someone who has seen it.
    fn may_show(&self, post: &Post, call: &Call) -> bool {
        match self.private() {
            _ if post.visibility.is_open() => true,
            Some(asked) => post.author_id == asked.author_id || post.mentions.contains(&asked.author_id),
            None => call.person.is_admin() && matches!(call.audience, Audience::Person(_)),
        }
    }

    async fn shown(&self, id: &str, call: &Call) -> Result<Post, String> {
        let post = self.account.provider.get(id).await.map_err(|fault| self.note(fault, Some(id)))?;
        if !self.may_show(&post, call) {
            return Err("Refused: that post is not public.".into());
        }
        self.meet_author(&post).await;
        Ok(post)
    }

    /// So that an admin can look them up and link them. The post is shown even if this fails.
    async fn meet_author(&self, post: &Post) {
        if !self.is_rehearsal() {
            let _ = self.social.meet_author(&self.account, post).await;
        }
    }

    fn is_rehearsal(&self) -> bool {
        self.scene.as_ref().is_some_and(|scene| scene.plans.is_some())
    }

    async fn get_thread(&self, id: &str, call: &Call) -> Result<Value, String> {
        let mut thread = self.account.provider.thread(id).await.map_err(|fault| self.note(fault, Some(id)))?;
        for side in [&mut thread.ancestors, &mut thread.descendants] {
            side.retain(|post| self.may_show(post, call));
            side.iter_mut().for_each(|post| post.text = clip_middle(&post.text, THREAD_POST_TOKENS));
        }
        thread.ancestors.drain(..thread.ancestors.len().saturating_sub(THREAD_POSTS));
        thread.descendants.truncate(THREAD_POSTS);
        for post in thread.ancestors.iter().chain(&thread.descendants) {
            self.meet_author(post).await;
        }
        Ok(json!(thread))
    }

    async fn upload(&self, args: &Args<'_>) -> Result<Value, String> {
        let file = self.social.fetcher.get(address(args)?.1, MAX_MEDIA_BYTES).await?;
        if file.is_cut {
            return Err(format!("The file is over the limit of {} MB.", MAX_MEDIA_BYTES / 1_000_000));
        }
        let declared = file.content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        let by_name = MEDIA_KINDS.into_iter().find(|(ending, _)| file.url.path().to_lowercase().ends_with(ending));
        let kind = match by_name {
            _ if declared.starts_with("image/") || declared.starts_with("video/") => declared,
            Some((_, kind)) if declared.is_empty() || declared.ends_with("/octet-stream") => kind.into(),
            _ => return Err(format!("{} is not an image or a video, but `{declared}`.", file.url)),
        };
        if self.is_rehearsal() {
            return Ok(json!({"mediaId": "rehearsal"}));
        }
        let alt_text = args.optional::<String>(&["alt_text"])?.filter(|text| !text.trim().is_empty());
        let media =
            Media { bytes: file.body, kind, alt_text: alt_text.map(|text| self.social.parts.redactor.redact(text)) };
        Ok(json!({"mediaId": self.account.provider.upload(&media).await.map_err(|fault| fault.why)?}))
    }
}

/// Without a mention, the author is not notified, and cannot see a direct reply at all. Anyone else who is mentioned would see it too.
fn addressed(text: &str, handle: &str, visibility: Visibility) -> String {
    let (mention, (first, rest)) = (format!("@{handle}"), first_word(text));
    let text = if first.trim_end_matches([',', ':']).eq_ignore_ascii_case(&mention) { rest } else { text };
    let is_mention = |before: char, c: char| c == '@' && !before.is_ascii_alphanumeric() && before != '/';
    let pairs = [' '].into_iter().chain(text.chars()).zip(text.chars());
    let kept = pairs.filter(|(before, c)| visibility.is_open() || !is_mention(*before, *c));
    format!("{mention} {}", String::from_iter(kept.map(|(_, c)| c)))
}

fn only_about(post: &Post) -> String {
    format!("Refused: this conversation is private, so you can only read, like or reply to {}.", post.id)
}

/// As it was given, and parsed.
fn address(args: &Args) -> Result<(String, Url), String> {
    let given = args.text(&["url"])?.trim().to_owned();
    Url::parse(&given).map(|url| (given, url)).map_err(|error| format!("`url` is not an address: {error}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direct_reply_mentions_its_author_and_nobody_else() {
        let text = "@Ann@far.test, ask @bob or@@ann (a@b.test) ねえ@carol";
        assert_eq!(
            addressed(text, "ann@far.test", Visibility::Direct),
            "@ann@far.test ask bob or@ann (a@b.test) ねえcarol"
        );
        assert_eq!(addressed("Hi @bob", "ann", Visibility::Public), "@ann Hi @bob");
    }
}
