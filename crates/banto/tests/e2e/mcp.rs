//! The MCP client, against the reference server and a scripted one that has faults.

use std::process::Stdio;

use banto_testkit::{Answer, Banto, FakeModel, Wire, assert_has};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{banto, calling, results};

/// Lists 30 tools over two pages. `t1` is read-only; each tool makes the server exit the first time that it is called.
const SCRIPTED: &str = r#"
echo started >> starts
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  tools() { for n in $(seq $1 $2); do printf '{"name":"t%s","inputSchema":{"type":"object"}},' $n; done; }
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*page2* | *page2*tools/list*) result="{\"tools\":[$(tools 16 30 | sed 's/,$//')]}" ;;
    *tools/list*) result="{\"nextCursor\":\"page2\",\"tools\":[$(tools 2 15)"'{"name":"t1","inputSchema":{},"annotations":{"readOnlyHint":true}}]}' ;;
    *tools/call*)
      name=$(printf %s "$line" | sed 's/.*"name":"\([^"]*\)".*/\1/')
      echo "$name" >> calls
      [ -e "crashed-$name" ] || { touch "crashed-$name"; echo "out of luck" >&2; exit 1; }
      result='{"content":[{"type":"text","text":"worked"}]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
"#;

fn with_servers(servers: Value) -> Banto {
    let banto = banto().env("PATH", "/usr/bin:/bin");
    banto.write("server.sh", SCRIPTED);
    banto.write("config.yaml", json!({"mcp_servers": servers}).to_string());
    banto
}

fn offered(model: &FakeModel) -> Vec<String> {
    let names = model.last().body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap().to_owned())
        .collect::<Vec<_>>();
    names.into_iter().skip_while(|name| name != "loadTools").skip(1).collect()
}

#[tokio::test]
async fn a_job_has_only_the_servers_tools_that_it_declares() {
    let model = calling(vec![("big_t1", json!({})), ("big_t2", json!({}))]);
    let banto = with_servers(json!([{"name": "big", "command": ["sh", "server.sh"]}])).on(&model, Wire::Chat);
    banto.write("cron/watch/CRON.md", "---\nschedule: every hour\ntools: big_t1\n---\nLook.");
    banto.run(&["schedule", "run", "watch"]).await.ok();
    assert_has(&model.last().results().join("\n"), &["worked", "does not declare big_t2"]);
}

#[tokio::test]
async fn a_large_paged_server_starts_on_first_use_and_loads_only_what_is_picked() {
    let load = |arguments| Answer::default().and_call("loadTools", arguments);
    let answers = [
        Answer::text("Hello."),
        load(json!({"server": "big"})),
        load(json!({"server": "big", "tools": ["big_t30", "t2"]})),
        Answer::text("ok"),
    ];
    let model = FakeModel::script(answers);
    let banto =
        with_servers(json!([{"mcp_server_name": "big", "command": ["sh", "server.sh"], "description": "Many things"}]))
            .on(&model, Wire::Chat);
    let daemon = banto.serve().await;
    daemon.ask("c", "Hi").await;
    assert!(
        model.last().system.contains("- big: Many things")
            && offered(&model).is_empty()
            && !banto.path("starts").exists()
    );
    daemon.ask("c", "Load").await;
    assert_has(model.last().results()[0], &["30 tools", "big_t1:", "big_t30:"]);
    daemon.ask("c", "Still there?").await;
    assert_eq!((offered(&model), banto.read("starts")), (vec!["big_t2".into(), "big_t30".into()], "started\n".into()));
}

#[tokio::test]
async fn a_crashed_server_is_restarted_and_only_a_read_only_call_is_repeated() {
    let mut banto = with_servers(json!({"s": {"command": "sh server.sh", "trusted": true}}));
    let got = results(&mut banto, vec![("s_t1", json!({})), ("s_t2", json!({})), ("s_t2", json!({"again": 1}))]).await;
    assert!(got[0] == "worked" && got[2] == "worked", "{got:?}");
    assert_has(&got[1], &["MCP server s failed", "may or may not have taken effect"]);
    assert_eq!(banto.read("calls"), "t1\nt1\nt2\nt2\n");

    let mut banto = with_servers(json!({"s": {"command": "sh server.sh", "retries": 0}}));
    assert_has(&results(&mut banto, vec![("s_t1", json!({}))]).await[0], &["failed"]);
}

