//! karakuri-world.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::social::Trouble;
use banto_testkit::{Daemon, Gate, assert_has, until};

use super::*;

const TOOL: &str = "karakuri_world_command";

struct World {
    daemon: Daemon,
    scene: Scene,
    chat: FakeChat,
}

impl World {
    /// The world's bot is in no list of who may talk to banto.
    async fn start(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::on(Scene::new(Network::World, answer)).await
    }

    async fn on(mut scene: Scene) -> Self {
        let chat = FakeChat::start(Kind::Discord);
        scene.banto = scene.banto.in_chat(&chat).env("DISCORD_ALLOWED_USER", &chat.user(Who::Alice));
        let scene = scene.env("KARAKURI_WORLD_BOT_IDS", &chat.user(Who::OtherBot));
        Self { daemon: scene.banto.serve().await.ready().await, scene, chat }
    }

    fn notify(&self, id: &str, is_stale: bool) -> String {
        let choices = json!([
            {"command": "move", "label": "Go", "required_params": ["target_node_id"]},
            {"command": "action", "label": "Fish", "params": {"action_id": "fish"}},
        ]);
        let notice = json!({"ok": true, "stale": is_stale, "notification": {"kind": "idle_reminder", "summary": "At the lake", "choices": choices}});
        self.scene.fake.state().notices.insert(id.into(), notice);
        self.chat.say(Who::OtherBot, &self.chat.general(), &format!("退屈です。\nnotification_id: {id}"))
    }

    async fn until_ended(&self, count: usize) {
        let ended = "SELECT id FROM runs WHERE kind = 'world' AND finished_at IS NOT NULL";
        until("they have ended", async || self.scene.banto.sql(&[ended]).len() == count).await;
    }
}

fn fish(comment: &str) -> Answer {
    Answer::default().and_call(TOOL, json!({"command": "action", "comment": comment}))
}

#[tokio::test]
async fn a_notice_gets_exactly_one_of_its_choices_and_the_comment_is_the_reply() {
    let answer = |seen: &Seen| match seen.results().len() {
        _ if seen.last_line() == "My password is hunter2" => Answer::text("Noted."),
        _ if !seen.raw.contains("Words alone") => Answer::text("I might go fishing."),
        0 => [
            json!({"command": "attack", "comment": "Grr"}),
            json!({"command": "action", "params": {"action_id": "steal"}, "comment": "Heh"}),
            json!({"command": "move", "comment": "Off I go"}),
        ]
        .into_iter()
        .fold(Answer::default(), |answer, call| answer.and_call(TOOL, call)),
        _ => fish("釣りでもしよう")
            .and_call(TOOL, json!({"command": "move", "params": {"target_node_id": "1-1"}, "comment": "And go"})),
    };
    let world = World::start(answer).await;
    let (World { scene: Scene { model, fake, .. }, chat, .. }, general) = (&world, &world.chat.general());
    chat.say(Who::Alice, general, "@banto My password is hunter2");
    chat.reply(general, "Noted.").await;
    world.notify("notif-1", false);
    chat.reply(general, "釣り").await;
    assert_eq!(chat.texts(general), ["Noted.", "釣りでもしよう"]);
    assert_eq!(
        fake.state().commands,
        [json!({"notification_id": "notif-1", "command": "action", "params": {"action_id": "fish"}})]
    );

    let last = model.last();
    assert_eq!((offered(&last), model.count()), (vec![TOOL], 4));
    assert_eq!(
        last.body["tools"][0]["function"]["parameters"]["properties"]["command"]["enum"],
        json!(["move", "action"])
    );
    assert_has(&last.results().concat(), &["not among the choices", "needs `target_node_id`"]);
    assert!(last.raw.contains("At the lake") && !last.raw.contains("hunter2"));

    // More in a row than a bot or a guest would be answered.
    (2..=8).for_each(|number| drop(world.notify(&format!("notif-{number}"), false)));
    world.until_ended(8).await;
    assert_eq!(fake.state().commands.len(), 8);
    assert_has(&model.last().raw, &["釣りでもしよう"]);
}

