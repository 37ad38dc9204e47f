//! With `image`, the system comes from an OCI image and nothing from the machine. `check.sh image`
//! tries a real registry, Debian and musl.

mod layout;
mod registry;

use std::fs;
use std::path::PathBuf;

use layout::{ARCHITECTURE, Layer, Layout, digest};
use tar::EntryType;

use crate::support::Repo;

fn layout_of(repo: &Repo) -> Layout {
    Layout::new(&repo.scratch.path().join("layout"))
}

/// The test `t.sh` runs the script with the image's `sh`.
fn configure(repo: &Repo, config: &str, script: &str) {
    repo.write("gate.toml", format!("{config}\n[[suite]]\nkind = \"command\"\nfiles = \"*.sh\"\n"));
    repo.write("t.sh", format!("#!/bin/sh -e\n{script}\n"));
}

/// The folders of the images that the cache has whole.
fn unpacked(repo: &Repo) -> Vec<PathBuf> {
    let entries = fs::read_dir(repo.home.join(".cache/gate")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.join("ready").exists()).collect()
}

#[test]
fn the_system_and_the_tools_are_the_images_and_the_guards_hold() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let real_cli = "#!/bin/sh\necho the real one ran";
    let base = Layer::system()
        .file("usr/share/a/gone", "")
        .file("usr/share/a/original", "one\n")
        .file("usr/share/b/in/old", "")
        .file("usr/share/c/old", "")
        .link("data", "/usr/share")
        .file("usr/bin/aws", real_cli)
        .file("usr/bin/gh", real_cli);
    let changes = Layer::default()
        .file("usr/share/a/.wh.gone", "")
        .file("usr/share/b/in/new", "")
        .file("usr/share/b/.wh..wh..opq", "")
        .file("usr/share/.wh.c", "")
        .add(EntryType::Link, "data/a/hard", "usr/share/a/original", b"")
        .add(EntryType::Char, "usr/share/a/device", "", b"");
    let tools = Layer::default()
        .file("usr/share/a/original", "two\n")
        .file("sdk/bin/kit", "#!/bin/sh\necho kit 1.0")
        .file("root/.kit/bin/other", "#!/bin/sh\necho other 2.0");
    let own = layout.manifest(ARCHITECTURE, &[base.plain(), changes.gzip(), tools.zstd()]);
    let index = layout.index(&[&layout.manifest("s390x", &[]), &own]);
    let pinned = repo.run(&["image", "pin", "oci:../layout:v1"]);
    assert_eq!(
        pinned.exits(0).stdout,
        format!("image = \"oci:../layout:v1@{}\"\n", digest(&index))
    );

    let fake = "[[fake]]\nprogram = \"gh\"\nreplies = [{ stdout = \"faked\\n\" }]";
    let script = "cd /usr/share; ls . a b/in; cat a/hard a/original; kit; other; /usr/bin/gh
        command -v bash git python3 || [ -e /usr/lib/python3 -o -e /gate/machine ] || echo $HOME";
    configure(&repo, &format!("{}tools = [\"kit\", \"other\"]\n{fake}", pinned.stdout), script);
    repo.write("leaks.sh", "#!/bin/sh\n/usr/bin/aws s3 ls || true");
    repo.commit();
    for _operator in ["root", "ordinary"] {
        let run = repo.run(&["--retries=0"]);
        run.gives(&[("t.sh", "pass"), ("leaks.sh", "leak")]).never_says("the real one ran");
        let words = run.test("t.sh").output.replace("zoneinfo", "");
        assert_eq!(
            Vec::from_iter(words.split_whitespace()).join(" "),
            ".: a b a: hard original b/in: new one two kit 1.0 other 2.0 faked /home/gate"
        );
        let named = &run.report().toolchains["image"];
        assert!(named.contains(digest(&index)) && named.contains(digest(&own)), "{named}");
        // The cache has it now.
        fs::remove_dir_all(&layout.0).ok();
        repo.leave_root();
    }
    repo.run(&["--rev=HEAD", "t.sh"]).exits(0);
    configure(&repo, &format!("{}tools = [\"bash\"]", pinned.stdout), "");
    repo.run(&[]).exits(3).says("bash").says("come from the image");
    repo.run(&["clean"]).exits(0);
    assert_eq!(unpacked(&repo), [] as [PathBuf; 0]);
}

