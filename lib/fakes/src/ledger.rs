//! One test's state: which rule answers, which reply is next, and whether counts and order held.
//! Counts live beside the rules and not in the log, so they stay right when the log is full.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use gate_report::{Call, Leak, Note, NoteKind};
use tracing::debug;

use crate::limits;
use crate::log::{Calls, Handshakes, Leaks};
use crate::network::DeadEnd;
use crate::passthrough::Exchange;
use crate::question::Question;
use crate::rules::{After, Entry, Rule, Rules};
use crate::shadowing::shadowed_assertions;
use crate::times::Bounds;

/// What a test did to its fakes.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// In order, up to the limit on how many are stored.
    pub calls: Vec<Call>,
    /// The calls and lookups that no rule answered.
    pub leaks: Vec<Leak>,
    /// Distinct leaks past the limit on how many are stored.
    pub more_leaks: u64,
    /// The rules' assertions that did not hold. Each one fails the test.
    pub broken: Vec<String>,
    /// How many of those only lack calls, as any would in a test that stopped early.
    pub short_of_calls: usize,
    /// Says so if `calls` was cut, and names each added rule that is for no test.
    pub note: Option<Note>,
    /// Something reached the fakes, if only `gate fake`. Whoever takes the connections sets it.
    pub was_called: bool,
    /// The calls that a draft needs, if the session was asked to record them.
    pub exchanges: Vec<Exchange>,
}

/// The counts, calls and leaks of one test.
#[derive(Default)]
pub struct Ledger {
    /// In order of rank, so the rules from `gate fake add` are the first `added`.
    states: Vec<RuleState>,
    added: usize,
    calls: Calls,
    pub since_reset: Calls,
    latest: RecentCalls,
    /// The entry of the call that was logged last.
    pub last_call: Arc<Call>,
    exchanges: Vec<Exchange>,
    exchanged_bytes: usize,
    pub leaks: Leaks,
    pub handshakes: Handshakes,
    broken: Vec<String>,
    more_broken: u64,
    notes: Vec<String>,
}

/// A rule, and what one test has done with it.
struct RuleState {
    entry: Entry,
    count: u64,
    next_reply: usize,
    answered: RecentCalls,
    out_of_order: bool,
    /// When its first success, and its first failure, is sent. That may be after a delay.
    succeeded: Option<Instant>,
    failed: Option<Instant>,
}

impl From<Entry> for RuleState {
    fn from(entry: Entry) -> Self {
        Self {
            entry,
            count: 0,
            next_reply: 0,
            answered: RecentCalls::default(),
            out_of_order: false,
            succeeded: None,
            failed: None,
        }
    }
}

impl RuleState {
    fn is_short_of_calls(&self) -> bool {
        let Entry { rule, checked, is_whole } = &self.entry;
        *checked && *is_whole && rule.times.is_some_and(|times| self.count < times.min)
    }

    fn count_call(&mut self, line: &Arc<str>) {
        self.count += 1;
        self.next_reply += 1;
        if self.entry.rule.times.is_some() {
            self.answered.push(Arc::clone(line));
        }
    }
}

/// The last few calls, for a broken assertion to show.
#[derive(Default)]
struct RecentCalls {
    lines: VecDeque<Arc<str>>,
    earlier: u64,
}

impl RecentCalls {
    fn push(&mut self, line: Arc<str>) {
        if self.lines.len() == limits::SHOWN_CALLS {
            self.lines.pop_front();
            self.earlier += 1;
        }
        self.lines.push_back(line);
    }

    fn show(&self, heading: &str) -> String {
        if self.lines.is_empty() {
            return "the test made no calls".into();
        }
        let earlier = (self.earlier > 0).then(|| format!("\n  … {} earlier", self.earlier));
        let lines: String = self.lines.iter().map(|line| format!("\n  {line}")).collect();
        format!("{heading}:{}{lines}", earlier.unwrap_or_default())
    }
}

impl Ledger {
    /// Starts a test with these rules, in order of rank.
    pub fn new(rules: Rules) -> Self {
        let mut ledger = Self::default();
        // Within one file these are refused. One file can also hide a rule of the next.
        shadowed_assertions(&rules.0, &rules.1).for_each(|(_, fault)| ledger.fail(fault));
        Self { states: rules.0.into_iter().map(RuleState::from).collect(), ..ledger }
    }

    /// The rules in force, highest rank first.
    pub fn rules(&self) -> impl DoubleEndedIterator<Item = &Rule> {
        self.states.iter().map(|state| &*state.entry.rule)
    }

