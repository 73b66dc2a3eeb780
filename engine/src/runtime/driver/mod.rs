//! The task that drives one saga: read, decide, append, call, and again.
//!
//! Recovery is this same loop. It begins by reading whatever the stream already holds.
//!
//! With many sagas in flight, a turn costs mostly the cache lines that it touches. So the driver
//! keeps its buffers from turn to turn, and boxes the futures of its rare paths.

mod news;
mod rest;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;
use tokio::time::sleep;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::Error;
use super::blocking::step_aside;
use super::calls::Calls;
use super::catalog::Binding;
use super::core::{Core, Mode, RETRY_PAUSE};
use super::errands::Errands;
use super::gate::Pass;
use super::journal::Journal;
use super::message::{Command, Message, Watcher};
use super::places::Place;
use super::registry::Mailbox;
use super::turn::{Answer, Turn};
use crate::Name;
use crate::history::{Entry, saga_stream};
use crate::model::{Input, Slot, Time, later};
use crate::store::StoreError;

pub(super) struct Driver {
    core: Arc<Core>,
    id: Name,
    mailbox: Arc<Mailbox>,
    entry: Entry,
    binding: Option<Arc<Binding>>,
    knowledge: Knowledge,
    /// Kept until their events are durable, so that they can be decided again after a conflict.
    commands: Vec<Command>,
    journal: Journal,
    calls: Calls,
    /// Children that this turn's events give an order.
    children: Vec<Slot>,
    errands: Option<Box<Errands>>,
    watchers: Vec<Watcher>,
    passes: Vec<Pass>,
    place: Option<Place>,
    /// It was offered the saga of a lost worker, so that worker's loss is no news.
    offered: bool,
    /// It was not allowed to move at its last turn, so the sweep after a release must wake it.
    held: bool,
    left: bool,
    /// The saga's span, until it has been given the saga's name and trace.
    unnamed_span: Option<Box<Span>>,
    /// This turn's answers to those of its commands that want one.
    answers: SmallVec<[Answer; 1]>,
}

/// How `entry` relates to the stream.
#[derive(Clone, Copy, PartialEq)]
enum Knowledge {
    /// Nothing was read yet. A start takes the stream for empty, and lets the append prove it.
    Untried,
    Behind,
    Current,
}

impl Driver {
    pub fn new(core: Arc<Core>, id: Name, mailbox: Arc<Mailbox>, watchers: Vec<Watcher>) -> Self {
        Self {
            journal: Journal::new(saga_stream(&id)),
            core,
            id,
            mailbox,
            entry: Entry::Vacant,
            binding: None,
            knowledge: Knowledge::Untried,
            commands: Vec::with_capacity(1),
            calls: Calls::default(),
            children: Vec::new(),
            errands: None,
            watchers,
            passes: Vec::new(),
            place: None,
            offered: false,
            held: false,
            left: false,
            unnamed_span: None,
            answers: SmallVec::new(),
        }
    }

    /// Its task, inside a span that lasts until the saga ends or has nothing to do.
    pub fn run(mut self: Box<Self>) -> impl Future<Output = ()> {
        let id = &*self.id;
        let span = tracing::info_span!(parent: None, "saga", id, saga = Empty, trace_id = Empty);
        if !span.is_disabled() {
            self.unnamed_span = Some(Box::new(span.follows_from(Span::current()).clone()));
        }
        let turns = async move {
            while !self.left && self.core.mode() != Mode::Halted {
                let mail = std::mem::take(&mut *self.mailbox.messages.lock());
                mail.into_iter().for_each(|message| self.take(message));
                let turn = self.turn().await.map_err(Box::new);
                match turn {
                    Ok(wake) => self.rest(wake).await,
                    Err(error) => Box::pin(self.stumble(*error)).await,
                }
            }
        };
        turns.instrument(span)
    }

    pub fn take(&mut self, message: Message) {
        match message {
            Message::Command(command) => self.commands.push(command),
            Message::Watch(watcher) => self.watchers.push(watcher),
            Message::Place(place) => self.place = Some(place),
            Message::Pass(pass) => self.passes.push(pass),
            Message::Behind => self.knowledge = Knowledge::Behind,
            Message::Wake => {}
        }
    }

