//! Any contents come back from their ticket, for their own caller alone, and no other text opens.
//! The ids that lead to a waiting call, and the frames between processes, come back from their text.

#![no_main]

#[path = "../../../src/store/relay/frame.rs"]
mod frame;

use std::fmt::{Debug, Display};
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use mcpgate_fuzz::mcp::Elicitation;
use mcpgate_fuzz::ticket::{
    self, Binding, EventId, MailAddress, QuestionId, ReplicaAddress, Seal, SealedLetter, Session,
    SessionMember, Subject, WaitingCall,
};

const CONFIGURED: [(&str, &str); 3] =
    [("docs", "http://a.test"), ("docs", "http://b.test"), ("mail", "http://a.test")];

static SEAL: LazyLock<Seal> = LazyLock::new(|| Seal::new("current", ["retired"]));

/// Where it starts, how many letters it removes, and what it inserts.
type Alteration<'a> = (u8, u8, &'a str);
/// Its place in the config, its session and replica, its version, its cookies and its client.
type Member<'a> =
    (u8, Option<(&'a str, IpAddr, u16)>, Option<[u8; 3]>, Option<&'a str>, Option<&'a str>);

libfuzzer_sys::fuzz_target!(|input: (Alteration, (u32, u64, u128), Vec<Member>, &str, &str)| {
    let (alteration, (round, process, number), members, caller, value) = input;
    let own = Binding { path: "/mcp", caller, context: &[] };

    let event = EventId { is_get_stream: true, positions: vec![("docs".into(), value.into())] };
    let ticket = SEAL.seal(own, &event);
    check_ticket(&ticket, own, alteration, event, |binding, text| SEAL.open(binding, text));

    let letter = SealedLetter { subject: Subject::Retry(round), body: value.into() };
    let ticket = SEAL.seal(own, &letter);
    check_ticket(&ticket, own, alteration, letter, |binding, text| SEAL.open(binding, text));

    let (members, elicitation) = (members.into_iter().map(member), Elicitation(round as u8 % 4));
    let mut session = Session { tag: number.into(), members: members.collect(), elicitation };
    let ticket = SEAL.seal_session(own, &session);
    check_ticket(&ticket, own, alteration, session.clone(), |binding, text| {
        SEAL.open_session(binding, text, CONFIGURED.into_iter())
    });
    if ticket.starts_with("mg2.") {
        // An upstream that leaves the config takes nothing of the others' with it.
        session.members.retain(|member| member.upstream == "mail");
        assert_eq!(SEAL.open_session(own, &ticket, CONFIGURED[2..].iter().copied()), Some(session));
    }

    let holder = MailAddress { process, mailbox: number };
    let waiting = WaitingCall { holder, round, request: !number };
    let question = QuestionId { process, call: number, nonce: !process };
    check_id(holder, alteration, MailAddress::parse);
    check_id(waiting, alteration, WaitingCall::parse);
    check_id(question, alteration, QuestionId::parse);
    assert_eq!(QuestionId::parse(&waiting.to_string()), None);
    assert_eq!(WaitingCall::parse(&question.to_string()), None);

    check_frame(number, (round % 2 == 0).then_some(holder), value, alteration);
});

/// A letter opens only for the mailbox, and from the sender, that it was sealed with.
fn check_frame(mailbox: u128, from: Option<MailAddress>, body: &str, alteration: Alteration<'_>) {
    let letter = || SealedLetter { subject: Subject::Answer, body: body.into() };
    let open = |text: &str| {
        let frame = frame::Frame::parse(text)?;
        Some((frame.mailbox, frame.from, frame.open(&SEAL)?))
    };
    let text = frame::sealed(mailbox, from, &letter(), &SEAL);
    assert_eq!(open(&text), Some((mailbox, from, letter())));
    assert!(open(&altered(&text, alteration)).is_none_or(|it| it == (mailbox, from, letter())));
    assert_eq!(open(body), None);
    assert!(frame::Frame::parse(&frame::closing(mailbox)).is_some_and(|frame| frame.closes()));
}

fn check_ticket<T: PartialEq + Debug>(
    ticket: &str,
    own: Binding<'_>,
    alteration: Alteration<'_>,
    contents: T,
    open: impl Fn(Binding<'_>, &str) -> Option<T>,
) {
    assert_eq!(open(own, ticket), Some(contents));
    let (altered, caller) = (altered(ticket, alteration), alteration.2);
    assert_eq!(open(own, &altered).is_some(), altered == ticket);
    assert_eq!(open(Binding { caller, ..own }, ticket).is_some(), caller == own.caller);
}

fn check_id<T: PartialEq + Debug + Display>(
    id: T,
    alteration: Alteration<'_>,
    parse: fn(&str) -> Option<T>,
) {
    let other = parse(&altered(&id.to_string(), alteration));
    for id in other.into_iter().chain([id]) {
        assert_eq!(parse(&id.to_string()), Some(id));
    }
}

fn altered(text: &str, (at, removed, inserted): Alteration<'_>) -> String {
    let start = usize::from(at).min(text.len());
    let end = (start + usize::from(removed)).min(text.len());
    [&text[..start], inserted, &text[end..]].concat()
}

fn member((place, state, version, cookies, client): Member<'_>) -> SessionMember {
    let (upstream, url) = CONFIGURED[usize::from(place) % CONFIGURED.len()];
    let replica = |ip, port| ReplicaAddress { url: url.into(), address: SocketAddr::new(ip, port) };
    let date = |[year, month, day]: [u8; 3]| format!("20{year:02}-{month:02}-{day:02}");
    SessionMember {
        upstream: upstream.into(),
        state: state.map(|(id, ip, port)| (id.into(), replica(ip, port))),
        version: version.map(|parts| date(parts.map(|part| part % 100))),
        cookies: cookies.map(Into::into),
        client: client.map(Into::into),
    }
}
