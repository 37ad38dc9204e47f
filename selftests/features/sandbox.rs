//! What a test sees at the `full` level, row by row, for a root operator and an ordinary one.

mod folders;
mod interference;
mod leftovers;
mod links;
#[cfg(target_os = "linux")]
mod redirects;

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::support::{Repo, Run};

/// Each script must pass, whoever the operator is.
fn all_pass(mut repo: Repo) {
    let check = |run: Run| {
        run.exits(0);
        assert!(run.report().tests.iter().all(|test| test.status.as_str() == "pass"));
    };
    check(repo.run(&[]));
    repo.leave_root();
    check(repo.run(&[]));
}

fn python(code: &str) -> String {
    format!("/usr/bin/python3 - <<'END'\n{code}\nEND")
}

#[test]
fn the_environment_is_built_from_nothing() {
    let mut repo = Repo::scripts("", &[("env", "env | sort")]);
    let clean = repo.run(&[]).exits(0).test("env.sh").output;
    let poisons = [
        "AWS_PROFILE",
        "AWS_ACCESS_KEY_ID",
        "GH_TOKEN",
        "LANGUAGE",
        "TZ",
        "COLUMNS",
        "https_proxy",
        "CC",
        "WIDGET_KEY",
    ];
    poisons.into_iter().for_each(|name| repo.set_env(name, "poison"));
    assert_eq!(repo.run(&[]).test("env.sh").output, clean);
    for pin in [
        "HOME=/home/gate\n",
        "USER=gate\n",
        "LANG=C.UTF-8\n",
        "TMPDIR=/tmp\n",
        "XDG_CONFIG_HOME=",
        "CGO_ENABLED=1\n",
        "CC=gcc\n",
    ] {
        assert!(clean.contains(pin), "{pin} is not in {clean}");
    }
}

#[test]
fn aws_gh_and_git_have_decoy_settings() {
    let aws = r#"[[ $AWS_CONFIG_FILE == ~/* && $AWS_EC2_METADATA_DISABLED == true ]]
        [[ $(<$AWS_CONFIG_FILE) == \
            $'[default]\nregion = eu-west-2\n[profile staging]\nregion = eu-west-2' ]]
        [[ $(grep -c DECOY "$AWS_SHARED_CREDENTIALS_FILE") == 2 ]]
        grep -qx '\[staging]' "$AWS_SHARED_CREDENTIALS_FILE""#;
    let git = r#"cd /tmp; git init -q r; cd r; touch a.txt; git add a.txt; git commit -qm one
        [[ $(git log --format='%an %ae %D') == 'gate gate@gate.invalid HEAD -> master' ]]"#;
    let config = "[aws]\nprofiles = [\"staging\"]\nregion = \"eu-west-2\"";
    let repo = Repo::scripts(
        config,
        &[
            ("aws", aws),
            ("git", git),
            ("gh", "[[ $GH_CONFIG_DIR == ~/* && ! -e $GH_CONFIG_DIR/hosts.yml ]]"),
        ],
    );
    repo.write(repo.home.join(".aws/config"), "[default]\nregion = ap-south-1\n");
    repo.write(repo.home.join(".config/git/ignore"), "*.txt\n");
    repo.write(repo.home.join("hooks/pre-commit"), "#!/bin/sh\nexit 1\n");
    let settings = "[init]\ndefaultBranch = trunk\n[commit]\ngpgsign = true\n[gpg]\n\
        program = false\n[core]\nhooksPath = ~/hooks\n";
    repo.write(repo.home.join(".gitconfig"), settings);
    all_pass(repo);
}

