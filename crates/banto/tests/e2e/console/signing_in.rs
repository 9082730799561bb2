//! Links, passwords, sessions and tokens.

use super::*;

#[tokio::test]
async fn the_printed_link_makes_one_admin_once() {
    let model = FakeModel::echo();
    let banto = team(&model);
    let stale = banto.run(&["users", "link"]).await.ok().to_owned();
    let daemon = banto.serve().await;
    let link = daemon.link.clone().unwrap();
    assert!(link.starts_with(&format!("{}/setup#", daemon.origin)));
    assert_eq!(daemon.use_link(&stale, "eve", PASSWORD).await.status(), 401);
    for (name, password, cause) in
        [("ann", "short", "8 characters"), ("ann", &"あ".repeat(25), "72 bytes"), ("a:b", PASSWORD, "letters, digits")]
    {
        assert_has(&daemon.use_link(&link, name, password).await.text().await.unwrap(), &[cause]);
    }
    let (first, second) =
        tokio::join!(daemon.use_link(&link, " Ann ", PASSWORD), daemon.use_link(&link, "ann", PASSWORD));
    assert!(first.status().is_redirection() != second.status().is_redirection());
    assert_eq!(daemon.use_link(&link, "eve", PASSWORD).await.status(), 401);

    let ann = daemon.sign_in("ANN", PASSWORD).await;
    assert_eq!(each(&ann.get("users").await["users"], "username"), ["ann"]);
    for change in [json!({"admin": false}), json!({"active": false})] {
        assert_has(&ann.refused("PATCH", "users/ann", change, 400).await, &["yourself"]);
    }
    ann.refused("DELETE", "users/ann", NULL, 400).await;
    let cookie = ann.cookie.clone();
    daemon.stop().await;

    let (stored, logs) = (banto.stored_text(), banto.logs());
    for secret in [PASSWORD, link.split_once('#').unwrap().1, cookie.split_once('=').unwrap().1] {
        assert!(!stored.contains(secret) && !logs.contains(secret));
    }
    let daemon = banto.serve().await;
    assert_eq!(
        (&daemon.link, daemon.request("GET", "/").header("cookie", cookie).send().await.unwrap().status().as_u16()),
        (&None, 200)
    );
    assert_has(banto.run(&["users", "link"]).await.failed(2), &["an admin already"]);
}

#[tokio::test]
async fn a_given_password_must_be_changed_and_a_new_one_ends_other_sessions() {
    let model = FakeModel::echo();
    let banto = team(&model);
    let daemon = banto.serve().await;
    daemon.call("POST", "/api/v1/users", json!({"username": "bob", "password": "Given-0nce"}).to_string()).await;
    let (bob, elsewhere) = (daemon.sign_in("bob", "Given-0nce").await, daemon.sign_in("bob", "Given-0nce").await);
    assert_eq!(bob.request("GET", "/chat").send().await.unwrap().headers()["location"], "/password");
    bob.refused("GET", "runs", NULL, 403).await;
    for (current, password, cause) in [
        ("wrong", PASSWORD, "is wrong"),
        ("Given-0nce", "Given-0nce", "another"),
        ("Given-0nce", "lower-case-1", "upper-case"),
    ] {
        assert_has(
            &bob.refused("PUT", "me/password", json!({"current": current, "password": password}), 400).await,
            &[cause],
        );
    }
    bob.ok("PUT", "me/password", json!({"current": "Given-0nce", "password": PASSWORD})).await;
    bob.get("runs").await;
    elsewhere.refused("GET", "me", NULL, 401).await;
    assert_eq!(daemon.try_sign_in("bob", "Given-0nce").await, 401);

    let link = banto.run(&["users", "link", "Bob"]).await.ok().to_owned();
    let reset = daemon.visitor(daemon.use_link(&link, "someone-else", "Forg0tten-one").await).await;
    assert_eq!((&reset.get("me").await["username"], bob.call("GET", "me", NULL).await.0), (&json!("bob"), 401));
    reset.ok("DELETE", "me/session", NULL).await;
    reset.refused("GET", "me", NULL, 401).await;
}