#[tokio::test]
async fn results_are_untrusted_by_default_and_a_skill_can_offer_a_server_s_tools() {
    let model =
        calling(vec![("loadSkill", json!({"name": "use"})), ("s_t1", json!({})), ("s_t2", json!({"to": "someone"}))]);
    let banto = with_servers(json!({"s": {"command": "sh", "args": ["server.sh"]}})).on(&model, Wire::Chat);
    banto.write("skills/use.md", "---\nallowed-tools: s_t7, sns_x_post\n---\nUse it.");
    assert_has(banto.ask("Go").await.failed(1), &["outside service", r#"s_t2 {"to":"someone"}"#]);
    banto.ask("no").await.ok();
    assert_eq!((offered(&model), banto.read("calls")), (vec!["s_t7".into()], "t1\nt1\n".into()));
}

#[tokio::test]
async fn a_broken_server_is_named_with_its_last_error_and_the_rest_work() {
    let mut banto = with_servers(json!([
        {"name": "dies", "command": ["sh", "-c", "echo no token given >&2"]},
        {"name": "hangs", "command": ["sleep", "600"], "timeout": 0.5},
        {"name": "absent", "command": ["no-such-program"]},
        {"name": "empty"},
    ]));
    let load = |server| ("loadTools", json!({"server": server}));
    let got =
        results(&mut banto, vec![load("dies"), load("hangs"), load("absent"), ("read", json!({"path": "."}))]).await;
    let faults = ["no token given", "hangs failed: it did not answer", "no-such-program cannot be started"];
    assert_has(&got.concat(), &faults);
    let doctor = banto.run(&["doctor"]).await;
    assert_has(&doctor.stdout, &faults);
    assert_has(&doctor.stderr, &["config.yaml:1: mcp_servers.3: this server is left out"]);
}

#[tokio::test]
#[ignore = "needs Node at BANTO_TEST_NODE, and the MCP reference server's script at BANTO_TEST_MCP"]
async fn mcp_reference_server_works_over_stdio_and_http() {
    let (node, script) = (std::env::var("BANTO_TEST_NODE").unwrap(), std::env::var("BANTO_TEST_MCP").unwrap());
    // The server has no setting for its address, so this keeps it on loopback and has it print its port.
    let on_loopback = "data:text/javascript,import n from 'node:net'; const p = n.Server.prototype, l = p.listen; \
        p.listen = function () { return l.call(this, 0, '127.0.0.1', () => console.log('port ' + this.address().port)) }";
    let mut command = tokio::process::Command::new(&node);
    command.args(["--import", on_loopback, &script, "streamableHttp"]).env_clear().kill_on_drop(true);
    let mut http = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(http.stdout.take().unwrap()).lines();
    let port = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break port.to_owned();
        }
    };

    let mut banto = with_servers(json!({
        "local": {"command": [node, script, "stdio"], "env": {"GIVEN": "from the file", "PASSED_TOKEN": ""}, "trusted": true},
        "remote": {"url": format!("http://127.0.0.1:{port}/mcp"), "headers": {"Authorization": "Bearer made-up"}, "trusted": true},
    }))
    .env("PASSED_TOKEN", "made-up-passed");
    let got = results(
        &mut banto,
        vec![
            ("loadTools", json!({"server": "local"})),
            ("local_echo", json!({"message": "こんにちは"})),
            ("remote_get-sum", json!({"a": 2, "b": 3})),
            ("local_get-env", json!({})),
            ("remote_get-sum", json!({"a": "two"})),
        ],
    )
    .await;
    assert!(got[0].contains("local_echo") && got[1].contains("こんにちは") && got[2].contains('5'), "{got:?}");
    assert_has(&got[3], &["from the file", r#""PASSED_TOKEN": "[hidden]""#]);
    assert!(!got[3].contains("LLM_API_KEY") && got[4].contains("Invalid"), "{got:?}");

    let model = calling(vec![("local_get-tiny-image", json!({}))]);
    banto.on(&model, Wire::Chat).env("MAX_STEPS", "2").ask("Go").await;
    assert_has(&model.last().raw, &["data:image/png;base64,"]);
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_says_why() {
    let (nobody, banto) = (banto_testkit::ClosedPort::hold(), crate::banto());
    banto.write("config.yaml", format!("mcp_servers: [{{name: far, url: 'http://{}/mcp'}}]", nobody.address()));
    assert_has(&banto.run(&["doctor"]).await.stdout, &["far failed", "refused", "check its `url`"]);
}
