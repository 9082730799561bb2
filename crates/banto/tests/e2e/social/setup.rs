//! Settings, and the doctor.

use banto_testkit::assert_has;

use super::*;

#[tokio::test]
async fn half_a_credential_names_the_other_half() {
    for (given, value, missing) in [
        ("MASTODON_INSTANCE_URL", "https://mastodon.test", "MASTODON_ACCESS_TOKEN"),
        ("MASTODON_ACCESS_TOKEN", "made-up-secret", "MASTODON_INSTANCE_URL"),
        ("ELYTH_API_KEY", "made-up-secret", "ELYTH_API_BASE"),
        ("X_API_SECRET", "made-up-secret", "X_ACCESS_TOKEN and X_API_KEY and X_ACCESS_TOKEN_SECRET"),
        ("X_REFRESH_TOKEN", "made-up-secret", "X_CLIENT_ID"),
        ("KARAKURI_WORLD_API_KEY", "made-up-secret", "KARAKURI_WORLD_API_BASE_URL"),
        ("SNS_LOOP_MIN_INTERVAL_MINUTES", "180.5", "SNS_LOOP_MAX_INTERVAL_MINUTES"),
        ("ELYTH_API_VERSION", "3", "v1 or v2"),
        ("KARAKURI_WORLD_BOT_IDS", "1, world", "not a Discord id"),
    ] {
        let output = crate::banto().env(given, value).run(&["config"]).await;
        assert_has(output.failed(2), &[given, missing]);
        assert!(!output.stderr.contains("made-up-secret"));
    }
}

#[tokio::test]
async fn retired_and_idle_settings_get_a_warning() {
    let banto = crate::banto().env("SNS_PROVIDER", "mastodon").env("KARAKURI_WORLD_BOT_IDS", "1");
    banto.write(".env", "SNS_ACCESS_TOKEN=made-up-secret\n");
    let output = banto.run(&["config"]).await;
    assert_has(
        &output.stderr,
        &["SNS_PROVIDER", ".env:1", "MASTODON_ACCESS_TOKEN or X_ACCESS_TOKEN", "has no effect until"],
    );
    assert!(!output.ok().contains("made-up-secret") && output.stderr.lines().count() == 3, "{}", output.stderr);
    assert_has(banto.run(&["social", "run", "Mastodon"]).await.failed(2), &["MASTODON_INSTANCE_URL"]);
    assert_has(banto.run(&["social", "run", "myspace", "--dry-run"]).await.failed(2), &["mastodon, x or elyth"]);
}

#[tokio::test]
async fn the_doctor_tries_each_account_and_posts_nothing() {
    on_all(async |network| {
        let Scene { banto, model: _model, fake } = Scene::new(network, sociable);
        assert_has(banto.run(&["doctor"]).await.ok(), &[&format!("ok    {}", network.name())]);
        fake.state().token = "another".into();
        assert_has(&banto.run(&["doctor"]).await.stdout, &[&format!("FAIL  {}", network.name()), "401"]);
        assert!(fake.own().is_empty());
        let jobs = banto.json(&["schedule", "list"]).await;
        assert_eq!(
            [&jobs[0]["name"], &jobs[0]["schedule"]],
            [&format!("sns-loop-{}", network.name()), "every 60 to 180 minutes"]
        );
    })
    .await;
}
