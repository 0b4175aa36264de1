//! Headless Chromium, driven through WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::daemons::Background;
use crate::support::wait_until;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: String,
    _driver: Background,
}

fn call(method: &str, url: &str, body: Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["-s", "--noproxy", "*", "-X", method, url])
        .args((method == "POST").then(|| ["--json".into(), body.to_string()]).into_iter().flatten());
    serde_json::from_slice::<Value>(&curl.output().unwrap().stdout).unwrap_or_default()["value"].take()
}

impl Browser {
    pub fn start() -> Browser {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (driver, url) = (
            Background::start(Command::new("chromedriver").arg(format!("--port={port}"))),
            format!("http://127.0.0.1:{port}"),
        );
        wait_until("chromedriver is ready", || call("GET", &format!("{url}/status"), Value::Null)["ready"] == true);
        let mut flags = vec![
            "headless",
            "hide-scrollbars",
            "disable-gpu",
            "disable-quic",
            "no-first-run",
            "disable-background-networking",
            "disable-component-update",
            "disable-sync",
            "no-proxy-server",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("no-sandbox"));
        let answer = call(
            "POST",
            &format!("{url}/session"),
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}),
        );
        Browser {
            session: format!("{url}/session/{}", answer["sessionId"].as_str().unwrap_or_else(|| panic!("{answer}"))),
            _driver: driver,
        }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let answer = call("POST", &format!("{}/{path}", self.session), body);
        assert!(answer.get("error").is_none(), "{path}: {answer}");
        answer
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    /// The value of a JavaScript expression, or null while a page is loading.
    pub fn eval(&self, expression: &str) -> Value {
        let answer = call(
            "POST",
            &format!("{}/execute/sync", self.session),
            json!({"script": format!("return {expression}"), "args": []}),
        );
        if answer.get("error").is_some() { Value::Null } else { answer }
    }

    /// What a reader sees in the first element that `selector` finds.
    pub fn text(&self, selector: &str) -> String {
        self.eval(&format!("document.querySelector({}).innerText", json!(selector))).as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, phrase: &str) {
        wait_until(&format!("{selector} has `{phrase}`"), || self.text(selector).contains(phrase));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let element = self.post("element", json!({"using": "css selector", "value": selector}));
        self.post(
            &format!("element/{}/click", element.as_object().unwrap().values().next().unwrap().as_str().unwrap()),
            json!({}),
        );
    }

    pub fn press(&self, keys: &str) {
        let actions: Vec<_> =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))).collect();
        self.post("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
    }

    /// Presses Tab until the element with this text has the focus, and then Enter.
    #[track_caller]
    pub fn reach(&self, text: &str) {
        let has_focus = |_: &u32| {
            self.press(TAB);
            self.eval("document.activeElement.innerText") == text
        };
        assert!((0..30).any(|tabs| has_focus(&tabs)), "the keyboard does not reach {text}");
        self.press(ENTER);
    }

    /// Checks that nothing sticks out of a phone's screen. With `SCREENSHOTS=DIR`, it leaves pictures of each look there.
    #[track_caller]
    pub fn look(&self, name: &str) {
        let devtools =
            |command: &str, params: Value| self.post("goog/cdp/execute", json!({"cmd": command, "params": params}));
        for (width, scheme) in [(375, "light"), (375, "dark"), (1280, "dark"), (1280, "light")] {
            devtools(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
            );
            devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            assert!(self.eval("document.documentElement.scrollWidth").as_u64().unwrap() <= width, "{name} is too wide");
            if let Ok(folder) = std::env::var("SCREENSHOTS") {
                let (picture, file) = (
                    devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true})),
                    format!("{folder}/{name}-{width}-{scheme}"),
                );
                std::fs::write(&file, picture["data"].as_str().unwrap()).unwrap();
                assert!(
                    Command::new("sh")
                        .args(["-c", "base64 -d \"$0\" > \"$0.png\" && rm \"$0\"", &file])
                        .status()
                        .unwrap()
                        .success()
                );
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("The page said:\n{}", self.text("body"));
        }
        call("DELETE", &self.session, Value::Null);
    }
}