#[tokio::test]
async fn attempts_are_limited_for_each_name_and_address_and_only_a_trusted_proxy_names_the_address() {
    let model = FakeModel::echo();
    for (proxies, from_elsewhere) in [("", 429), ("127.0.0.0/8", 303)] {
        let banto = team(&model).env("TRUSTED_PROXIES", proxies);
        let daemon = banto.serve().await;
        let _ = (daemon.user("bob", json!({})).await, daemon.user("cat", json!({})).await);
        let attempt = async |name: &str, password, from: &str| {
            daemon.login(name, password).header("x-forwarded-for", from).send().await.unwrap().status().as_u16()
        };
        let guesses = (0..8)
            .map(async |n| attempt("Bob", if n == 0 { "" } else { "guess" }, &format!("10.0.0.{n}, 192.0.2.1")).await);
        let mut statuses = futures_util::future::join_all(guesses).await;
        statuses.sort();
        assert_eq!(statuses, [401, 401, 401, 401, 401, 429, 429, 429]);
        assert_eq!(attempt("bob", PASSWORD, "192.0.2.1").await, 429);
        assert_eq!(
            (attempt("cat", PASSWORD, "192.0.2.1").await, attempt("bob", PASSWORD, "192.0.2.2").await),
            (303, from_elsewhere)
        );
        for n in 0..45 {
            assert_eq!(attempt(&format!("nobody{n}"), "guess", "192.0.2.1").await, 401);
        }
        assert_eq!(attempt("cat", PASSWORD, "192.0.2.1").await, 429);
        crate::storage::execute(&banto, "UPDATE attempts SET created_at = created_at - 900001");
        assert_eq!(attempt("bob", PASSWORD, "192.0.2.1").await, 303);
    }
}

