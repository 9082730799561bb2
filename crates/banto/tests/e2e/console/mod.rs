//! The console, its users, and the API beneath it.

mod browser;
mod compatible;
mod directory;
mod managing;
mod own_settings;
mod routes;
mod signing_in;

use banto_testkit::{Answer, Banto, FakeModel, Gate, PASSWORD, TOKEN, assert_has, until};
use serde_json::{Value, json};

use crate::banto_on;

const NULL: Value = Value::Null;
/// The least that bcrypt takes.
const QUICK_HASHES: &str = "password_auth:\n  bcrypt_rounds: 4\n";

fn team(model: &FakeModel) -> Banto {
    let banto = banto_on(model);
    banto.write("config.yaml", QUICK_HASHES);
    banto
}

/// It runs a message that begins with `$ ` as a command, fails on `fail`, and echoes any other.
fn obliging() -> FakeModel {
    FakeModel::start(|seen| match (seen.last_line().strip_prefix("$ "), seen.results().first()) {
        (_, Some(result)) => Answer::text(format!("Ran: {result}")).usage(1000, 50, 0),
        (Some(command), _) => {
            Answer::text("Let me run that.").and_call("exec", json!({"command": command})).usage(1000, 50, 0)
        }
        _ if seen.said() == "fail" => Answer::error(401, "no such key"),
        _ => Answer::text(format!("re: {}", seen.said())).usage(1000, 50, 0),
    })
}

/// One field of each item of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_else(|| panic!("no {field} in {value}"))
}
