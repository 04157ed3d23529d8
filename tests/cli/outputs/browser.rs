//! Drives headless Chromium through its DevTools protocol, over a pipe.

use crate::common::Sandbox;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

/// Chromium reads commands from descriptor 3 and answers on 4. It can look up no host.
const LAUNCH: &str = r#"
    for name in "${CHROME:-chromium}" chromium-browser google-chrome; do
        command -v "$name" >/dev/null && exec "$name" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
            --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1400,1100 \
            --user-data-dir=profile --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1
    done"#;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    events: Vec<Value>,
}

impl Browser {
    /// Returns once the page has loaded.
    pub fn open(sandbox: &Sandbox, file: &str) -> Self {
        let mut child = sandbox.program("sh").args(["-c", LAUNCH]).stdin(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: Value::Null, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attach = json!({"targetId": target, "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Network", "Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.events.clear();
        browser.load("Page.navigate", json!({"url": format!("file://{}", sandbox.path(file).display())}));
        browser
    }

    fn load(&mut self, method: &str, params: Value) {
        let loads = self.events("Page.loadEventFired").len();
        self.call(method, params);
        while self.events("Page.loadEventFired").len() == loads {
            self.receive();
        }
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    pub fn back(&mut self) {
        self.value::<Value>("new Promise((done) => (addEventListener('popstate', () => done(0)), history.back()))");
    }

    fn receive(&mut self) -> Option<Value> {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium did not answer: install it, or set CHROME to its path");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        if message["id"].is_null() {
            self.events.push(message);
            return None;
        }
        assert!(message["error"].is_null(), "{message}");
        Some(message["result"].clone())
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        // If this fails, reading says why.
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{message}\0").as_bytes());
        std::iter::repeat_with(|| self.receive()).flatten().next().unwrap()
    }

    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    /// The value of some JavaScript, in which `$` and `$$` look up one element and all.
    pub fn value<T: serde::de::DeserializeOwned>(&mut self, script: &str) -> T {
        let expression = format!(
            "(($, $$) => {script})((css) => document.querySelector(css), (css) => [...document.querySelectorAll(css)])"
        );
        let mut answer = self
            .call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true, "awaitPromise": true}));
        assert!(
            answer["exceptionDetails"].is_null(),
            "{script}: {answer} {:?}",
            self.events("Runtime.exceptionThrown")
        );
        serde_json::from_value(answer["result"]["value"].take()).unwrap()
    }

    pub fn texts(&mut self, css: &str) -> Vec<String> {
        self.value(&format!("$$({css:?}).map((each) => each.textContent)"))
    }

    /// Sends mouse events, each at a share of an element's width.
    fn mouse(&mut self, css: &str, events: &[(&str, f64)]) {
        let script =
            format!("($({css:?}).scrollIntoView({{block: 'nearest'}}), $({css:?}).getBoundingClientRect().toJSON())");
        let bounds: Value = self.value(&script);
        let [left, top, width, height] = ["left", "top", "width", "height"].map(|key| bounds[key].as_f64().unwrap());
        for (kind, share) in events {
            let (x, y) = (left + share * width, top + 0.5 * height);
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    /// Presses the mouse at one share of an element's width, and lets go at another.
    pub fn drag(&mut self, css: &str, from: f64, to: f64) {
        self.mouse(css, &[("mouseMoved", from), ("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)]);
    }

    pub fn click(&mut self, css: &str) {
        self.drag(css, 0.5, 0.5);
    }

    pub fn hover(&mut self, css: &str, share: f64) {
        self.mouse(css, &[("mouseMoved", share)]);
    }

    /// Presses a key, by its name in the DOM.
    pub fn key(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            _ => (0, ""),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Replaces the text of an input.
    pub fn type_into(&mut self, css: &str, text: &str) {
        self.value::<Value>(&format!("($({css:?}).focus(), $({css:?}).select())"));
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn print_to_pdf(&mut self) -> Vec<u8> {
        let printed = self.call("Page.printToPDF", json!({"preferCSSPageSize": true}));
        BASE64_STANDARD.decode(printed["data"].as_str().unwrap()).unwrap()
    }

    /// Clicks something that saves a file into a folder, and waits until it has.
    pub fn download(&mut self, css: &str, folder: &std::path::Path) {
        self.call("Page.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
        self.events.retain(|event| event["method"] != "Page.downloadProgress");
        self.click(css);
        while self.events("Page.downloadProgress").iter().all(|event| event["state"] == "inProgress") {
            self.receive();
        }
    }

    /// Fails if a script threw, or the browser complained.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        for event in ["Runtime.exceptionThrown", "Log.entryAdded"] {
            assert!(self.events(event).is_empty(), "{:?}", self.events(event));
        }
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