#[tokio::test]
async fn a_demoted_admin_keeps_nothing_through_a_slow_request_or_a_retry() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let model = obliging();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    let waiting = ann.ask("terminal", "$ true").await;
    let (body, mut answer) = (r#"{"username": "eve", "admin": true}"#, [0; 25]);
    let (cookie, csrf, length) = (&ann.cookie, &ann.csrf, body.len());
    let head = format!(
        "POST /api/v1/users HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncookie: {cookie}\r\nx-csrf-token: {csrf}\r\ncontent-length: {length}\r\n\r\n"
    );
    let mut stream = tokio::net::TcpStream::connect(daemon.origin.replace("http://", "")).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.read_exact(&mut answer).await.unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 100"));
    daemon.call("PATCH", "/api/v1/users/ann", r#"{"admin": false}"#).await;
    stream.write_all(body.as_bytes()).await.unwrap();
    stream.read_exact(&mut answer).await.unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 403"));
    assert_eq!(daemon.ended(text(&waiting, "run")).await["status"], "cancelled");
    ann.refused("POST", &format!("runs/{}/retry", text(&waiting, "run")), NULL, 409).await;
}

#[tokio::test]
async fn behind_a_tls_proxy_links_and_cookies_are_for_the_public_address() {
    let model = FakeModel::echo();
    let banto = team(&model).env("PUBLIC_URL", "https://banto.example.test/");
    let daemon = banto.serve().await;
    assert!(daemon.link.as_ref().unwrap().starts_with("https://banto.example.test/setup#"));
    let bob = daemon.user("bob", json!({})).await;
    let next = async |next: &str| {
        let form = [("username", "bob"), ("password", PASSWORD)];
        let request = daemon.request("POST", &format!("/login?next={next}")).form(&form);
        format!("{:?}", request.header("origin", "https://banto.example.test").send().await.unwrap().headers())
    };
    assert_has(
        &next("%2Fruns%3Fall%3Dtrue").await,
        &["__Host-banto_session=", "HttpOnly; SameSite=Lax; Secure", r#""/runs?all=true""#],
    );
    for elsewhere in ["//evil.test", "/%5Cevil.test", "https://evil.test", "/%09/evil.test"] {
        assert_has(&next(elsewhere).await, &[r#""location": "/""#]);
    }
    assert_eq!(
        bob.request("DELETE", "/api/v1/me/session").header("origin", &daemon.origin).send().await.unwrap().status(),
        403
    );
    assert_has(
        banto.env("PUBLIC_URL", "https://example.test/banto").run(&["config"]).await.failed(2),
        &["PUBLIC_URL", "below a path"],
    );
}

#[tokio::test]
async fn a_deactivated_user_loses_sessions_tokens_runs_and_jobs_and_a_reused_name_inherits_nothing() {
    let model = FakeModel::script([Answer::text("never").behind(&Gate::closed()), Answer::text("Hello.")]);
    let banto = team(&model);
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    let token = bob.ok("POST", "me/tokens", json!({"name": "laptop"})).await;
    let with_token =
        async || daemon.request("GET", "/v1/models").bearer_auth(text(&token, "token")).send().await.unwrap().status();
    let run = bob.ok("POST", "conversations/c/messages", json!({"text": "A secret"})).await;
    let job = bob.ok("POST", "schedules", json!({"schedule": "every day at 9", "text": "Stretch"})).await;
    model.until_called(1).await;
    assert_eq!(with_token().await, 200);
    assert_eq!(each(&bob.get("me/tokens").await["tokens"], "name"), ["laptop"]);

    ann.ok("PATCH", "users/bob", json!({"active": false})).await;
    assert_eq!(daemon.ended(text(&run, "run")).await["status"], "cancelled");
    assert_eq!((bob.call("GET", "me", NULL).await.0, daemon.try_sign_in("bob", PASSWORD).await), (401, 401));
    assert_has(
        &ann.refused("POST", &format!("schedules/{}/run", text(&job, "name")), NULL, 400).await,
        &["no longer has the role"],
    );
    ann.refused("POST", &format!("runs/{}/retry", text(&run, "run")), NULL, 409).await;
    ann.ok("PATCH", "users/bob", json!({"active": true})).await;
    assert_eq!((with_token().await.as_u16(), daemon.try_sign_in("bob", PASSWORD).await), (401, 303));

    assert_has(&ann.refused("POST", "users", json!({"username": "BOB"}), 400).await, &["taken"]);
    ann.ok("DELETE", "users/bob", NULL).await;
    let other = daemon.user("bob", json!({})).await;
    for (path, field) in [
        ("runs", "runs"),
        ("schedules", "schedules"),
        ("conversations/c/messages", "messages"),
        ("memory/search?q=secret", "results"),
    ] {
        assert_eq!(other.get(path).await[field], json!([]), "{path}");
    }
    assert_has(banto.run(&["users", "list"]).await.ok(), &["ann", "admin", "bob", "member"]);
}

#[tokio::test]
async fn the_rules_for_passwords_are_the_operator_s() {
    let (model, lax) = (FakeModel::echo(), "require_uppercase: false, require_lowercase: false, require_digit: false");
    let banto = team(&model);
    let cases =
        [(format!("{lax}, min_length: 3"), "--", "---"), ("require_special: true".into(), "Passw0rds", "Passw0rd!")];
    for (index, (keys, refused, taken)) in cases.iter().enumerate() {
        banto.write("config.yaml", format!("password_auth: {{bcrypt_rounds: 5, {keys}}}"));
        let daemon = banto.serve().await;
        for (password, is_taken) in [(refused, false), (taken, true)] {
            let user = json!({"username": format!("user{index}"), "password": password});
            assert_eq!(daemon.call("POST", "/api/v1/users", user.to_string()).await.0 < 300, is_taken, "{password}");
        }
        assert_eq!(daemon.try_sign_in("user0", "---").await, 303);
        daemon.stop().await;
    }
    assert_eq!(banto.sql(&["SELECT * FROM users"]).concat().matches("$05$").count(), 2);

    banto.write("config.yaml", "password_auth: {enabled: false}");
    assert_eq!(banto.serve().await.try_sign_in("user0", "---").await, 401);
}
