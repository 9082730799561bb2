//! The process: one JSON request a line on stdin, and its events on stdout with a blank line after the last.
//!
//! A chat's request and events are those of Ollama's API. The line `cancel` stops the latest request.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::{Chat, Description, Encoder};

/// Each part is loaded when a request first needs it.
struct Loaded<'a> {
    path: &'a Path,
    chat: Option<Chat>,
    encoder: Option<Encoder>,
}

/// Ends the process when stdin closes, even in the middle of an answer.
pub fn serve(path: &Path) -> io::Result<()> {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut latest = Arc::new(AtomicBool::new(false));
        for line in io::stdin().lines().map_while(io::Result::ok) {
            if line == "cancel" {
                latest.store(true, Ordering::Relaxed);
            } else {
                latest = Arc::default();
                let _ = sender.send((line, latest.clone()));
            }
        }
        std::process::exit(0);
    });
    let mut loaded = Loaded { path, chat: None, encoder: None };
    for (line, is_cancelled) in requests {
        let request = serde_json::from_str(&line)?;
        // On a thread of the pool, which then has no need to be woken for each small piece of work.
        let answer = || candle_core::utils::with_threadpool(|| loaded.answer(&request, &is_cancelled));
        let last = catch_unwind(AssertUnwindSafe(answer))
            .unwrap_or_else(|_| Err(Fault::damaged("its files do not fit together")));
        writeln!(io::stdout(), "{}\n", last.unwrap_or_else(|fault| fault.to_event()))?;
    }
    Ok(())
}

impl Loaded<'_> {
    /// Returns the last event.
    fn answer(&mut self, request: &Value, is_cancelled: &AtomicBool) -> Result<Value> {
        let path = self.path;
        if request["describe"] == true {
            let description = Description::read(path)?;
            return Ok(json!({"tools": description.template.takes_tools(), "window": description.shape.window}));
        }
        if let Some(text) = request["embed"].as_str() {
            let encoder = loaded(&mut self.encoder, || Encoder::load(path))?;
            return Ok(json!({"vector": encoder.embed(text, request["is_query"] == true)?}));
        }
        let chat = loaded(&mut self.chat, || Chat::load(Description::read(path)?))?;
        chat.answer(request, &mut |text| {
            let is_heard =
                text.is_empty() || writeln!(io::stdout(), "{}", json!({"message": {"content": text}})).is_ok();
            if is_heard && !is_cancelled.load(Ordering::Relaxed) { Ok(()) } else { Err(Fault::Cancelled) }
        })
    }
}

fn loaded<T>(place: &mut Option<T>, load: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    let part = place.take().map_or_else(load, Ok)?;
    Ok(place.insert(part))
}
