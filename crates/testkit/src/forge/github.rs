//! The fake GitHub's routes.

use serde_json::{Value, json};

use super::At;
use super::server::{Entry, Note, NoteKind, Reply, Request, World, decoded, id_of, text, time_of};

const MAX_BODY_CHARS: usize = 65_536;

pub(super) fn route(world: &mut World, request: &Request) -> Reply {
    if text(request, "body").chars().count() > MAX_BODY_CHARS {
        return Err((422, "Body is too long (maximum is 65536 characters)"));
    }
    let parts = Vec::from_iter(request.path.split('/').skip(1));
    let found = match (request.method.as_str(), &parts[..]) {
        ("GET", ["user"]) => user("bot"),
        ("GET", ["orgs", "acme", "repos"]) => {
            world.repositories().iter().map(|name| json!({"full_name": name, "archived": false})).collect()
        }
        ("GET", ["issues"]) => issues(world, request, |entry| {
            request.query["filter"] == "all" || entry.item.assignees.contains(&"bot".into())
        }),
        ("GET", ["repos", "acme", name, "issues"]) if name.starts_with("other") => json!([]),
        ("POST", ["graphql"]) => {
            let at =
                At::Pull(request.body["variables"]["id"].as_str().unwrap().trim_start_matches("PR_").parse().unwrap());
            world.entry(at).item.is_draft = text(request, "query").contains("convertPullRequestToDraft(");
            json!({"data": {}})
        }
        (_, ["repos", "acme", "shop", rest @ ..]) => return in_repository(world, request, rest),
        _ => return Err((404, "Not Found")),
    };
    Ok((200, found))
}

fn in_repository(world: &mut World, request: &Request, parts: &[&str]) -> Reply {
    let otherwise = world.ci_state;
    let conclusion = |has_passed: Option<bool>| {
        has_passed.map(|has_passed| if has_passed { "success" } else { "failure" }).or(otherwise)
    };
    let run = |(id, has_passed): (usize, Option<bool>)| json!({"id": id, "name": "build", "status": if conclusion(has_passed).is_some() { "completed" } else { "in_progress" }, "conclusion": conclusion(has_passed)});
    let found = match (request.method.as_str(), parts) {
        ("GET", []) => {
            json!({"full_name": "acme/shop", "default_branch": "main", "clone_url": format!("{}/acme/shop.git", world.origin)})
        }
        ("GET", ["collaborators", login, "permission"]) => {
            json!({"permission": if id_of(login) <= 2 { "write" } else { "read" }})
        }
        ("GET", ["labels"]) => world.labels.iter().map(|name| json!({"name": name})).collect(),
        ("POST", ["labels"]) if world.labels.iter().any(|name| name == text(request, "name")) => {
            return Err((422, "Validation Failed"));
        }
        ("POST", ["labels"]) => {
            world.labels.push(text(request, "name").into());
            return Ok((201, json!({"name": text(request, "name")})));
        }
        ("GET", ["issues"]) => issues(world, request, |_| true),
        ("POST", ["issues"]) => {
            let at = world.add("bot", text(request, "title"), text(request, "body"), None);
            return Ok((201, issue(&world.origin.clone(), world.entry(at))));
        }
        ("PATCH", ["issues", "comments", id]) => {
            let found = world.note_mut(id)?;
            found.text = text(request, "body").into();
            note(found)
        }
        ("GET", ["pulls"]) => {
            let is_wanted = |entry: &&Entry| request.query["head"] == format!("acme:{}", entry.item.branch);
            world.entries.iter().filter(is_wanted).map(|entry| pull(world, entry)).collect()
        }
        ("POST", ["pulls"]) => {
            let branch = text(request, "head");
            if world.commit_of(branch).is_none_or(|commit| Some(commit) == world.commit_of("main")) {
                return Err((422, "No commits between the branches"));
            } else if world.entries.iter().any(|entry| entry.item.is_open && entry.item.branch == branch) {
                return Err((422, "A pull request already exists"));
            }
            let at = world.add("bot", text(request, "title"), text(request, "body"), Some(branch));
            world.entry(at).item.is_draft = request.body["draft"] == true;
            let entry = world.entry(at).clone();
            return Ok((201, pull(world, &entry)));
        }
        (_, [list @ ("issues" | "pulls"), number, rest @ ..]) => {
            let is_it =
                |at: &At| at.number().to_string() == *number && (*list == "issues" || matches!(at, At::Pull(_)));
            let at = world.entries.iter().map(|entry| entry.item.at).find(is_it).ok_or((404, "Not Found"))?;
            return on_item(world, request, at, list, rest);
        }
        ("GET", ["commits", commit, "check-runs"]) => {
            json!({"check_runs": Vec::from_iter(world.ci_of(commit).map(run))})
        }
        ("GET", ["commits", _, "status"]) => json!({"state": "pending", "statuses": []}),
        ("GET", ["actions", "runs"]) => {
            json!({"workflow_runs": Vec::from_iter(world.ci_of(&request.query["head_sha"]).map(run))})
        }
        ("GET", ["actions", "runs", id, "jobs"]) => json!({"jobs": [run((id.parse().unwrap(), Some(false)))]}),
        ("GET", ["actions", "jobs", id, "logs"]) => return Ok((302, format!("{}/logs/{id}", world.log_origin).into())),
        _ => return Err((404, "Not Found")),
    };
    Ok((200, found))
}