#[test]
fn only_system_folders_are_visible_and_none_can_be_written() {
    let scripts = [
        ("undeclared", "[[ $(ls /opt) == homebrew && $(echo $(ls /usr/local)) == 'aws-cli bin' ]]"),
        (
            "read-only",
            "for folder in / /usr /usr/bin /usr/lib /usr/local/bin /etc /gate /gate/out /dev \
             /home; do if touch $folder/x; then exit 1; fi; done",
        ),
        (
            "fresh",
            "for folder in /tmp /var/tmp /dev/shm; do [[ -z $(ls -A $folder) ]]; \
             touch $folder/x; done; [[ $(ls /run) == user ]]; touch ~/x /run/x",
        ),
        (
            "fresh-too",
            "for folder in /tmp /var/tmp /dev/shm ~ /run; do [[ ! -e $folder/x ]]; \
             touch $folder/x; done",
        ),
        (
            "sysctls",
            "[[ ! -w /proc/sys/kernel/core_pattern && ! -w /proc/sysrq-trigger && ! -w \
             /proc/sys/vm/drop_caches ]]",
        ),
        (
            "eacces",
            "touch /tmp/closed; chmod 0 /tmp/closed; if cat /tmp/closed; then exit 1; fi; \
             ls /root 2>&1 | grep denied; touch /root/x 2>&1 | grep denied",
        ),
        ("deletes", "rm -rf ~/.aws; cd /nowhere 2>/dev/null || true; rm -rf ./*.sh"),
    ];
    let repo = Repo::scripts("", &scripts);
    let config = repo.home.join(".aws/config");
    let script = repo.path.join("deletes.sh");
    repo.write(&config, "real");
    let hidden =
        [repo.home.to_str().unwrap(), repo.path.to_str().unwrap(), "/root/.cargo", "/etc/shadow"];
    repo.write("hidden.sh", hidden.map(|path| format!("test ! -e {path}")).join(" && "));
    repo.run(&["-j", "1"]).exits(0);
    assert!(config.exists() && script.exists());
    all_pass(repo);
}

#[test]
fn process_state_is_fixed() {
    let script = r#"id; hostname; umask; date +%Z; ulimit -Sn -Ss -Sc
        grep -E '^(Sig(Ign|Blk)|Cap(Eff|Prm))' /proc/self/status
        cat; [[ -t 0 || -t 1 ]] || echo no terminal; [[ -e /dev/fd/7 ]] || echo no descriptor
        echo /proc/[0-9]*"#;
    let mut repo = Repo::scripts("", &[("state", script)]);
    let clean = repo.run(&[]).exits(0).test("state.sh").output;
    for line in [
        "uid=1000(gate) gid=1000(gate)",
        "\ngate\n0022\nUTC\n",
        "SigIgn:\t0000000000000000",
        "CapPrm:\t0000000000000000",
        "no terminal\nno descriptor\n/proc/1 /proc/2\n",
    ] {
        assert!(clean.contains(line), "{line:?} is not in {clean}");
    }
    let hostile = "umask 027; trap '' HUP INT QUIT PIPE CHLD; ulimit -Sn 256 -Ss 4096; \
        exec 7</dev/null; exec \"$@\" <<<typed";
    repo.wrapper = ["bash", "-c", hostile, "bash"].map(Into::into).into();
    repo.set_env("TZ", "Asia/Tokyo");
    assert_eq!(repo.run(&[]).exits(0).test("state.sh").output, clean);
    repo.leave_root();
    assert_eq!(repo.run(&[]).exits(0).test("state.sh").output, clean);
}

#[test]
fn a_kill_reaches_nothing_outside_and_no_process_outlives_its_test() {
    let mut bystander = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let kill = format!("if kill {}; then exit 1; fi; kill -9 -1 || true", bystander.id());
    let daemons = "for i in $(seq 80); do setsid sleep 987.25 & done; \
        until [[ $(pgrep -cx sleep) == 80 ]]; do :; done";
    let run = Repo::scripts("", &[("kill", &kill), ("daemons", daemons)]).run(&[]);
    let survived = bystander.try_wait().unwrap().is_none();
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    assert!(survived);
    // The daemons hold the output pipe open, and the test ends all the same.
    run.exits(0).says("left a process running: sleep 987.25");
    assert_cmd::Command::new("pgrep").args(["-f", "^sleep 987.25"]).assert().code(1);
}

