//! Signing in against Samba as a domain controller, which `scripts/test` fills. alice is in Leads, which is in Admins.
//! bob, dave and the disabled erin are in Staff, and carol is in no group.

use super::*;

const USERS: &str = "CN=Users,DC=example,DC=test";

/// The server's address, and its CA's file.
fn server() -> (String, String) {
    let given = std::env::var("BANTO_TEST_SAMBA").unwrap();
    given.split_once(' ').map(|(host, ca)| (host.into(), ca.into())).unwrap()
}

fn configure(banto: &Banto, server_keys: &str, more: &str) {
    let host = server().0;
    let directory = format!(
        "active_directory:\n  server: {{host: {host}, {server_keys}}}\n  bind: {{dn: \"CN=carol,{USERS}\"}}\n  \
         user_search: {{base_dn: \"DC=example,DC=test\"}}\n  {more}\n"
    );
    banto.write("config.yaml", format!("{QUICK_HASHES}{directory}"));
}

fn in_domain(model: &FakeModel, more: &str) -> Banto {
    let (host, ca) = server();
    let banto = banto_on(model).env("AD_BIND_PASSWORD", PASSWORD).env("SSL_CERT_FILE", &ca).env("NO_PROXY", &host);
    configure(&banto, "use_ssl: true", more);
    banto
}