    /// The addresses that rules make fail, highest rank first.
    pub fn dead_ends(&self) -> Vec<DeadEnd> {
        self.rules().filter_map(|rule| rule.network()?.dead_end()).collect()
    }

    /// Records the question, and gives its reply. None is a refusal.
    pub fn answer<Q: Question>(&mut self, question: &Q) -> Option<Arc<Q::Reply>> {
        let target = question.target();
        let bans = self.matching(question, &target, true);
        let chosen = if bans.is_empty() { self.matching(question, &target, false) } else { bans };
        let Some((index, reply)) = chosen.first().cloned() else {
            debug!("no rule answers a call of kind {}", Q::LEAK);
            let rules = self.states.iter().map(|state| &*state.entry.rule);
            self.leaks.add(Q::LEAK, &target, |leak| {
                leak.nearest = question.nearest(rules);
                leak.rule = question.suggestion();
            });
            self.record(question.record(None), &target);
            return None;
        };
        let place = self.states[index].entry.rule.place.clone();
        debug!("the rule at {place} takes a call");
        let line =
            self.record(Call { rule: Some(place), ..question.record(reply.as_deref()) }, &target);
        self.check_order(index);
        chosen.iter().for_each(|(index, _)| self.states[*index].count_call(&line));
        if let Some(reply) = reply.as_ref().filter(|reply| !question.is_pending(reply)) {
            if let Some(fault) = question.fault(reply) {
                let message = format!("{} {fault}", self.states[index].entry.rule);
                // Code that retries would say the same many times.
                if !self.broken.contains(&message) {
                    self.fail(message);
                }
            }
            let state = &mut self.states[index];
            let (is_success, delay) = question.outcome(reply);
            let first = if is_success { &mut state.succeeded } else { &mut state.failed };
            let sent = Instant::now() + delay;
            *first = Some(first.map_or(sent, |earlier| earlier.min(sent)));
        }
        reply
    }

    /// Takes in how the real program ended, for a call that was logged with no exit code.
    pub fn settle(&mut self, logged: &Arc<Call>, exit: i32) {
        let settled = Arc::new(Call { exit: Some(exit), ..(**logged).clone() });
        for calls in [&mut self.calls, &mut self.since_reset] {
            if let Some(entry) = calls.stored.iter_mut().rfind(|entry| Arc::ptr_eq(entry, logged)) {
                *entry = Arc::clone(&settled);
            }
        }
        let took_it =
            |state: &&mut RuleState| logged.rule.as_ref() == Some(&state.entry.rule.place);
        if let Some(state) = self.states.iter_mut().find(took_it) {
            let first = if exit == 0 { &mut state.succeeded } else { &mut state.failed };
            first.get_or_insert_with(Instant::now);
        }
    }

    /// Keeps a call for a draft. Past the limits of the log, the test fails.
    pub fn keep(&mut self, exchange: Exchange) {
        let fits = |ledger: &Self| {
            ledger.exchanges.len() < limits::STORED_CALLS
                && ledger.exchanged_bytes <= limits::STORED_BYTES
        };
        if fits(self) {
            self.exchanged_bytes += exchange.size();
            self.exchanges.push(exchange);
            if !fits(self) {
                self.fail(
                    "--draft-fakes: the test's calls are too many or too long to record".into(),
                );
            }
        }
    }

    /// Counts a question that gets no answer against the bans that it matches.
    pub fn check_bans(&mut self, question: &impl Question, line: &Arc<str>) {
        for (index, _) in self.matching(question, line, true) {
            self.states[index].count_call(line);
        }
    }

    /// Every ban that matches, or else the first other rule that does; each with its next reply.
    fn matching<Q: Question>(
        &mut self,
        question: &Q,
        target: &str,
        bans: bool,
    ) -> Vec<(usize, Option<Arc<Q::Reply>>)> {
        let mut undecided = None;
        let states =
            self.states.iter().enumerate().filter(|(_, state)| state.entry.rule.is_ban() == bans);
        let found = states.filter_map(|(index, state)| match question.check(&state.entry.rule) {
            Ok(replies) => Some((index, replies.get(state.next_reply).or(replies.last()).cloned())),
            Err(mismatch) => {
                let rule = &state.entry.rule;
                // The part that nobody searched may hold just what the rule is there to catch.
                if let Some(why) = question.unsearched(mismatch, rule.times.is_some()) {
                    undecided.get_or_insert_with(|| {
                        format!("{rule} could not be checked: `{target}` {why}")
                    });
                }
                None
            }
        });
        let found = found.take(if bans { usize::MAX } else { 1 }).collect();
        undecided.into_iter().for_each(|message| self.fail(message));
        found
    }

