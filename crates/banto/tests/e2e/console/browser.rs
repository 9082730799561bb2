//! The console in headless Chromium.

use banto_testkit::{Browser, Daemon, Site};

use super::*;

const ENTER: &str = Browser::ENTER;

/// With nothing but the keyboard.
async fn signed_in(daemon: &Daemon, name: &str, path: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("{}{path}", daemon.origin)).await;
    until("the name has the focus", async || browser.eval("document.activeElement.name").await == "username").await;
    browser.press(&format!("{name}{}{PASSWORD}{ENTER}", Browser::TAB)).await;
    browser.until_shown(".who", name).await;
    browser
}

async fn say(browser: &Browser, text: &str) {
    browser.type_into("#composer textarea", &format!("{text}{ENTER}")).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and its driver at BANTO_TEST_CHROMEDRIVER"]
async fn chromium_first_admin_chats_with_a_file_and_sees_the_reply_stream_and_stops_the_next() {
    let gate = Gate::closed();
    let model = FakeModel::script([
        Answer::text("**Two** things:\n\n- tea \n- and then the rest").pausing_at(4, &gate),
        Answer::text("This one never ends at all").pausing_at(3, &Gate::closed()),
        Answer::text("Second try."),
    ]);
    let banto = team(&model);
    banto.write("list.txt", "tea");
    let (daemon, browser) = (banto.serve().await, Browser::start().await);
    browser.open(daemon.link.as_ref().unwrap()).await;
    browser.fill("username", "ann").await;
    browser.fill("password", &format!("weak{ENTER}")).await;
    browser.until_shown("[role=alert]", "8 characters").await;
    assert_eq!(browser.errors().await.len(), 1);
    browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
    browser.until_shown("h1", "Overview").await;

    browser.click("Chat").await;
    browser.type_into("#files", banto.path("list.txt").to_str().unwrap()).await;
    say(&browser, "What is on it?").await;
    browser.until_shown(".writing li", "tea").await;
    assert_eq!(
        (browser.text(".writing strong").await.as_str(), browser.text(".writing").await.contains("rest")),
        ("Two", false)
    );
    gate.open();
    browser.until_shown(".reply:not(.writing) li", "and then the rest").await;
    assert_has(&browser.text(".said, #conversations").await, &["What is on it?", "list.txt"]);
    assert_has(model.last().said(), &["[Attached: list.txt", "What is on it?"]);

    say(&browser, "Go on").await;
    browser.until_shown(".writing", "This one").await;
    browser.click("Stop").await;
    browser.until_shown(".note", "Stopped.").await;
    browser.click("Retry").await;
    browser.until_shown(".reply", "Second try.").await;
    assert_eq!(browser.errors().await, [""; 0]);

    let port = daemon.origin.rsplit(':').next().unwrap().to_owned();
    daemon.stop().await;
    say(&browser, "Not lost").await;
    browser.until_shown("#composer output", "cannot be reached").await;
    browser.until_shown("#toast", "cannot be reached").await;
    let banto = banto.env("PORT", &port);
    let _daemon = banto.serve().await;
    browser.click("Send").await;
    browser.until_shown(".said", "Not lost").await;
    browser.click("Sign out").await;
    browser.until_shown("h1", "Sign in").await;
}

#[tokio::test]
#[ignore = "needs Chromium, and its driver at BANTO_TEST_CHROMEDRIVER"]
async fn chromium_approves_a_call_edits_a_schedule_and_reads_the_chart() {
    let model = obliging();
    let banto = team(&model).env("DAILY_TOKEN_BUDGET", "10000");
    banto.write("cron/news/CRON.md", "---\nschedule: 0 9 * * *\n---\nSum up the news.\n");
    let daemon = banto.serve().await;
    daemon.user("ann", json!({"admin": true})).await;
    let browser = signed_in(&daemon, "ann", "/chat").await;
    say(&browser, "$ echo approved > mark").await;
    browser.until_shown(".question", "echo approved > mark").await;
    assert!(!banto.path("workspace/mark").exists());
    browser.click("Approve").await;
    browser.until_shown(".reply:not(.writing)", "Exit status 0").await;
    assert_eq!(banto.read("workspace/mark"), "approved\n");
    browser.click("Runs").await;
    browser.click("$ echo approved > mark").await;
    browser.until_shown(".timeline", "approved by console:ann").await;
    assert_has(&browser.text(".timeline").await, &["1,000 tokens in, 50 out", "exec"]);

    browser.click("Schedules").await;
    browser.click("news").await;
    browser.until_shown("h1", "news").await;
    browser.fill("schedule", &format!("now and then{ENTER}")).await;
    browser.until_shown("output", "now and then").await;
    browser.fill("schedule", &format!("30 7 * * 1{ENTER}")).await;
    browser.until_shown("#next", "07:30").await;
    assert_eq!(banto.read("cron/news/CRON.md").replace('"', ""), "---\nschedule: 30 7 * * 1\n---\nSum up the news.\n");

    browser.click("Usage").await;
    browser.until_shown(".chart text.budget", "10,000").await;
    let usage = daemon.call("GET", "/api/v1/usage", "").await.1;
    let drawn = "(() => { const box = (s) => [...document.querySelectorAll(s)].pop().getBoundingClientRect(), bar = box('.chart rect');
        return bar.height / (bar.bottom - box('.chart line.budget').top) * 10000 })()";
    assert!((browser.eval(drawn).await.as_f64().unwrap() - usage["today"]["tokens"].as_f64().unwrap()).abs() < 100.0);
    assert_has(&browser.text(".gauge").await, &["console:ann", "openai/chat/fake", "chat"]);
}

