//! Every route, as the OpenAPI document lists them from the table that the server is built from.

use banto_testkit::Daemon;

use super::*;

const OPEN: [&str; 7] =
    ["GET /healthz", "GET /health", "GET /assets/{name}", "GET /login", "POST /login", "GET /setup", "POST /setup"];

async fn routes(daemon: &Daemon) -> Vec<(String, String)> {
    let document = daemon.call("GET", "/api/v1/openapi.json", "").await.1;
    let methods = |(path, item): (&String, &Value)| {
        Vec::from_iter(item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())))
    };
    document["paths"].as_object().unwrap().iter().flat_map(methods).collect()
}

/// The routes that do not turn this header away with `status`. A page says 401 by leading to the login page.
async fn open_to(daemon: &Daemon, headers: &[(&str, &str)], status: u16) -> Vec<String> {
    let mut open = Vec::new();
    for (method, path) in routes(daemon).await {
        // It would end the session that the walk is made with.
        if status == 403 && path == "/api/v1/me/session" {
            continue;
        }
        let request = daemon.request(&method, &path.replace(['{', '}'], "")).body("{}");
        let response =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await.unwrap();
        let to_login = response.headers().get("location").is_some_and(|to| to.as_bytes().starts_with(b"/login"));
        let is_login_form = method == "POST"
            && response.headers().get("content-type").is_some_and(|media| media.as_bytes().starts_with(b"text/html"));
        if is_login_form || (if to_login { 401 } else { response.status().as_u16() }) != status {
            open.push(format!("{method} {path}"));
        }
    }
    open
}

#[tokio::test]
async fn no_route_is_open_without_a_login_but_the_listed_ones() {
    let model = FakeModel::echo();
    let banto = team(&model).env("API_SERVER_KEY", "made-up-service-key");
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({})).await;
    let (session, link) =
        (bob.cookie.split_once('=').unwrap().1, daemon.link.as_ref().unwrap().split_once('#').unwrap().1);
    assert!(routes(&daemon).await.len() > 80);
    let wrong = [
        "",
        "Bearer wrong",
        "Bearer ",
        TOKEN,
        &format!("Basic {TOKEN}"),
        &format!("Bearer {session}"),
        &format!("Bearer {link}"),
    ]
    .map(String::from);
    for header in &wrong {
        assert_eq!(open_to(&daemon, &[("authorization", header)], 401).await, OPEN, "{header}");
    }
    for value in [TOKEN, link, ""] {
        assert_eq!(open_to(&daemon, &[("cookie", &format!("banto_session={value}"))], 401).await, OPEN, "{value}");
    }
    for (method, path) in [("GET", "/x"), ("PUT", "/api/v1/runs"), ("GET", "/api/v1/runs?token=made-up-api-token")] {
        assert_eq!(daemon.request(method, path).send().await.unwrap().status(), 401, "{path}");
    }

    let mut service = open_to(&daemon, &[("authorization", "Bearer made-up-service-key")], 401).await;
    service.retain(|route| !OPEN.contains(&route.as_str()));
    assert_eq!(
        service.join(" ").replace("GET ", "").replace("/api/v1/token-usage", "…"),
        "/config/{platform}/{username} …/summary …/{username} …/{username}/history"
    );
    assert_eq!((daemon.request("HEAD", "/health").send().await.unwrap().status().as_u16(), model.count()), (200, 0));
    assert!(daemon.origin.starts_with("http://127.0.0.1:"));
}

#[tokio::test]
async fn a_member_is_refused_all_that_is_for_admins() {
    let model = FakeModel::echo();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({})).await;
    let open = open_to(&daemon, &[("cookie", &bob.cookie), ("x-csrf-token", &bob.csrf)], 403).await;
    let for_admins = [
        "/users",
        "/prompts",
        "/metrics",
        "/config/",
        "token-usage",
        "/approvals/",
        "/people/",
        "/pause",
        "/resume",
        "tasks/{id}/retry",
    ];
    for (method, path) in routes(&daemon).await.into_iter().filter(|(_, path)| path != "/api/v1/me/session") {
        assert_eq!(
            open.contains(&format!("{method} {path}")),
            !for_admins.iter().any(|part| path.contains(part)),
            "{method} {path}"
        );
    }
}

#[tokio::test]
async fn another_site_cannot_use_a_session() {
    let model = FakeModel::echo();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    let (cookie, csrf) = (("cookie", ann.cookie.as_str()), ("x-csrf-token", ann.csrf.as_str()));
    let forged = [
        vec![cookie],
        vec![cookie, ("x-csrf-token", &bob.csrf)],
        vec![cookie, csrf, ("origin", "http://127.0.0.1:1")],
        vec![cookie, csrf, ("origin", "null")],
        vec![cookie, csrf, ("sec-fetch-site", "same-site")],
    ];
    for headers in forged {
        let open = open_to(&daemon, &headers, 403).await;
        assert!(
            open.iter().all(|route| route.starts_with("GET ") || OPEN.contains(&route.as_str())),
            "{headers:?}: {open:?}"
        );
    }
    let from = async |origin: &str| {
        daemon.login("ann", PASSWORD).header("origin", origin).send().await.unwrap().status().as_u16()
    };
    assert_eq!((from("http://elsewhere.test").await, from(&daemon.origin).await), (403, 303));
    let page = ann.request("GET", "/").send().await.unwrap();
    assert_has(
        &format!("{:?}", page.headers()),
        &["default-src 'none'", "frame-ancestors 'none'", "no-store", "nosniff"],
    );
}