    /// Takes the saga as far as it can go without waiting, and says when it will next be due.
    async fn turn(&mut self) -> Result<Option<Time>, Error> {
        self.held = self.core.is_held() || self.core.passive;
        let starts = || self.commands.first().is_some_and(|command| command.opening.is_some());
        let reads = match self.knowledge {
            Knowledge::Untried => !starts() || self.held,
            known => known == Knowledge::Behind,
        };
        self.knowledge = Knowledge::Current;
        if reads {
            let (store, plans) = (&*self.core.store, &self.core.plans);
            let read = Box::pin(self.entry.catch_up(store, plans, self.journal.stream()));
            self.calls.beside(&mut self.commands, read).await?;
        }

        let (is_new, decided) = (self.entry.length() == 0, self.commands.len());
        let wake = self.decide(reads)?;
        let wrote = !self.journal.is_empty();
        if wrote {
            let write = pin!(self.journal.write(&*self.core.store));
            self.calls.beside(&mut self.commands, write).await?;
        } else if !reads
            && self.core.store.roster().is_some()
            && self.commands.iter().any(Command::is_outsider)
        {
            // No append has proved the state current, and another worker may have moved it on.
            self.knowledge = Knowledge::Behind;
            return Ok(None);
        }
        #[cfg(feature = "testing")]
        if let (Some(probe), Some(state)) = (&self.core.probe, self.entry.state()) {
            probe.settled(state);
        }
        if wrote {
            self.report(is_new);
        }
        // A read may have found an append of ours that landed without our hearing of it.
        let may_wake = !self.answers.is_empty()
            || self.core.follower.serves_locks()
            || self.entry.state().is_some_and(|state| state.plan().has_children());
        self.act(decided, wrote || reads);
        if may_wake && !self.calls.is_empty() {
            step_aside().await;
        }
        Ok(wake)
    }

    /// Applies the commands and takes every step that is due, ahead of the store.
    fn decide(&mut self, has_read: bool) -> Result<Option<Time>, Error> {
        self.journal.begin(self.entry.length(), self.core.now());
        self.answers.clear();
        let Self { core, id, entry, binding, passes, journal, calls, children, .. } = self;
        let mut turn = Turn { core, id, entry, binding, passes, journal, calls, children };
        let mut offered = false;
        for command in &mut self.commands {
            if let Some(Input::Adopt { only_if_idle, .. }) = command.input {
                (offered, self.offered) = (true, self.offered || !only_if_idle);
            }
            let answer = turn.apply(command)?;
            if command.reply.is_some() {
                self.answers.push(answer);
            }
        }
        let mut wake = None;
        if turn.entry.state().is_some_and(|state| turn.core.drives(state)) {
            if has_read || offered {
                turn.interrupt_lost_calls()?;
            }
            wake = turn.advance()?;
        }
        self.passes.clear();
        self.mailbox.length.store(self.entry.length(), Ordering::SeqCst);
        self.name_span();
        Ok(wake)
    }

    /// Does all that had to wait for the turn's events to be durable.
    fn act(&mut self, decided: usize, moved: bool) {
        let commands = &mut self.commands[..decided];
        let ordered = commands.iter().any(|it| matches!(it.input, Some(Input::Order(_))));
        if !self.answers.is_empty() {
            let replies = commands.iter_mut().filter_map(|command| command.reply.take());
            replies.zip(self.answers.drain(..)).for_each(|(reply, answer)| _ = reply.send(answer));
        }
        self.commands.drain(..decided);
        if self.calls.release() {
            self.place.get_or_insert_with(|| self.core.places.take());
        }
        self.tell_watchers();

        let (Some(state), Some(binding)) = (self.entry.state(), &self.binding) else { return };
        if state.plan().has_children() && self.core.drives(state) {
            let errands = self.errands.get_or_insert_default();
            errands.dispatch(&self.core, binding, state, std::mem::take(&mut self.children));
        }
        if (moved || ordered) && !self.core.passive {
            news::report_to_parent(&self.core, binding, state);
        }
    }

    /// Drops a state that the store does not back.
    fn forget(&mut self) {
        self.mailbox.length.store(0, Ordering::SeqCst);
        (self.entry, self.binding, self.errands) = (Entry::Vacant, None, None);
        self.calls.discard();
        self.children.clear();
        self.knowledge = Knowledge::Behind;
    }

    /// Deals with a lost race, or with our own trouble. That is never the business's, so nothing is
    /// rolled back for it.
    async fn stumble(&mut self, error: Error) {
        self.forget();
        if matches!(error, Error::Store(StoreError::Conflict { .. })) {
            return;
        }
        if !matches!(&error, Error::Store(error) if !self.core.outage.is_news(error)) {
            tracing::error!(id = %self.id, %error, "a saga cannot go on for now");
        }
        #[cfg(feature = "testing")]
        self.core.probe.iter().for_each(|probe| probe.stumbled(&error));
        if let Error::Store(error) = &error {
            self.core.outage.note(error);
        }
        for command in self.commands.extract_if(.., |command| command.reply.is_some()) {
            command.reply.map(|reply| reply.send(Err(error.clone())));
        }
        if !error.is_transient() {
            for watcher in self.watchers.drain(..) {
                _ = watcher.reply.send(Err(error.clone()));
            }
            self.commands.clear();
            self.calls = Calls::default();
            self.leave(None, Some(error));
        } else if self.commands.is_empty() && self.calls.is_empty() {
            self.leave(Some(later(self.core.now(), RETRY_PAUSE)), Some(error));
        } else {
            // Results that only this driver has are worth waiting out the outage for.
            self.calls.beside(&mut self.commands, pin!(sleep(RETRY_PAUSE))).await;
        }
    }
}