fn on_item(world: &mut World, request: &Request, at: At, list: &str, parts: &[&str]) -> Reply {
    let (entry, origin) = (world.entry(at).clone(), world.origin.clone());
    let notes =
        |is_wanted: fn(&NoteKind) -> bool| entry.notes.iter().filter(|each| is_wanted(&each.kind)).map(note).collect();
    let names = |field: &str| {
        Vec::from_iter(request.body[field].as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned()))
    };
    match (request.method.as_str(), list, parts) {
        ("GET", "issues", []) => Ok((200, issue(&origin, &entry))),
        ("GET", "pulls", []) => Ok((200, pull(world, &entry))),
        ("PATCH", "pulls", []) => {
            world.entry(at).item.body = text(request, "body").into();
            Ok((200, pull(world, &entry)))
        }
        ("GET", "issues", ["events"]) => {
            let event = |(id, by, name): &(u64, String, String)| json!({"id": id, "event": "labeled", "actor": user(by), "label": {"name": name}});
            Ok((200, entry.labelled.iter().map(event).collect()))
        }
        ("POST", "issues", ["labels"]) => {
            names("labels").iter().for_each(|name| world.label("bot", at, name));
            Ok((200, json!([])))
        }
        ("DELETE", "issues", ["labels", name]) => {
            let removed = world.entry(at).item.labels.extract_if(.., |label| *label == decoded(name)).count();
            if removed == 0 { Err((404, "Label does not exist")) } else { Ok((200, json!([]))) }
        }
        ("POST", "issues", ["assignees"]) => {
            world.entry(at).item.assignees = names("assignees");
            Ok((201, issue(&origin, &entry)))
        }
        ("POST", "pulls", ["requested_reviewers"]) => {
            world.entry(at).item.reviewers = names("reviewers");
            Ok((201, pull(world, &entry)))
        }
        ("GET", "issues", ["comments"]) => Ok((200, notes(|kind| *kind == NoteKind::Comment))),
        ("GET", "pulls", ["reviews"]) => Ok((200, notes(|kind| *kind == NoteKind::Review))),
        ("GET", "pulls", ["comments"]) => Ok((200, notes(|kind| matches!(kind, NoteKind::Remark { .. })))),
        ("POST", "issues", ["comments"]) => {
            Ok((201, note(&world.note(at, "bot", text(request, "body"), NoteKind::Comment))))
        }
        ("POST", "pulls", ["comments", id, "replies"]) => {
            let NoteKind::Remark { file, reply_to: None } = world.note_mut(id)?.kind.clone() else {
                return Err((422, "Validation Failed"));
            };
            Ok((
                201,
                note(&world.note(
                    at,
                    "bot",
                    text(request, "body"),
                    NoteKind::Remark { file, reply_to: id.parse().ok() },
                )),
            ))
        }
        _ => Err((404, "Not Found")),
    }
}

fn issues(world: &World, request: &Request, is_wanted: impl Fn(&Entry) -> bool) -> Value {
    let all =
        world.entries.iter().rev().filter(|entry| {
            entry.item.is_open && entry.item.labels.contains(&request.query["labels"]) && is_wanted(entry)
        });
    all.map(|entry| issue(&world.origin, entry)).collect()
}

fn user(login: &str) -> Value {
    json!({"login": login, "id": id_of(login), "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

fn common(origin: &str, Entry { item, .. }: &Entry) -> Value {
    json!({
        "number": item.at.number(), "title": item.title, "body": item.body, "user": user(&item.author),
        "html_url": format!("{origin}/acme/shop/{}/{}", if item.branch.is_empty() { "issues" } else { "pull" }, item.at.number()),
        "state": if item.is_open { "open" } else { "closed" },
        "labels": Vec::from_iter(item.labels.iter().map(|name| json!({"name": name}))),
        "assignees": Vec::from_iter(item.assignees.iter().map(|login| user(login))),
    })
}

fn issue(origin: &str, entry: &Entry) -> Value {
    let mut issue = common(origin, entry);
    issue["repository_url"] = format!("{origin}/repos/acme/shop").into();
    if let At::Pull(_) = entry.item.at {
        issue["pull_request"] = json!({"html_url": issue["html_url"]});
    }
    issue
}

fn pull(world: &World, entry: &Entry) -> Value {
    let side =
        |branch: &str| json!({"ref": branch, "sha": world.commit_of(branch), "repo": {"full_name": "acme/shop"}});
    let mut pull = common(&world.origin, entry);
    (pull["head"], pull["base"]) = (side(&entry.item.branch), side("main"));
    (pull["draft"], pull["node_id"]) = (entry.item.is_draft.into(), format!("PR_{}", entry.item.at.number()).into());
    pull
}

fn note(note: &Note) -> Value {
    let mut json = json!({"id": note.id, "user": user(&note.by), "body": note.text});
    match &note.kind {
        NoteKind::Review => {
            (json["state"], json["submitted_at"]) = ("CHANGES_REQUESTED".into(), time_of(note.id).into())
        }
        NoteKind::Comment => json["created_at"] = time_of(note.id).into(),
        NoteKind::Remark { file, reply_to } => {
            (json["created_at"], json["path"], json["line"]) =
                (time_of(note.id).into(), file.as_str().into(), 1.into());
            reply_to.iter().for_each(|id| json["in_reply_to_id"] = (*id).into());
        }
    }
    json
}
