//! The fake GitLab's routes.

use serde_json::{Value, json};

use super::At;
use super::server::{Entry, Note, NoteKind, PEOPLE, Reply, Request, World, id_of, text, time_of};

pub(super) fn route(world: &mut World, request: &Request) -> Reply {
    let lines = text(request, "body").lines().chain(text(request, "description").lines());
    let actions = lines
        .filter(|line| line.strip_prefix('/').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic())));
    world.breaches.extend(actions.map(|line| format!("{line} would run as a quick action")));
    let parts = Vec::from_iter(request.path.strip_prefix("/api/v4/").ok_or((404, "Not Found"))?.split('/'));
    let found = match (request.method.as_str(), &parts[..]) {
        ("GET", ["user"]) => user("bot"),
        ("GET", ["groups", "acme", "projects"]) => {
            world.repositories().iter().map(|name| json!({"path_with_namespace": name})).collect()
        }
        // Without a scope, it lists only what the caller wrote.
        ("GET", [list @ ("issues" | "merge_requests")]) => listed(world, request, list, |entry| {
            entry.item.assignees.contains(&request.query["assignee_username"])
                && request.query.get("scope").is_some_and(|scope| scope == "all")
        }),
        ("GET", ["projects", name, "issues" | "merge_requests"]) if name.starts_with("acme%2Fother") => json!([]),
        (_, ["projects", "acme%2Fshop" | "7", rest @ ..]) => return in_project(world, request, rest),
        _ => return Err((404, "404 Not Found")),
    };
    Ok((200, found))
}

fn in_project(world: &mut World, request: &Request, parts: &[&str]) -> Reply {
    let found = match (request.method.as_str(), parts) {
        ("GET", []) => {
            json!({"id": 7, "path_with_namespace": "acme/shop", "default_branch": "main", "http_url_to_repo": format!("{}/acme/shop.git", world.origin)})
        }
        ("GET", ["members", "all", id @ ("1" | "2" | "3")]) => {
            json!({"access_level": if *id == "3" { 20 } else { 30 }})
        }
        ("GET", ["labels"]) => world.labels.iter().map(|name| json!({"name": name})).collect(),
        ("POST", ["labels"]) if world.labels.iter().any(|name| name == text(request, "name")) => {
            return Err((409, "Label already exists"));
        }
        ("POST", ["labels"]) if !text(request, "color").starts_with('#') => {
            return Err((400, "color must be a valid color code"));
        }
        ("POST", ["labels"]) => {
            world.labels.push(text(request, "name").into());
            return Ok((201, json!({})));
        }
        ("GET", [list @ ("issues" | "merge_requests")]) => listed(world, request, list, |_| true),
        ("POST", ["issues" | "merge_requests"]) => {
            let branch = request.body["source_branch"].as_str();
            if world.entries.iter().any(|entry| entry.item.is_open && Some(entry.item.branch.as_str()) == branch) {
                return Err((409, "Another open merge request already exists for this source branch"));
            }
            let at = world.add("bot", "", text(request, "description"), branch);
            return on_item(world, &Request { method: "PUT".into(), ..request.clone() }, at, &[])
                .map(|(_, item)| (201, item));
        }
        (_, [list @ ("issues" | "merge_requests"), number, rest @ ..]) => {
            let at = if *list == "issues" { At::Issue } else { At::Pull }(number.parse().unwrap());
            world.entries.iter().find(|entry| entry.item.at == at).ok_or((404, "404 Not found"))?;
            return on_item(world, request, at, rest);
        }
        ("GET", ["pipelines"]) => Value::from_iter(pipeline(world, &request.query["sha"])),
        ("GET", ["pipelines", _, "bridges"]) => json!([]),
        ("GET", ["pipelines", id, "jobs"]) => {
            json!([{"id": id.parse::<u64>().unwrap(), "name": "build", "status": "failed", "allow_failure": false}])
        }
        ("GET", ["jobs", id, "trace"]) => world.ci[id.parse::<usize>().unwrap()].2.as_str().into(),
        _ => return Err((404, "404 Not Found")),
    };
    Ok((200, found))
}

