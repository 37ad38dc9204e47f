//! What must hold for any input. The seed is fixed, so a run never fails by chance.

use std::io::BufReader;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use simple_dns::TYPE;

use super::dns::{look_up, query};
use super::*;
use crate::cli::args::CliCall;
use crate::limits;
use crate::question::Question;
use crate::web::parse::{Fault, read_request};
use crate::web::request;
use crate::web::request::{Peer, Route};

fn argument() -> impl Strategy<Value = String> {
    let usual = select(vec![
        "ec2",
        "s3",
        "--",
        "-",
        "--profile",
        "--no-x",
        "--x",
        "--x=y",
        "-1",
        "",
        "*",
        "file://é",
    ]);
    prop_oneof![
        4 => usual.prop_map(String::from),
        2 => "(?s).{0,6}",
        1 => "[\\x00-\\x7f]{1,4}",
        1 => "-{0,2}é{90,300}",
    ]
}

/// The bytes with a few changed, and perhaps cut short.
fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    (vec(any::<(Index, u8)>(), 0..4), any::<Option<Index>>()).prop_map(move |(changes, end)| {
        let mut bytes = bytes.clone();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(end.map_or(bytes.len(), |end| end.index(bytes.len()) + 1));
        bytes
    })
}

/// Reads a request that arrives `step` bytes at a time.
fn parse(bytes: &[u8], step: usize) -> (request::Request, Option<Fault>) {
    struct Recording<'a>(&'a [u8]);
    impl Read for Recording<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }
    impl Write for Recording<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    read_request(
        &mut Peer(BufReader::with_capacity(step, &mut Recording(bytes))),
        &Route::default(),
    )
}

fn suggestion_matches(question: &impl Question) -> bool {
    Fixture::new(&question.suggestion().unwrap()).session.state.ledger().answer(question).is_some()
}

const REQUEST: &[u8] =
    b"POST http://a.test:81/x?y HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n";

fn call_frame() -> Vec<u8> {
    let mut frame = Vec::new();
    wire::send(
        &mut frame,
        &Request::Call {
            program: "aws".into(),
            args: vec!["s3".into()],
            has_stdin: true,
            aws_output: None,
        },
    )
    .unwrap();
    frame
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_suggested_fake_matches_its_call(
        program in select(vec!["aws", "gh"]),
        args in vec(argument(), 0..7),
    ) {
        let call = CliCall::new(program, &args);
        prop_assert!(call.target().len() <= limits::TARGET && suggestion_matches(&call));
    }

    #[test]
    fn injected_flags_never_change_the_match(
        command in vec("[a-c]", 2),
        flags in vec((0..3usize, select(vec!["--profile a", "--region \
            b", "--region=a", "--no-cli-pager"])), 0..4),
    ) {
        let before = |place: usize| {
            flags.iter().filter(move |(at, _)| *at == place).flat_map(|(_, flag)| flag.split(' '))
        };
        let args = before(0).chain([&*command[0]]).chain(before(1));
        let args = args.chain([&*command[1]]).chain(before(2));
        let args: Vec<String> = args.map(String::from).collect();
        let fakes = Fixture::new("[[fake]]\nprogram = 'aws'\nargs = ['a', 'b']");
        let answered = fakes.session.state.ledger().answer(&CliCall::new("aws", &args)).is_some();
        prop_assert_eq!(answered, command == ["a", "b"]);
    }

    #[test]
    fn a_suggested_http_rule_matches_its_request(host in "[a-cA.:*\\[\\]é \
        0-9]{0,9}|a{180,260}", path in "/[!-~]{0,300}") {
        let (request, fault) = parse(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\
            \r\n").as_bytes(), 512);
        prop_assume!(fault.is_none());
        prop_assert!(suggestion_matches(&request));
    }

    #[test]
    fn a_body_survives_any_chunking(
        chunks in vec(vec(any::<u8>(), 1..40), 0..5),
        step in 1..50usize,
    ) {
        let mut bytes = b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        for chunk in &chunks {
            bytes.extend([format!("{:X}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        bytes.extend(b"0\r\n\r\n");
        let (request, fault) = parse(&bytes, step);
        prop_assert_eq!((request.body.bytes, fault), (chunks.concat(), None));
        prop_assert_eq!(parse(&bytes[..bytes.len() - 1], step).1, Some(Fault::CutShort));
    }

    #[test]
    fn a_damaged_request_is_always_a_leak(bytes in damaged(REQUEST.into()), tls in any::<bool>()) {
        prop_assume!(!bytes.trim_ascii().is_empty());
        let fakes = Fixture::new("");
        fakes.http([if tls { &b"\x16\x03\x01"[..] } else { b"" }, &bytes].concat());
        prop_assert!(!fakes.finish().leaks.is_empty());
    }

    #[test]
    fn a_suggested_host_resolves(name in r"([!-~&&[^.\\]]{1,60}\.){0,3}test") {
        let fakes = Fixture::new("");
        look_up(&fakes, &name, TYPE::A);
        let rule = fakes.finish().leaks.remove(0).rule.unwrap();
        prop_assert_eq!(look_up(&Fixture::new(&rule), &name, TYPE::A), "127.77.0.1");
    }

    #[test]
    fn a_damaged_query_gets_a_sound_reply_or_none(
        bytes in damaged(query("api.llm.test", TYPE::A)),
    ) {
        let fakes = Fixture::new("");
        if let Some(reply) = fakes.session.answer_dns(&bytes) {
            prop_assert!(reply.len() <= 512 && reply[..2] == bytes[..2]);
            prop_assert!(simple_dns::Packet::parse(&reply).is_ok());
            prop_assert!(!fakes.finish().leaks.is_empty());
        }
    }

    #[test]
    fn a_call_survives_the_wire(args in vec(argument(), 0..7), has_stdin in any::<bool>()) {
        let call = Request::Call { program: "aws".into(), args, has_stdin, aws_output: None };
        let mut frame = Vec::new();
        wire::send(&mut frame, &call).unwrap();
        prop_assert_eq!(wire::receive::<Request>(&mut &frame[..]).unwrap(), call);
        prop_assert!(wire::receive::<Request>(&mut &frame[..frame.len() - 1]).is_err());
    }

    #[test]
    fn a_damaged_call_is_always_red(bytes in damaged(call_frame())) {
        let fakes = Fixture::new("");
        fakes.talk(|mut stream| stream.write_all(&bytes).unwrap());
        let findings = fakes.finish();
        prop_assert!(findings.leaks.len() + findings.broken.len() > 0);
    }
}