#[test]
fn ordinary_tests_work_as_they_do_anywhere() {
    let ports = python(
        "import socket, time\ns = socket.create_server(('', 8080))\n\
         c = socket.create_connection(('localhost', 8080))\ns.accept()[0].close()\nc.recv(1)\n\
         time.sleep(0.05)",
    );
    let names = python(
        "import socket\n\
         assert socket.getaddrinfo('localhost', 1, socket.AF_INET, flags=socket.AI_ADDRCONFIG)\n\
         assert socket.getaddrinfo('::1', 1, flags=socket.AI_ADDRCONFIG)\n\
         for family, name in (socket.AF_INET6, '::1'), (socket.AF_INET, socket.gethostname()):\n \
          s = socket.create_server((name, 0), family=family)\n \
          socket.create_connection((name, s.getsockname()[1]))\n\
         assert socket.getfqdn() == 'gate'",
    );
    let devices = python(
        "import os, pty, pwd, socket\nfrom multiprocessing import shared_memory\n\
         near, far = pty.openpty(); os.write(near, b'x\\n'); assert os.read(far, 9) == b'x\\n'\n\
         shared_memory.SharedMemory(create=True, size=9).unlink(); socket.socketpair()\n\
         assert pwd.getpwuid(os.getuid()).pw_dir == os.environ['HOME'] and \
         pwd.getpwuid(0).pw_name == 'root'\n\
         open('/tmp/a', 'w').close(); os.rename('/tmp/a', os.path.expanduser('~/a'))",
    );
    let own_aws = "mkdir ~/bin; printf '#!/bin/sh\\necho mine' > ~/bin/aws; chmod +x ~/bin/aws; \
        [[ $(PATH=~/bin:$PATH aws) == mine ]]";
    all_pass(Repo::scripts(
        "",
        &[
            ("port-1", &ports),
            ("port-2", &ports),
            ("port-3", &ports),
            ("names", &names),
            ("devices", &devices),
            (
                "stdout",
                "echo a >/dev/stdout; echo b >/dev/stderr; [[ -O /dev/null ]] || touch /dev/null",
            ),
            ("own-aws", own_aws),
        ],
    ));
}

#[test]
fn every_way_out_fails_at_once_and_is_named() {
    let refused = |family: &str, kind: &str, address: &str| {
        python(&format!(
            "import socket\ns = socket.socket(socket.{family}, socket.{kind})\n\
             try:\n s.connect({address}); s.send(b'x'); s.recv(1)\n\
             except ConnectionRefusedError: pass\nelse: exit(1)"
        ))
    };
    let table = [
        (
            "tcp4",
            refused("AF_INET", "SOCK_STREAM", "('192.0.2.1', 443)"),
            Some("network:192.0.2.1:443"),
        ),
        (
            "tcp6",
            refused("AF_INET6", "SOCK_STREAM", "('2001:db8::1', 443)"),
            Some("network:[2001:db8::1]:443"),
        ),
        (
            "udp4",
            refused("AF_INET", "SOCK_DGRAM", "('192.0.2.2', 8125)"),
            Some("network:192.0.2.2:8125"),
        ),
        (
            "udp6",
            refused("AF_INET6", "SOCK_DGRAM", "('2001:db8::2', 53)"),
            Some("network:[2001:db8::2]:53"),
        ),
        ("last-gasp", "echo x > /dev/udp/192.0.2.3/9".into(), Some("network:192.0.2.3:9")),
        (
            "wildcard",
            python(
                "import socket\ns = socket.create_server(('', 8080))\n\
                 assert socket.socket().connect_ex(('192.0.2.4', 8080))",
            ),
            Some("network:192.0.2.4:8080"),
        ),
        (
            "dns",
            "if getent ahosts telemetry.test; then exit 1; fi".into(),
            Some("dns:telemetry.test"),
        ),
        ("invalid", "if getent ahosts nowhere.invalid; then exit 1; fi".into(), None),
        (
            "route-probe",
            python(
                "import socket\n\
            socket.socket(type=socket.SOCK_DGRAM).connect(('192.0.2.5', 1))",
            ),
            None,
        ),
        (
            "erase",
            "aws s3 ls || true; rm -rf /gate/* /run/* /tmp/* ~ 2>/dev/null || true; \
             gate fake reset"
                .into(),
            Some("exec:aws s3 ls"),
        ),
    ];
    let mut repo = Repo::scripts(
        "timeout = \"60s\"",
        &table.iter().map(|(name, script, _)| (*name, script.as_str())).collect::<Vec<_>>(),
    );
    for _operator in ["root", "ordinary"] {
        let run = repo.run(&["-j", "1"]);
        for (name, _, leak) in &table {
            let name = format!("{name}.sh");
            assert_eq!(run.leaks(&name), Vec::from_iter(*leak), "{name}");
            assert_eq!(run.test(&name).outcome.unwrap().as_str(), "pass", "{}", run.text());
            assert_eq!(
                run.test(&name).status.as_str(),
                if leak.is_some() { "leak" } else { "pass" }
            );
        }
        repo.leave_root();
    }
}

