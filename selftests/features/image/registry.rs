//! Fetching, from a made-up registry on loopback that wants tokens, redirects and has bad moments.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};

use super::layout::{ARCHITECTURE, Layer, digest};
use super::{configure, layout_of, unpacked};
use crate::support::Repo;

/// `user:hunter22`.
const BASIC: &str = "dXNlcjpodW50ZXIyMg==";

/// Gives each request's path and credentials to `answer`, which returns the whole response. A form
/// follows the path, as a query would.
fn serve(answer: impl Fn(&str, &str) -> Vec<u8> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || {
                let mut reader = BufReader::new(&stream);
                let lines = (&mut reader).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let header = |ending: &str| {
                    let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
                    pairs.find(|pair| pair.0.to_lowercase().ends_with(ending)).map(|pair| pair.1)
                };
                let mut path = head[0].split(' ').nth(1).unwrap().to_owned();
                if let Some(length) = header("content-length") {
                    path.push('?');
                    reader.take(length.parse().unwrap()).read_to_string(&mut path).unwrap();
                }
                stream.write_all(&answer(&path, header("authorization").unwrap_or_default())).ok();
            });
        }
    });
    address
}

fn response(status: u32, header: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n");
    [head.as_bytes(), header.as_bytes(), b"\r\n", body].concat()
}

fn blob(layout: &std::path::Path, path: &str) -> Vec<u8> {
    let hex = path.rsplit(':').next().unwrap();
    response(200, "", &std::fs::read(layout.join("blobs/sha256").join(hex)).unwrap())
}

