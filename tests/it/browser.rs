//! Real Chromium by WebDriver, and just enough HTTP for loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::harness::{PATIENCE, Repo, Running, eventually};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

/// The status and body. `line` is such as `GET /`, and `headers` may replace the `Host`.
pub fn http(port: u16, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
    let mut request = format!("{line} HTTP/1.1\r\nContent-Type: application/json\r\n");
    if !headers.iter().any(|(name, _)| *name == "Host") {
        request += &format!("Host: localhost:{port}\r\n");
    }
    request.extend(
        headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n")),
    );
    request += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();

    let mut response = BufReader::new(stream);
    let head = response
        .by_ref()
        .lines()
        .map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length:"));
    let mut body = vec![0; length.unwrap().trim().parse().unwrap()];
    response.read_exact(&mut body).unwrap();
    (
        head[0][9..12].parse().unwrap(),
        String::from_utf8(body).unwrap(),
    )
}

pub struct Browser {
    port: u16,
    session: String,
    /// Chromium is in its process group, and ends with it.
    _driver: Running,
}

impl Browser {
    pub fn open(repo: &Repo, link: &str) -> Self {
        // Left to itself, it picks a port that is free for IPv6, and gives up if IPv4 has that in use.
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let port = free.unwrap().port();
        let mut driver = repo.command("chromedriver");
        driver
            .arg(format!("--port={port}"))
            .env("TMPDIR", &repo.scratch);
        let mut driver = Running::start(&mut driver);
        while !driver.read_line().contains("started successfully") {}
        let mut flags = vec![
            "--headless",
            "--window-size=1440,1200",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
        ];
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let wishes =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let session = post(port, "/session", &wishes)["sessionId"]
            .as_str()
            .unwrap()
            .to_owned();
        let browser = Self {
            port,
            session,
            _driver: driver,
        };
        browser.go_to(link);
        browser
    }

    #[track_caller]
    fn command(&self, path: &str, body: &Value) -> Value {
        post(
            self.port,
            &format!("/session/{}/{path}", self.session),
            body,
        )
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.command("execute/sync", &json!({"script": script, "args": []}))
    }

    /// The visible text of all that matches.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let text = self.evaluate(&format!(
            "{all}.filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')"
        ));
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        eventually(&format!("{text:?} in {selector}"), || {
            self.text(selector).contains(text)
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let element = self.element(selector);
        // WebDriver would leave it beneath the page's fixed head.
        let found = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("{found}.scrollIntoView({{block: 'center'}})"));
        self.command(&format!("element/{element}/click"), &json!({}));
    }

    /// Moves the mouse there, and leaves it.
    #[track_caller]
    pub fn point_at(&self, selector: &str) {
        let element = self.element(selector);
        self.mouse(&json!([{"type": "pointerMove", "origin": {ELEMENT: element}, "x": 0, "y": 0}]));
    }

    pub fn click_where_it_points(&self) {
        self.mouse(
            &json!([{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]),
        );
    }

    fn mouse(&self, actions: &Value) {
        self.command(
            "actions",
            &json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    /// Nothing is wider than the window, or than the open dialog.
    pub fn fits(&self) -> bool {
        let all =
            "[document.documentElement, ...document.querySelectorAll('dialog[open] form, .panel')]";
        self.evaluate(&format!("{all}.every(e => e.scrollWidth <= e.clientWidth)")) == true
    }

    pub fn go_to(&self, link: &str) {
        self.command("url", &json!({"url": link}));
    }

    pub fn has(&self, selector: &str) -> bool {
        let found = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("{found}?.checkVisibility()")) == true
    }

    #[track_caller]
    pub fn loses(&self, selector: &str) {
        eventually(&format!("no {selector}"), || !self.has(selector));
    }

    pub fn reload(&self) {
        self.command("refresh", &json!({}));
    }

    /// Focuses the element and presses keys.
    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        self.command(
            &format!("element/{}/value", self.element(selector)),
            &json!({"text": keys}),
        );
    }

    /// Waits until it shows.
    #[track_caller]
    fn element(&self, selector: &str) -> String {
        eventually(selector, || self.has(selector));
        let found = self.command(
            "element",
            &json!({"using": "css selector", "value": selector}),
        );
        found[ELEMENT].as_str().unwrap().to_owned()
    }

    pub fn resize(&self, width: u32) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics});
        self.command("goog/cdp/execute", &command);
    }
}

#[track_caller]
fn post(port: u16, path: &str, body: &Value) -> Value {
    let (status, answer) = http(port, &format!("POST {path}"), &[], &body.to_string());
    assert_eq!(status, 200, "{path} {body}: {answer}");
    serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
}