#[test]
fn nothing_arrives_at_the_hosts_loopback_or_sockets() {
    let mut repo = Repo::new();
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = repo.scratch.path().join("agent.sock");
    let agent = UnixListener::bind(&socket).unwrap();
    repo.set_env("SSH_AUTH_SOCK", &socket);
    let port = database.local_addr().unwrap().port();
    let code = format!(
        "import socket\nassert socket.socket().connect_ex(('127.0.0.1', {port}))\n\
         assert socket.socket(socket.AF_UNIX).connect_ex({socket:?})"
    );
    repo.exec(&python(&code)).exits(0);
    database.set_nonblocking(true).and(agent.set_nonblocking(true)).unwrap();
    assert!(database.accept().is_err() && agent.accept().is_err());
}

#[test]
fn tripwires_are_everywhere_and_the_real_ones_never_run() {
    let mut repo = Repo::with(&[(
        "gate.toml",
        "[tree]\ninclude = [\"~/sdk\"]\n[tripwires]\nadd = [\"mycloud\"]\nremove = [\"vercel\"]",
    )]);
    let sdk = repo.home.join("sdk");
    let real = "#!/bin/sh\necho the real one\n";
    ["bin/aws", "versions/3/bin/gcloud", "lib/multi"]
        .into_iter()
        .for_each(|name| repo.write(sdk.join(name), real));
    repo.write(sdk.join("lib/python3.9/site-packages/awscli/__main__.py"), "print('the real one')");
    ["gh", "other"].into_iter().for_each(|name| {
        std::os::unix::fs::symlink("../lib/multi", sdk.join("bin").join(name)).unwrap()
    });
    repo.prepend_path(&sdk.join("bin"));
    let script = r#"trips() { "$@" && exit 1; [[ $? == 97 ]]; }
        for name in aws gh glab gcloud gsutil bq az eksctl doctl hcloud oci flyctl wrangler \
            railway mycloud; do trips $name; done
        for folder in /usr/bin /usr/local/bin /opt/homebrew/bin /usr/local/aws-cli/v2/current/bin
        do trips env -i $folder/aws at $folder; done
        trips env -i aws emptied; trips ~/sdk/bin/aws beside
        trips ~/sdk/versions/3/bin/gcloud shimmed; trips ~/sdk/bin/gh linked
        PYTHONPATH=~/sdk/lib/python3.9/site-packages trips /usr/bin/python3 -m awscli module
        [[ $(~/sdk/bin/other) == 'the real one' ]]; if command -v vercel; then exit 1; fi"#;
    let run = repo.exec(script);
    run.exits(1).never_says("the real one\n");
    let entry = &run.report().tests[0];
    assert_eq!(
        (entry.outcome.unwrap().as_str(), entry.leaks.len()),
        ("pass", 15 + 4 + 5),
        "{}",
        run.text()
    );
    let tripwires_text = run.stderr.lines().next().unwrap().to_lowercase();
    for word in
        ["not found", "does not exist", "already exists", "throttl", "invalid", "missing", "denied"]
    {
        assert!(!tripwires_text.contains(word), "{tripwires_text}");
    }
}