fn groups() -> String {
    format!("groups:\n    allowed: CN=Staff,{USERS}\n    admin:\n      - CN=Admins,{USERS}")
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_groups_say_who_gets_in_and_who_is_admin() {
    let model = FakeModel::echo();
    let banto = in_domain(&model, &groups());
    assert_has(&banto.run(&["doctor"]).await.stdout, &["ok    directory"]);
    let daemon = banto.serve().await;
    let (alice, bob) = (daemon.sign_in("Alice", PASSWORD).await, daemon.sign_in("bob", PASSWORD).await);
    let (me, is_admin) = (alice.get("me").await, bob.get("me").await["admin"].clone());
    assert_eq!(
        (&me["admin"], text(&me, "display_name"), text(&me, "email"), is_admin),
        (&json!(true), "Alice 有栖川", "alice@example.test", json!(false))
    );
    assert_eq!((&bob.ask("c", "Hi").await["reply"], &daemon.link), (&json!("re: Hi"), &None));

    let refused = [
        ("bob", "wrong"),
        ("bob", ""),
        ("carol", PASSWORD),
        ("erin", PASSWORD),
        ("ali*", PASSWORD),
        ("bob)(cn=bob", PASSWORD),
        ("\\62ob", PASSWORD),
        ("", ""),
    ];
    for (name, password) in refused {
        assert_eq!(daemon.try_sign_in(name, password).await, 401, "{name}");
    }
    assert_eq!(each(&alice.get("users").await["users"], "username"), ["alice", "bob"]);
    for change in [json!({"admin": true}), json!({"password": PASSWORD})] {
        assert_has(&alice.refused("PATCH", "users/bob", change, 400).await, &["come from the directory"]);
    }
    alice.ok("PATCH", "users/bob", json!({"active": false})).await;
    assert_eq!(daemon.try_sign_in("bob", PASSWORD).await, 401);
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_is_used_only_over_verified_tls_unless_told_otherwise() {
    let model = FakeModel::echo();
    let cases = [
        ("use_ssl: false", "", "", 303, "ok    directory"),
        ("use_ssl: false, allow_plaintext: true", "SSL_CERT_FILE", "", 303, "unencrypted"),
        ("use_ssl: true", "SSL_CERT_FILE", "", 503, "set SSL_CERT_FILE"),
        ("use_ssl: false", "SSL_CERT_FILE", "", 503, "set SSL_CERT_FILE"),
        ("use_ssl: true", "AD_BIND_PASSWORD", "wrong", 503, "refused the service account"),
        ("use_ssl: true", "NO_PROXY", "", 503, "HTTPS_PROXY did not connect"),
    ];
    for (server_keys, variable, value, status, finding) in cases {
        let banto = in_domain(&model, "").env(if variable.is_empty() { "UNUSED" } else { variable }, value);
        configure(&banto, server_keys, "");
        assert_has(&banto.run(&["doctor"]).await.stdout, &[finding]);
        assert_eq!(banto.serve().await.try_sign_in("bob", PASSWORD).await, status, "{server_keys} {variable}");
    }
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_is_reached_through_the_proxy_and_must_have_the_name_on_its_certificate() {
    let (model, host) = (FakeModel::echo(), server().0);
    let proxy = banto_testkit::Proxy::start("dc.test", &format!("{host}:389")).await;
    let banto = in_domain(&model, "").env("HTTPS_PROXY", &format!("http://me:made-up@{}", proxy.address));
    let (ca, config) = (banto.path("ca.pem"), banto.read("config.yaml"));
    let banto = banto.env("SSL_CERT_FILE", ca.to_str().unwrap());
    banto.write("ca.pem", &proxy.ca_pem);
    for (name, status) in [("dc.test", 303), ("other.test", 503)] {
        banto.write("config.yaml", config.replace(&host, name));
        assert_eq!(banto.serve().await.try_sign_in("bob", PASSWORD).await, status);
    }
    assert_has(&proxy.heads()[0], &["CONNECT dc.test:636", "Basic bWU6bWFkZS11cA=="]);
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_cannot_sign_anyone_in_as_a_local_user_or_an_earlier_holder_of_their_name() {
    let model = FakeModel::echo();
    let banto = in_domain(&model, "");
    let config = banto.read("config.yaml").replace("{base_dn", "{filter: \"(userPrincipalName={username})\", base_dn");
    banto.write("config.yaml", config);
    banto.run(&["users", "add", "bob", "--admin"]).await.ok();
    banto.run(&["users", "add", "alice", "--admin", "--directory"]).await.ok();
    let daemon = banto.serve().await;
    assert_eq!(
        (daemon.try_sign_in("bob", PASSWORD).await, daemon.try_sign_in("bob@example.test", PASSWORD).await),
        (401, 401)
    );
    assert_eq!(daemon.sign_in("alice@example.test", PASSWORD).await.get("me").await["admin"], true);
    // As if the name had been someone else's.
    banto.edit_bodies("users", "body LIKE '%\"entry\"%'", |user| user["login"]["directory"]["entry"] = "00".into());
    assert_eq!(daemon.try_sign_in("alice@example.test", PASSWORD).await, 401);
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_is_asked_again_so_that_leaving_a_group_ends_a_session_and_an_outage_does_not() {
    let model = FakeModel::echo();
    let more = format!("recheck: 0.001\n  {}", groups());
    let banto = in_domain(&model, &more);
    let daemon = banto.serve().await;
    let (dave, bob) = (daemon.sign_in("dave", PASSWORD).await, daemon.sign_in("bob", PASSWORD).await.cookie);
    let job = dave.ok("POST", "schedules", json!({"schedule": "every day at 9", "text": "Stretch"})).await;
    let (connection, mut ldap) = ldap3::LdapConnAsync::new(&format!("ldap://{}", server().0)).await.unwrap();
    tokio::spawn(connection.drive());
    ldap.simple_bind("Administrator@example.test", PASSWORD).await.unwrap().success().unwrap();
    let (staff, member) = (format!("CN=Staff,{USERS}"), format!("CN=dave,{USERS}"));
    ldap.modify(&staff, vec![ldap3::Mod::Delete("member", [member.as_str()].into())]).await.unwrap().success().unwrap();
    let while_out = dave.call("GET", "me", NULL).await.0;
    ldap.modify(&staff, vec![ldap3::Mod::Add("member", [member.as_str()].into())]).await.unwrap().success().unwrap();
    assert_eq!((while_out, dave.call("GET", "me", NULL).await.0), (401, 401));
    let run = async || daemon.call("POST", &format!("/api/v1/schedules/{}/run", text(&job, "name")), "").await.0;
    assert_eq!((run().await, daemon.try_sign_in("dave", PASSWORD).await, run().await), (400, 303, 202));
    daemon.stop().await;

    // The tests' proxy refuses every connection.
    let banto = banto.without("NO_PROXY");
    let daemon = banto.serve().await;
    let status =
        async || daemon.request("GET", "/api/v1/me").header("cookie", &bob).send().await.unwrap().status().as_u16();
    assert_eq!((status().await, daemon.try_sign_in("bob", PASSWORD).await), (200, 503));
    banto.edit_bodies("users", "body LIKE '%\"checked_at\"%'", |user| {
        user["login"]["directory"]["checked_at"] = 1.into()
    });
    assert_eq!(status().await, 503);
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_knows_an_imported_user_by_another_name() {
    let model = FakeModel::echo();
    let banto = in_domain(&model, "");
    let old = crate::import::Installation::of("coding-agent", &banto);
    old.sql("data/users.db", "UPDATE users SET ldap_uid = 'Bob' WHERE username = 'mika'");
    old.import(&banto).await;
    configure(&banto, "use_ssl: true", "");
    let daemon = banto.serve().await;
    let me = daemon.sign_in("bob", PASSWORD).await.get("me").await;
    assert_eq!((text(&me, "username"), &me["admin"]), ("mika", &json!(true)));
}

#[tokio::test]
async fn a_directory_that_says_nothing_is_given_up_on_at_either_timeout() {
    let (model, silent) = (FakeModel::echo(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (banto, port) = (
        banto_on(&model).env("AD_BIND_PASSWORD", PASSWORD).env("NO_PROXY", "127.0.0.1"),
        silent.local_addr().unwrap().port(),
    );
    for (server, timeout, what) in [
        ("use_ssl: true", "connect: 0.1, operation: 3600", "cannot be reached: it timed out"),
        ("use_ssl: false, allow_plaintext: true", "connect: 3600, operation: 0.1", "FAIL  directory"),
    ] {
        let keys = format!("bind: {{dn: a}}, user_search: {{base_dn: b}}, timeout: {{{timeout}}}");
        banto.write(
            "config.yaml",
            format!("active_directory: {{server: {{host: 127.0.0.1, port: {port}, {server}}}, {keys}}}"),
        );
        assert_has(&banto.run(&["doctor"]).await.stdout, &[what]);
    }
}

#[tokio::test]
#[ignore = "needs the domain controller at BANTO_TEST_SAMBA"]
async fn samba_s_attributes_and_the_service_account_s_variable_can_be_chosen() {
    let model = FakeModel::echo();
    let banto = in_domain(&model, "").without("AD_BIND_PASSWORD").env("OWN_PASSWORD", PASSWORD);
    let attributes = "attributes: {uid: userPrincipalName, email: displayName, display_name: sAMAccountName}, base_dn";
    let yaml = banto.read("config.yaml").replace("base_dn", attributes);
    banto.write("config.yaml", yaml.replace("bind: {", "bind: {password_env: OWN_PASSWORD, "));
    let daemon = banto.serve().await;
    let me = daemon.sign_in("alice", PASSWORD).await.get("me").await;
    assert_eq!(
        ["username", "email", "display_name"].map(|field| text(&me, field)),
        ["alice@example.test", "Alice 有栖川", "alice"]
    );
}