fn on_item(world: &mut World, request: &Request, at: At, parts: &[&str]) -> Reply {
    let entry = world.entry(at).clone();
    let found = match (request.method.as_str(), parts) {
        ("GET", []) => item(world, &entry),
        ("PUT", []) => {
            text(request, "add_labels").split_terminator(',').for_each(|name| world.label("bot", at, name));
            let (changed, body) = (&mut world.entry(at).item, &request.body);
            changed.labels.retain(|label| !text(request, "remove_labels").split(',').any(|name| name == label));
            for (field, text) in [("title", &mut changed.title), ("description", &mut changed.body)] {
                body[field].as_str().into_iter().for_each(|new| *text = new.into());
            }
            for (field, logins) in [("assignee_ids", &mut changed.assignees), ("reviewer_ids", &mut changed.reviewers)]
            {
                let login = |id: &Value| PEOPLE[id.as_u64().unwrap() as usize - 1].to_owned();
                body[field].as_array().into_iter().for_each(|ids| *logins = ids.iter().map(login).collect());
            }
            changed.is_draft = changed.title.starts_with("Draft:");
            let entry = world.entry(at).clone();
            item(world, &entry)
        }
        ("GET", ["resource_label_events"]) => {
            let event = |(id, by, name): &(u64, String, String)| json!({"id": id, "action": "add", "user": user(by), "label": {"name": name}});
            entry.labelled.iter().map(event).collect()
        }
        ("GET", ["discussions"]) => {
            let first_of =
                |note: &Note| if let NoteKind::Remark { reply_to: Some(id), .. } = note.kind { id } else { note.id };
            let discussion = |first: &Note| {
                let notes = Vec::from_iter(entry.notes.iter().filter(|each| first_of(each) == first.id).map(note));
                json!({"id": format!("d{}", first.id), "individual_note": !matches!(first.kind, NoteKind::Remark { .. }), "notes": notes})
            };
            let system = json!({"id": "d0", "individual_note": true, "notes": [{"id": 1, "system": true, "author": user("alice"), "body": "changed the description"}]});
            entry.notes.iter().filter(|note| first_of(note) == note.id).map(discussion).chain([system]).collect()
        }
        ("POST", ["notes"]) => {
            return Ok((201, note(&world.note(at, "bot", text(request, "body"), NoteKind::Comment))));
        }
        ("POST", ["discussions", id, "notes"]) => {
            let kind = NoteKind::Remark {
                file: String::new(),
                reply_to: Some(world.note_mut(id.trim_start_matches('d'))?.id),
            };
            return Ok((201, note(&world.note(at, "bot", text(request, "body"), kind))));
        }
        ("PUT", ["notes", id]) => {
            let found = world.note_mut(id)?;
            found.text = text(request, "body").into();
            note(found)
        }
        ("GET", ["pipelines"]) if world.ci.is_empty() => {
            Value::from_iter(world.commit_of(&entry.item.branch).and_then(|commit| pipeline(world, &commit)))
        }
        ("GET", ["pipelines"]) => world.ci.iter().rev().filter_map(|(commit, ..)| pipeline(world, commit)).collect(),
        _ => return Err((404, "404 Not Found")),
    };
    Ok((200, found))
}

fn listed(world: &World, request: &Request, list: &str, is_wanted: impl Fn(&Entry) -> bool) -> Value {
    let fits = |entry: &&Entry| {
        let (item, query) = (&entry.item, &request.query);
        item.branch.is_empty() == (list == "issues")
            && (item.is_open || query["state"] == "all")
            && query.get("labels").is_none_or(|label| item.labels.contains(label))
            && query.get("source_branch").is_none_or(|branch| item.branch == *branch)
            && is_wanted(entry)
    };
    world.entries.iter().rev().filter(fits).map(|entry| item(world, entry)).collect()
}

fn pipeline(world: &World, commit: &str) -> Option<Value> {
    let (id, has_passed) = world.ci_of(commit)?;
    let status = has_passed
        .map_or(world.ci_state.unwrap_or("running"), |has_passed| if has_passed { "success" } else { "failed" });
    Some(json!({"id": id, "project_id": 7, "sha": commit, "ref": "branch", "status": status}))
}

fn user(login: &str) -> Value {
    json!({"id": id_of(login), "username": login.replace("ci[bot]", "project_7_bot_1")})
}

fn item(world: &World, Entry { item, .. }: &Entry) -> Value {
    let users = |logins: &[String]| Vec::from_iter(logins.iter().map(|login| user(login)));
    let (number, (sign, list)) =
        (item.at.number(), if item.branch.is_empty() { ('#', "issues") } else { ('!', "merge_requests") });
    let mut json = json!({
        "iid": number, "title": item.title, "description": item.body, "author": user(&item.author), "labels": item.labels,
        "state": if item.is_open { "opened" } else { "closed" }, "assignees": users(&item.assignees),
        "web_url": format!("{}/acme/shop/-/{list}/{number}", world.origin), "references": {"full": format!("acme/shop{sign}{number}")},
    });
    if !item.branch.is_empty() {
        let more = json!({
            "source_branch": item.branch, "target_branch": "main", "source_project_id": 7, "target_project_id": 7,
            "sha": world.commit_of(&item.branch), "draft": item.is_draft, "reviewers": users(&item.reviewers),
        });
        json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    json
}

fn note(note: &Note) -> Value {
    let mut json = json!({"id": note.id, "author": user(&note.by), "body": note.text, "created_at": time_of(note.id), "system": false});
    if let NoteKind::Remark { file, .. } = &note.kind {
        json["position"] = json!({"new_path": file, "new_line": 1});
    }
    json
}