#[test]
fn a_checkout_may_lie_in_a_folder_that_the_image_replaces() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let manifest = layout.manifest(ARCHITECTURE, &[Layer::system().plain()]);
    configure(&repo, &layout.line(&manifest), "cat t.sh");
    repo.as_root_of_its_own(
        "mount -t tmpfs none /usr/src; mkdir /usr/src/a; cp -a . /usr/src/a/b; cd /usr/src/a/b
        exec \"$@\"",
    );
    repo.run(&[]).exits(0).gives(&[("t.sh", "pass")]);
}

#[test]
fn a_program_is_the_images_wherever_its_link_leads_and_reports_reach_the_machine() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let machines = repo.scratch.path().join("stray");
    repo.write(&machines, "#!/bin/sh\necho of the machine");
    let layer = Layer::system()
        .link("sdk/bin/kit", "../current/kit")
        .link("sdk/current", "/srv/kit/1")
        .file("srv/kit/1/kit", "#!/bin/sh\necho of the image")
        .link("sdk/bin/stray", machines.to_str().unwrap())
        .file("usr/src/of-the-image", "");
    let line = layout.line(&layout.manifest(ARCHITECTURE, &[layer.plain()]));
    configure(&repo, &format!("{line}tools = ['stray']"), "stray");
    repo.run(&[]).exits(3).says("stray").never_says("of the machine");

    configure(&repo, &format!("{line}tools = ['kit']"), "kit");
    assert_eq!(repo.run(&[]).exits(0).test("t.sh").output, "of the image\n");
    repo.as_root_of_its_own("mount -t tmpfs none /usr/src; \"$@\"; cat /usr/src/r.xml");
    repo.run(&["--junit=/usr/src/r.xml"]).says("<testsuite");
}

#[test]
fn the_operators_caches_stay_where_the_image_has_its_programs() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let kit = "#!/bin/sh\necho kit";
    let layer = Layer::system().file("root/.kit/bin/kit", kit).file("root/.kit/version", "1.0");
    let line = layout.line(&layout.manifest(ARCHITECTURE, &[layer.plain()]));
    // An include shows what the gate itself, and so a toolchain that fetches, finds there.
    let config = format!("{line}tools = ['kit']\ntree.include = ['/root/.kit/version']");
    configure(&repo, &config, "kit; cat /root/.kit/version");
    repo.as_root_of_its_own(
        "mount -t tmpfs none /root; mkdir /root/.kit; echo 2.0 >/root/.kit/version
        exec env CARGO_HOME=/root/.kit \"$@\"",
    );
    assert_eq!(repo.run(&[]).exits(0).test("t.sh").output, "kit\n2.0\n");
}

#[test]
fn init_adds_to_a_config_that_has_only_an_image() {
    let repo = Repo::new();
    let layout = layout_of(&repo);
    let line = layout.line(&layout.manifest(ARCHITECTURE, &[Layer::system().plain()]));
    repo.write("gate.toml", format!("\u{feff}# ours\r\n{}", line.trim_end()));
    let run = repo.run(&["init"]);
    assert!(run.exits(0).report().toolchains.contains_key("image"));
    let config = fs::read_to_string(repo.path.join("gate.toml")).unwrap();
    assert!(
        config.contains(&format!("# ours\n{line}")) && config.contains("[[suite]]"),
        "{config}"
    );
    repo.write("gate.toml", format!("{line}timeout = '1s'"));
    repo.run(&["init"]).exits(2).says("already exists");
}

#[test]
fn a_tag_is_bad_config_and_a_lower_level_gives_no_verdict() {
    let mut repo = Repo::new();
    configure(&repo, "image = \"registry.test/ci:v1\"", "");
    repo.run(&[]).exits(2).says("gate.toml:1").says("gate image pin registry.test/ci:v1");
    configure(&repo, "image = \"registry.test/ci@sha256:abc\"", "");
    repo.run(&[]).exits(2).says("64 hexadecimal digits");
    configure(&repo, &format!("image = \"registry.test/ci@sha256:{}\"", "0".repeat(64)), "");
    repo.run(&["--level=confined"]).exits(3).says("`image` needs level full");
    repo.refuse_user_namespaces();
    let run = repo.run(&[]);
    run.exits(3).says("`image` needs level full").says("To get it: ").never_says("Fetching");
    assert_eq!(run.json["verdict"], "unavailable");
}