#[tokio::test]
#[ignore = "needs Chromium, and its driver at BANTO_TEST_CHROMEDRIVER"]
async fn chromium_admin_adds_a_member_who_sets_a_model_and_is_refused_admin_pages() {
    let model = obliging();
    let banto = team(&model);
    let daemon = banto.serve().await;
    daemon.user("ann", json!({"admin": true})).await;
    let browser = signed_in(&daemon, "ann", "/users").await;
    browser.fill("username", &format!("bob{ENTER}")).await;
    browser.until_shown("dialog[open]", "only this once").await;
    let link = browser.eval("document.querySelector('dialog textarea').value").await;
    browser.click("Done").await;
    browser.click("bob").await;
    browser.fill("accounts", "github:bob, discord:42").await;
    browser.fill("daily_tokens", &format!("9000{ENTER}")).await;
    browser.until_shown("#toast", "Saved.").await;

    browser.open(link.as_str().unwrap()).await;
    browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
    browser.until_shown(".who", "bob").await;
    assert!(!browser.text("nav").await.contains("Users"));
    browser.click("Settings").await;
    browser.until_shown("main", "discord:42, github:bob. An admin has limited you to 9,000").await;
    browser.fill("prompt", "Not saved yet").await;
    browser.fill("name", &format!("laptop{ENTER}")).await;
    browser.click("Done").await;
    browser.fill("model", &format!("mine{ENTER}")).await;
    browser.until_shown("output", "a key of your own").await;
    browser.fill("model", &format!("fake{ENTER}")).await;
    browser.until_shown("#toast", "Saved.").await;
    let own = daemon.call("GET", "/api/v1/users/bob", "").await.1["settings"].clone();
    assert_eq!((text(&own, "model"), text(&own, "prompt"), browser.errors().await.len()), ("fake", "Not saved yet", 1));
    for page in ["/users", "/users/ann", "/prompts"] {
        browser.open(&format!("{}{page}", daemon.origin)).await;
        assert_has(&browser.text("main").await, &["403", "only for admins"]);
    }
}

#[tokio::test]
#[ignore = "needs Chromium, and its driver at BANTO_TEST_CHROMEDRIVER"]
async fn chromium_shows_markup_as_text_loads_nothing_and_fits_every_page_on_a_phone() {
    let (site, model) = (Site::saying("").await, obliging());
    let (script, url) = ("<script>document.title='owned'</script>", site.url("/x"));
    let markup = format!(
        "{script} </textarea><img src={url} onerror=alert(1)> ![p]({url}) [l](javascript:alert(1)) {}",
        "w".repeat(200)
    );
    let banto = team(&model);
    banto.write("skills/odd.md", format!("---\ndescription: {script}\n---\n{markup}"));
    banto.write("AGENT.md", &markup);
    banto.run(&["memory", "add", &markup]).await.ok();
    let daemon = banto.serve().await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    ann.ok("POST", "users", json!({"username": "eve", "display_name": script})).await;
    ann.ok("PUT", "me/settings", json!({"prompt": markup})).await;
    ann.ok("POST", "schedules", json!({"name": "odd", "schedule": "0 9 * * *", "text": markup})).await;
    let asks = ann.ask("console:ann:d", &format!("$ {markup}")).await;
    let browser = signed_in(&daemon, "ann", "/chat/console:ann:c").await;
    say(&browser, &markup).await;
    browser.until_shown(".reply:not(.writing)", script).await;

    browser.resize(375, 740).await;
    browser.click("日本語").await;
    browser.until_shown("nav", "チャット").await;
    let pages = format!(
        "/ /chat/console:ann:c /chat/console:ann:d /runs /runs/{} /schedules /schedules/odd /skills /prompts /memory /memory/1 /people /settings \
         /users /users/eve /tasks /usage",
        text(&asks, "run")
    );
    let faults = "[document.documentElement.lang != 'ja', document.title == 'owned', document.documentElement.scrollWidth > 375,
        document.querySelector('body script, main img, a[href^=javascript]') != null,
        [...document.querySelectorAll('main :is(input:not([type=hidden]), select, textarea)')].some(each => !each.labels.length && !each.ariaLabel)]";
    for page in pages.split(' ') {
        browser.open(&format!("{}{page}", daemon.origin)).await;
        assert_eq!(browser.eval(faults).await, Value::from([false; 5]), "{page}");
        assert_eq!(
            browser.eval("document.querySelector('main').textContent.includes('<script>')").await,
            !["/tasks", "/usage"].contains(&page),
            "{page}"
        );
    }
    assert_eq!((browser.errors().await, site.requests()), (vec![], vec![]));
}
