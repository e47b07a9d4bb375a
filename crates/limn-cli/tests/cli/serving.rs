use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::Folder;

/// Killed when it is dropped.
struct Server(Child, String);

impl Server {
    fn start(folder: &Folder, options: &str) -> Self {
        let mut child =
            folder.command(&format!("serve run --port 0 --json {options}")).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        assert!(url.starts_with("http://127.0.0.1:"));
        Self(child, url)
    }

    fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, Value) {
        let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.1));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        let body = response.body_mut().read_to_vec().unwrap();
        (response.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default())
    }

    fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, &[], &[])
    }

    fn json(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.send(method, path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn each_of_many_clients_gets_what_the_command_line_gives() {
    let folder = Folder::with_run();
    let (server, cache) =
        (Server::start(&folder, ""), || folder.json("features data/test.jsonl --recipe demo")[0]["computed"].clone());
    let [captions, answers, scores] = [
        "caption run data/noisy.jsonl --style dense",
        "ask run data/noisy.jsonl why?",
        "clean --run run data/noisy.jsonl",
    ]
    .map(|command| folder.json(command));
    assert_eq!(server.send("POST", "/api/caption", &[], &folder.read("data/images/test-00000.png")).0, 200);
    assert_eq!(cache(), 30, "the server has written nothing to the cache");
    std::thread::scope(|scope| {
        for ((caption, answer), score) in captions.iter().zip(&answers).zip(&scores) {
            let (server, image) = (&server, folder.read(caption["image"].as_str().unwrap()));
            scope.spawn(move || {
                let own = server.send("POST", "/api/caption?style=dense", &[], &image).1;
                assert_eq!([&own["caption"], &own["confidence"]], [&caption["caption"], &caption["confidence"]]);
                assert_eq!(server.send("POST", "/api/caption", &[], &image[..40]).0, 422);
                assert_eq!(server.send("POST", "/api/ask?question=why%3F", &[], &image).1["confidence"], answer["confidence"]);
                let body = json!({ "image": base64::engine::general_purpose::STANDARD.encode(&image), "caption": score["original"] });
                assert_eq!(server.json("POST", "/api/score", body).1["score"], score["score"]);
            });
        }
    });
}

#[test]
fn the_server_refuses_strangers_large_bodies_and_more_than_its_queue() {
    let folder = Folder::with_run();
    let (server, image) =
        (Server::start(&folder, "--queue 1 --allow-host mine.test"), folder.read("data/images/test-00000.png"));
    for (header, status) in [
        (("Host", "other.test"), 403),
        (("Host", "127.0.0.1.other.test"), 403),
        (("Origin", "http://other.test"), 403),
        (("Origin", "null"), 403),
        (("Origin", &server.1), 200),
        (("Host", "mine.test:80"), 200),
    ] {
        assert_eq!(server.send("POST", "/api/caption", &[header], &image).0, status, "{header:?}");
    }
    for (path, status) in [
        ("caption?style=poem", 400),
        ("caption?n=33", 400),
        ("caption?stile=dense", 400),
        ("ask", 400),
        ("review/0/photo", 404),
    ] {
        assert_eq!(server.send("POST", &format!("/api/{path}"), &[], &image).0, status, "{path}");
    }
    assert_eq!(server.send("POST", "/api/caption", &[], &vec![0; 21 << 20]).0, 413);

    // The server asks for this body only once it has given the request the one place.
    let mut slow = TcpStream::connect(&server.1["http://".len()..]).unwrap();
    slow.write_all(
        b"POST /api/caption HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n",
    )
    .unwrap();
    slow.read_exact(&mut [0; 12]).unwrap();
    assert_eq!([server.send("POST", "/api/caption", &[], &image).0, server.get("/health").0], [429, 200]);
}

#[test]
fn a_review_edit_and_a_rating_survive_a_kill() {
    let folder = Folder::with_run();
    folder.json("clean --run run data/noisy.jsonl --out cleaned.jsonl");
    folder.json("caption run data/test.jsonl --out model.jsonl");
    let options =
        "--review cleaned.jsonl --out reviewed.jsonl --rate model.jsonl data/test.jsonl --ratings ratings.jsonl";
    let (server, before) = (Server::start(&folder, options), folder.lines("cleaned.jsonl"));
    let doubt = |line: &Value| line["score"].as_f64().unwrap().abs();
    let least_certain = (0..before.len()).min_by(|&a, &b| doubt(&before[a]).total_cmp(&doubt(&before[b]))).unwrap();
    assert_eq!(server.json("PUT", "/api/review/0", json!({ "caption": "<b>mine</b>" })).1["done"], 1);
    let by_model = folder.lines("model.jsonl");
    let mut sides = Vec::new();
    for place in 0..20 {
        let shown = server.get(&format!("/api/rate/{place}")).1;
        let is_models = by_model.iter().any(|line| line["caption"] == shown["captions"][0]);
        sides.push(is_models);
        server.json(
            "PUT",
            &format!("/api/rate/{place}"),
            json!({ "ratings": if is_models { [2, 5] } else { [5, 2] } }),
        );
    }
    assert!(sides.contains(&true) && sides.contains(&false));
    assert_eq!([server.get("/api/review/59/photo").0, server.get("/api/review/60/photo").0], [200, 404]);
    folder.assert_fails(&format!("serve run --port 0 {options}"), 1, "another limn");
    drop(server);

    let after = folder.lines("reviewed.jsonl");
    assert_eq!([&after[least_certain]["caption"], &after[least_certain]["action"]], ["<b>mine</b>", "replace"]);
    assert_eq!(after.iter().zip(&before).filter(|(after, before)| after["caption"] == before["caption"]).count(), 59);
    let server = Server::start(&folder, options);
    assert_eq!(server.get("/api/review").1["next"], 1);
    let summary = server.get("/api/rate/summary").1;
    assert!(summary["count"] == 20 && summary["gain"]["mean"].as_f64() > Some(2.0), "{summary}");
    folder.assert_fails("serve run --port 0 --review cleaned.jsonl --out model.jsonl", 1, "not earlier work");
}