#[test]
fn optional_tools_are_absent_even_when_installed() {
    let mut repo = Repo::scripts(
        "",
        &[(
            "probe",
            "if command -v docker podman kubectl helm terraform ssh claude; then exit 1; fi; \
             [[ ! -e /usr/bin/ssh ]]",
        )],
    );
    // With a mount in it, /usr/bin can't lie under an overlay, so this takes the other way of
    // arranging it too.
    let install = "mkdir -p /tmp/$$/{up,work}; cp /bin/true /tmp/$$/up/ssh; \
        cp /bin/true /tmp/$$/up/aws
        mount -t overlay -o lowerdir=/usr/bin,upperdir=/tmp/$$/up,workdir=/tmp/$$/work none \
        /usr/bin; $EXTRA; exec \"$@\"";
    repo.as_root_of_its_own(install);
    for extra in ["true", "mount --bind /bin/true /usr/bin/ssh"] {
        repo.set_env("EXTRA", extra);
        repo.run(&[]).exits(0);
        repo.exec(
            "for real in /usr/bin/aws /usr/.bin*/aws; \
            do [[ ! -e $real ]] || ! $real || exit 9; done",
        )
        .exits(1)
        .says("leak: exec aws");
    }
}

#[test]
fn a_tool_comes_alone_without_the_tokens_beside_it() {
    let mut repo = Repo::scripts("tools = [\"widget\", \"gadget\"]", &[("tools", "")]);
    let (prefix, shims) =
        (repo.home.join(".widgetenv/versions/2"), repo.home.join(".widgetenv/shims"));
    repo.write(
        prefix.join("bin/widget"),
        format!("#!/bin/sh\ncat {}/lib/data\n", prefix.display()),
    );
    repo.write(prefix.join("lib/data"), "from its lib");
    repo.write(prefix.join("credentials"), "token");
    repo.write(shims.join("widget"), "#!/bin/sh\nexit 1\n");
    repo.write(
        repo.home.join(".widgetenv/bin/widgetenv"),
        format!("#!/bin/sh\necho {}/bin/$2\n", prefix.display()),
    );
    ["gadget", "undeclared"]
        .into_iter()
        .for_each(|name| repo.write(repo.home.join("bin").join(name), "#!/bin/sh\n"));
    repo.prepend_path(&shims);
    repo.prepend_path(&repo.home.join("bin"));
    let hidden = format!(
        "[[ ! -e {}/credentials && ! -e {}/bin/undeclared ]]",
        prefix.display(),
        repo.home.display()
    );
    repo.write(
        "tools.sh",
        format!("#!/bin/bash -eu\n[[ $(widget) == 'from its lib' ]]\ngadget\n{hidden}"),
    );
    all_pass(repo);
}

#[test]
fn the_gate_runs_inside_itself() {
    let repo = Repo::scripts("", &[("inner", "aws s3 ls || true")]);
    let run =
        repo.run(&["exec", "--", "gate", "exec", "--", "gate", "--level", "full", "--json", "-"]);
    run.exits(1);
    assert!(run.report().tests[0].leaks.is_empty(), "the innermost gate answers for its own tests");
    run.says("\"target\": \"aws s3 ls\"").says("\"level\": \"full\"");
}

#[test]
fn root_with_no_other_id_to_be_had_still_cannot_write_sysctls_and_can_nest() {
    let mut repo = Repo::new();
    repo.wrapper = ["unshare", "-Ur"].map(Into::into).into();
    let check = "test ! -w /proc/sys/kernel/core_pattern -a ! -w /proc/sysrq-trigger";
    repo.exec(&format!("{check}; gate --level full exec -- {check}")).exits(0);
}

#[test]
fn a_kernel_that_refuses_the_sandbox_is_exit_3_with_the_fix() {
    let mut repo = Repo::scripts("", &[("any", "true")]);
    repo.wrapper = [
        "unshare",
        "-Ur",
        "sh",
        "-c",
        "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$@\"",
        "sh",
    ]
    .map(Into::into)
    .into();
    let run = repo.run(&["--level", "full"]);
    run.exits(3).says("max_user_namespaces");
    assert_eq!(run.json["verdict"], "unavailable");
}