#[test]
fn it_signs_in_follows_redirects_and_tries_again() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let manifest = layout.manifest(ARCHITECTURE, &[Layer::system().plain()]);
    let pinned = digest(&layout.index(&[&manifest])).to_owned();
    let at_the_store = Arc::new(Mutex::new(Vec::new()));
    let (folder, seen) = (layout.0.clone(), Arc::clone(&at_the_store));
    let store = serve(move |path, authorization| {
        let mut seen = seen.lock().unwrap();
        seen.push(authorization.to_owned());
        let whole = blob(&folder, path);
        match seen.len() {
            1 => response(503, "Retry-After: 0\r\n", b""),
            3 => whole[..whole.len() / 2].into(),
            _ => whole,
        }
    });
    let tokens = serve(|path, authorization| {
        let is_right =
            match path.strip_prefix("/token?scope=repository%3Aorg%2Fci%3Apull&service=a+b") {
                Some("") => authorization == format!("Basic {BASIC}"),
                rest => rest == Some("&grant_type=refresh_token&client_id=gate&refresh_token=id7"),
            };
        response(if is_right { 200 } else { 401 }, "", br#"{"access_token": "granted"}"#)
    });
    let (folder, tagged) = (layout.0.clone(), pinned.clone());
    let registry = serve(move |path, authorization| match path.strip_prefix("/v2/org/ci/") {
        Some("manifests/v1") if authorization == "Bearer granted" => blob(&folder, &tagged),
        Some("manifests/v2") => response(404, "", br#"{"errors": [{"message": "no such tag"}]}"#),
        Some(rest) if authorization == "Bearer granted" => match rest.strip_prefix("blobs/") {
            Some(name) => response(307, &format!("Location: http://{store}/{name}\r\n"), b""),
            None => blob(&folder, rest),
        },
        _ => {
            let challenge = format!("Bearer realm=\"http://{tokens}/token\",service=\"a b\"");
            response(401, &format!("WWW-Authenticate: {challenge}\r\n"), b"")
        }
    });

    let name = format!("{registry}/org/ci:v1");
    repo.run(&["image", "pin", &name]).exits(3).says("docker login");
    repo.run(&["image", "pin", &name.replace("v1", "v2")]).exits(3).says("no such tag");
    let config = repo.home.join(".docker/config.json");
    repo.write(&config, "\n");
    repo.run(&["image", "pin", &name]).exits(3).says("docker login");
    repo.write(&config, format!("{{\n\"auths\": \"{BASIC}\"}}"));
    repo.run(&["image", "pin", &name]).exits(3).says("JSON, at line 2").never_says(BASIC);
    let stored =
        format!("{{\"auths\":\r\n{{\"http://{registry}/v2/\": {{\"auth\": \"{BASIC}\"}}}}}}");
    repo.write(&config, format!("\u{feff}{stored}"));
    let line = repo.run(&["image", "pin", &name]).exits(0).stdout.clone();
    assert_eq!(line, format!("image = \"{name}@{pinned}\"\n"));
    repo.write(&config, format!(r#"{{"auths": {{"{registry}": {{"identitytoken": "id7"}}}}}}"#));
    repo.run(&["image", "pin", &name]).exits(0).says(&line);

    let bin = repo.scratch.path().join("bin");
    let helper = format!(
        "#!/bin/sh\n[ \"$1 $(cat)\" = 'get {registry}' ] &&\n\
         echo '{{\"Username\": \"user\", \"Secret\": \"hunter22\"}}'"
    );
    repo.write(bin.join("docker-credential-kept"), helper);
    repo.prepend_path(&bin);
    repo.write(&config, r#"{"credsStore": "kept"}"#);
    configure(&repo, &line, "");
    repo.run(&["--debug"]).exits(0).never_says("hunter22").never_says(BASIC).never_says("granted");
    assert_eq!(*at_the_store.lock().unwrap(), ["", "", "", ""]);
}

#[test]
fn it_asks_the_operators_proxy_unless_no_proxy_names_the_registry() {
    let mut repo = Repo::new();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&asked);
    let proxy = serve(move |target, authorization| {
        seen.lock().unwrap().push(format!("{target} {authorization}"));
        response(403, "", b"")
    });
    let pin = ["--debug", "image", "pin", "registry.test/ci:v1"];
    repo.set_env("ALL_PROXY", format!("socks5://{proxy}"));
    repo.run(&pin).exits(3).says("SOCKS");
    repo.set_env("HTTPS_PROXY", format!("http://user:hunter22@{proxy}"));
    repo.set_env("NO_PROXY", "other.test, registry.test");
    repo.run(&["image", "pin", "eu.registry.test/ci:v1"]).exits(3).says("registry.test");
    repo.run(&pin).exits(3).says("registry.test");
    assert_eq!(*asked.lock().unwrap(), [] as [String; 0]);
    repo.set_env("NO_PROXY", "other.test,istry.test,");
    repo.run(&pin).exits(3).says("proxy").says("403").never_says("hunter22");
    assert_eq!(*asked.lock().unwrap(), vec![format!("registry.test:443 Basic {BASIC}"); 4]);
}

#[test]
fn a_killed_fetch_leaves_nothing_broken_and_gates_at_once_fetch_once() {
    let repo = Repo::new();
    let layout = layout_of(&repo);
    let (kind, bytes) = Layer::default().file("last", "").plain();
    let last = digest(&layout.blob(&kind, &bytes)).to_owned();
    let manifest = layout.manifest(ARCHITECTURE, &[Layer::system().plain(), (kind, bytes)]);
    let (asked, was_asked) = mpsc::channel();
    let (folder, hold) = (layout.0.clone(), Arc::new(Mutex::new(())));
    let held = Arc::clone(&hold);
    let registry = serve(move |path, _| {
        if path.ends_with(&last) {
            asked.send(()).unwrap();
            drop(held.lock());
        }
        if path == "/v2/" { response(200, "", b"") } else { blob(&folder, path) }
    });
    configure(&repo, &format!("image = \"{registry}/ci@{}\"", digest(&manifest)), "");
    let start = || repo.command(&[]).stdout(Stdio::null()).spawn().unwrap();

    let holding = hold.lock().unwrap();
    for signal in [nix::sys::signal::SIGTERM, nix::sys::signal::SIGKILL] {
        let mut gate = start();
        was_asked.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(gate.id() as i32), signal).unwrap();
        assert!(!gate.wait().unwrap().success());
        assert_eq!(unpacked(&repo), [] as [PathBuf; 0]);
    }
    let gates = [start(), start(), start()];
    drop(holding);
    gates.into_iter().for_each(|mut gate| assert!(gate.wait().unwrap().success()));
    assert_eq!(was_asked.try_iter().count(), 1);
}