#[test]
fn no_entry_writes_outside_the_image() {
    let repo = Repo::new();
    let layout = layout_of(&repo);
    let outside = repo.scratch.path().join("outside");
    repo.write(outside.join("precious"), "kept");
    let (place, precious) = (outside.to_str().unwrap(), outside.join("precious"));
    let precious = precious.to_str().unwrap();
    let up = format!("../../../../../../../../..{place}");
    let new = Layer::default;
    let table = [
        (new().file(&format!("{place}/precious"), "bad"), None),
        (new().link("a", place).file("a/precious", "bad").file("a/new", ""), None),
        (new().link("a", &up).file("a/precious", "bad"), None),
        (new().link("a", precious).file("a", "bad"), None),
        (new().link("a", place).file("a/.wh.precious", "").file("a/.wh..wh..opq", ""), None),
        (new().file(&format!("{up}/precious"), "bad"), Some("leads outside the image")),
        (new().file(".wh...", ""), Some("whiteout of no file")),
        (new().add(EntryType::Link, "a", precious, b""), Some("hard link to no file")),
        (new().link("a", place).add(EntryType::Link, "b", "a/precious", b""), Some("hard link")),
        (new().link("a", "a").file("a/b", ""), Some("over 40 links")),
        (new().add(EntryType::GNULongName, "a", "", &vec![b'a'; 2 << 20]), Some("over 1 MiB")),
    ];
    for (layer, refusal) in table {
        let manifest = layout.manifest(ARCHITECTURE, &[Layer::system().plain(), layer.plain()]);
        configure(&repo, &layout.line(&manifest), "");
        let run = repo.run(&[]);
        run.exits(if refusal.is_some() { 3 } else { 0 }).says(refusal.unwrap_or("GREEN"));
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(precious).unwrap(), "kept");
    }
}

#[test]
fn an_image_that_is_not_as_pinned_or_too_large_is_refused_and_leaves_nothing() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    let layer = Layer::system().plain();
    let manifest = layout.manifest(ARCHITECTURE, std::slice::from_ref(&layer));
    configure(&repo, &layout.line(&manifest), "");
    for blob in fs::read_dir(layout.0.join("blobs/sha256")).unwrap() {
        let path = blob.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&path, bytes).unwrap();
        repo.run(&[]).exits(3).says("does not match its digest");
        assert!(unpacked(&repo).is_empty());
        layout.manifest(ARCHITECTURE, std::slice::from_ref(&layer));
    }
    repo.run(&[]).exits(0);

    let foreign = layout.manifest("s390x", &[]);
    for pinned in [&layout.index(&[&foreign]), &foreign] {
        configure(&repo, &layout.line(pinned), "");
        repo.run(&[]).exits(3).says("linux/s390x");
    }
    let large =
        layout.manifest(ARCHITECTURE, &[Layer::default().file("a", vec![0; 2 << 20]).gzip()]);
    configure(&repo, &layout.line(&large), "");
    repo.set_env("GATE_IMAGE_SIZE", "1MiB");
    repo.run(&[]).exits(3).says("unpacks to over 1 MiB");
    assert_eq!(unpacked(&repo).len(), 1);
}

#[test]
fn a_trim_evicts_other_images_and_never_the_one_in_use() {
    let mut repo = Repo::new();
    let layout = layout_of(&repo);
    repo.set_env("GATE_CACHE_SIZE", "1KiB");
    for name in ["first", "second"] {
        let manifest = layout.manifest(ARCHITECTURE, &[Layer::system().file(name, "").plain()]);
        configure(&repo, &layout.line(&manifest), "");
        repo.run(&[]).exits(0).never_says("warning");
        let [only] = &unpacked(&repo)[..] else { panic!("the cache has {:?}", unpacked(&repo)) };
        assert!(only.file_name().unwrap().to_str().unwrap().starts_with("image-"), "{only:?}");
        assert!(only.join("ready/root").join(name).exists());
    }
}