    /// Logs a call, and returns the line that messages show for it.
    pub fn record(&mut self, call: Call, target: &str) -> Arc<str> {
        let line: Arc<str> =
            format!("{target}  [{}]", call.rule.as_deref().unwrap_or("no rule")).into();
        self.latest.push(Arc::clone(&line));
        let call = Arc::new(call);
        self.calls.push(&call);
        self.since_reset.push(&call);
        self.last_call = call;
        line
    }

    fn check_order(&mut self, index: usize) {
        let state = &self.states[index];
        let rule = &state.entry.rule;
        let now = Instant::now();
        let was_given = |After { name, is_success }: &After| {
            let named =
                self.states.iter().filter(|other| other.entry.rule.name.as_ref() == Some(name));
            named
                .filter_map(|other| if *is_success { other.succeeded } else { other.failed })
                .any(|sent| sent <= now)
        };
        let unmet = rule.after.iter().find(|after| !was_given(after));
        let Some(After { name, is_success }) =
            unmet.filter(|_| state.entry.checked && state.entry.is_whole && !state.out_of_order)
        else {
            return;
        };
        let how = if *is_success { "succeeded" } else { "failed" };
        let calls = self.latest.show("the calls so far");
        self.fail(format!(
            "{rule} must be called after `{name}` has {how}, but was called before that; {calls}"
        ));
        self.states[index].out_of_order = true;
    }

    fn check_count(&mut self, state: &RuleState) {
        let rule = &state.entry.rule;
        let is_broken = |times: &Bounds| {
            state.is_short_of_calls() || (state.entry.checked && state.count > times.max)
        };
        let Some(times) = rule.times.filter(is_broken) else {
            return;
        };
        // With too few, the question is what was called instead.
        let calls = if state.is_short_of_calls() {
            self.latest.show("all calls")
        } else {
            state.answered.show("its calls")
        };
        self.fail(format!("{rule} {times}, but got {}; {calls}", state.count));
    }

    /// Fails the test, whatever it says itself.
    pub fn fail(&mut self, message: String) {
        if self.broken.len() < limits::BROKEN {
            self.broken.push(message);
        } else {
            self.more_broken += 1;
        }
    }

    /// Notes a TLS client that hung up before its first request.
    pub fn abandon_handshake(&mut self, host: &str) {
        self.handshakes.abandon(host, &mut self.leaks);
    }

    /// Tells the test's author something that does not fail the test.
    pub fn note(&mut self, message: String) {
        if self.notes.len() < limits::NOTES {
            self.notes.push(message);
        }
    }

    /// Puts rules above all others, but for bans.
    pub fn add(&mut self, rules: Rules) -> Result<(), String> {
        if self.added + rules.0.len() > limits::ADDED_RULES {
            let most = limits::ADDED_RULES;
            return Err(format!(
                "gate fake add: over the limit of {most} added rules; call `gate fake reset` first"
            ));
        }
        self.added += rules.0.len();
        self.states.splice(..0, rules.0.into_iter().map(RuleState::from));
        Ok(())
    }

    /// Checks and drops the added rules, and starts the others' replies again.
    pub fn reset(&mut self) {
        let dropped: Vec<RuleState> =
            self.states.drain(..std::mem::take(&mut self.added)).collect();
        dropped.iter().for_each(|state| self.check_count(state));
        self.states.iter_mut().for_each(|state| state.next_reply = 0);
        self.since_reset = Calls::default();
    }

    /// Checks the counts at the end of the test.
    pub fn finish(mut self) -> Findings {
        let short_of_calls = self.states.iter().filter(|state| state.is_short_of_calls()).count();
        std::mem::take(&mut self.states).iter().for_each(|state| self.check_count(state));
        if self.more_broken > 0 {
            self.broken.push(format!("and {} more", self.more_broken));
        }
        self.handshakes.settle(&mut self.leaks);
        drop(self.since_reset);
        let (leaks, more_leaks) = self.leaks.finish();
        if let dropped @ 1.. = self.calls.dropped {
            self.notes
                .push(format!("the call log was full, so it leaves out the last {dropped} calls"));
        }
        let note = (!self.notes.is_empty())
            .then(|| Note { kind: NoteKind::Sandbox, target: self.notes.join("; ") });
        let calls = self.calls.stored.into_iter().map(Arc::unwrap_or_clone).collect();
        Findings {
            calls,
            leaks,
            more_leaks,
            broken: self.broken,
            short_of_calls,
            note,
            was_called: false,
            exchanges: self.exchanges,
        }
    }
}