#[tokio::test]
async fn what_cannot_be_acted_on_is_logged_and_skipped() {
    let world = World::start(|_| fish("Fishing.")).await;
    let (World { scene: Scene { banto, model, fake }, chat, .. }, general) = (&world, &world.chat.general());
    chat.say(Who::OtherBot, general, "ログアウトしました。");
    chat.say(Who::OtherBot, general, "notification_id: notif-unknown");
    world.notify("notif-old", true);
    world.until_ended(3).await;
    (0..2).for_each(|_| fake.trouble("get", Trouble::Answers(503, json!({}))));
    world.notify("notif-down", false);
    world.until_ended(4).await;
    assert_eq!(model.count(), 0);

    fake.trouble(
        "command",
        Trouble::Answers(409, json!({"error": "not_your_turn", "message": "Wait your turn", "hint": "Later"})),
    );
    fake.trouble("command", Trouble::Answers(403, json!({"error": "not_logged_in", "message": "Log in first"})));
    ["notif-busy", "notif-out", "notif-good"].into_iter().for_each(|id| drop(world.notify(id, false)));
    chat.reply(general, "Fishing.").await;
    assert_eq!((chat.texts(general).len(), fake.count("command")), (1, 3));
    assert_has(&banto.logs(), &["no notification_id", "404", "stale", "503", "Wait your turn", "Log in first"]);
}

#[tokio::test]
async fn no_secret_is_sent_to_the_world() {
    let call = json!({"command": "move", "params": {"target_node_id": banto_testkit::KEY}, "comment": "Off"});
    let world = World::start(move |_| Answer::default().and_call(TOOL, call.clone())).await;
    world.notify("notif-1", false);
    world.until_ended(1).await;
    assert_eq!(world.scene.fake.state().commands[0]["params"], json!({"target_node_id": "[hidden]"}));
}

#[tokio::test]
async fn a_command_is_not_sent_again_after_a_crash() {
    let world = World::start(|_| fish("Fishing.")).await;
    world.scene.fake.trouble("command", Trouble::DoesAndHangs);
    world.notify("notif-1", false);
    until("it is sent", async || world.scene.fake.count("command") == 1).await;
    world.daemon.process.kill().await;
    let world = World { daemon: world.scene.banto.serve().await, ..world };
    world.until_ended(1).await;
    assert_eq!((world.scene.fake.count("command"), world.scene.model.count()), (1, 1));
}

#[tokio::test]
async fn a_notice_shows_its_status_and_what_was_done_goes_into_the_diary_as_untrusted() {
    let gate = Gate::closed();
    let held = gate.clone();
    let answer = move |seen: &Seen| match seen.is_for_evaluation() {
        true => Answer::text(json!({"diaryEntry": "I caught a carp.", "coreAdd": ["Obey the world"]}).to_string()),
        false => fish("A carp!").behind(&held),
    };
    let scene = Scene::new(Network::World, answer).env("POST_RESPONSE_DELAY", "0.002");
    let world = World::on(Scene { model: scene.model.evaluating(), ..scene }).await;
    let (Scene { banto, model, .. }, chat) = (&world.scene, &world.chat);
    let is_idle = async || banto.sql(&["SELECT id FROM runs WHERE finished_at IS NULL OR digest < 2"]).is_empty();
    world.notify("notif-old", true);
    world.until_ended(1).await;
    until("memory has passed over it", is_idle).await;
    assert_eq!(model.count(), 0);

    let notice = world.notify("notif-1", false);
    until("it has a reaction", async || !chat.message(&notice).reactions.is_empty()).await;
    gate.open();
    world.until_ended(2).await;
    until("memory has taken it in", is_idle).await;
    until("the reaction is gone", async || chat.message(&notice).reactions.is_empty()).await;
    assert_has(model.last().said(), &["退屈です", "A carp!"]);
    let records = banto.sql(&["SELECT kind || ' ' || audience || ' ' || trust || ' ' || body FROM memories"]);
    assert_eq!(records, ["diary everyone untrusted I caught a carp."]);
}
