//! The loop of the thread that owns MPI. It is the same on every rank, but that rank 0 deals, watches and dismisses.

use super::borrower::Borrower;
use super::dealer::{Dealer, Decision};
use super::lender::Lender;
use super::wire::{Message, Wire};
use crate::cluster::Cluster;
use crate::cluster::list::Report;
use anyhow::{Context, Result, ensure};
use mpi::topology::SimpleCommunicator;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

pub struct Post<'a> {
    cluster: &'a Cluster,
    wire: Wire<'a>,
    hosts: Vec<String>,
    lender: Lender<'a>,
    /// By lender.
    borrowers: BTreeMap<usize, Borrower>,
    /// On rank 0, while it deals out a list.
    dealer: Option<Dealer>,
    /// When each was last heard: rank 0 watches all the others, and they watch it.
    watched: BTreeMap<usize, Duration>,
    last_heartbeat: Duration,
    signal_told: bool,
    /// Once the work is over: the ranks that have not yet said that they will send no more.
    unquiet: Option<BTreeSet<usize>>,
    /// Rank 0 has asked, and is answered once all that this rank lent to are quiet.
    owes_rank_0: bool,
    may_leave: bool,
}

impl<'a> Post<'a> {
    pub fn new(world: &'a SimpleCommunicator, cluster: &'a Cluster, hosts: Vec<String>) -> Self {
        let (watched, helpers) = if cluster.rank == 0 { (1..hosts.len(), 1..hosts.len()) } else { (0..1, 0..0) };
        Self {
            cluster,
            wire: Wire::new(world),
            hosts,
            lender: Lender::new(cluster, helpers),
            borrowers: BTreeMap::new(),
            dealer: None,
            watched: watched.map(|rank| (rank, Duration::ZERO)).collect(),
            last_heartbeat: Duration::ZERO,
            signal_told: false,
            unquiet: None,
            owes_rank_0: false,
            may_leave: false,
        }
    }

    /// Returns once rank 0 has dismissed the ranks, and no message is under way to or from this one.
    pub fn serve(mut self) -> Result<()> {
        loop {
            self.listen()?;
            if self.cluster.rank == 0 && self.cluster.ranks_dismissed.load(Ordering::Acquire) {
                self.fall_quiet()?;
            }
            match &self.unquiet {
                None => self.speak()?,
                Some(unquiet) if unquiet.is_empty() => self.take_leave()?,
                Some(_) => {}
            }
            if self.may_leave && self.wire.all_sent() {
                return Ok(());
            }
            let is_waiting = self.unquiet.is_some() || self.lender.has_tasks_out() || self.cluster.queue.is_hungry();
            self.wire.nap(is_waiting);
        }
    }

    fn listen(&mut self) -> Result<()> {
        while let Some((from, bytes)) = self.wire.receive() {
            self.watched.entry(from).and_modify(|heard| *heard = self.wire.uptime());
            let message = match self.borrowers.get_mut(&from) {
                Some(borrower) => borrower.intercept(bytes),
                None => Some(bytes),
            };
            if let Some(bytes) = message {
                self.hear(from, postcard::from_bytes(&bytes)?)?;
            }
        }
        let limit = self.wire.silence_limit;
        for (&rank, &heard) in &self.watched {
            ensure!(
                self.wire.uptime() < heard + limit,
                "rank {rank}, on {}, has not answered for {} s. Run the same command again to resume",
                self.hosts[rank],
                limit.as_secs()
            );
        }
        Ok(())
    }

    fn hear(&mut self, from: usize, message: Message) -> Result<()> {
        let Cluster { queue, mailbox, signals, .. } = self.cluster;
        match message {
            Message::Loan(loan) => {
                self.borrowers.entry(from).or_insert_with(|| Borrower::new(from)).hear(loan, queue)?
            }
            Message::About(ticket, news) => self.lender.hear(from, ticket, news),
            Message::Offer(offer) => mailbox.put(|mail| mail.offer = Some(offer)),
            Message::Report(report) => self.deal(from, report)?,
            Message::Lead(job) => mailbox.put(|mail| mail.jobs.push_back(job)),
            Message::LendTo(rank) => self.lender.add([rank]),
            Message::Signalled => signals.raise(),
            Message::Heartbeat => {}
            Message::Quit => {
                self.fall_quiet()?;
                if from == 0 { self.owes_rank_0 = true } else { self.wire.send(from, &Message::Quiet)? }
            }
            Message::Quiet => _ = self.unquiet.as_mut().map(|unquiet| unquiet.remove(&from)),
            Message::Leave => self.may_leave = true,
        }
        Ok(())
    }

    fn speak(&mut self) -> Result<()> {
        for report in self.cluster.mailbox.take_reports() {
            self.tell(0, Message::Report(report))?;
        }
        self.borrowers.values_mut().try_for_each(|borrower| borrower.speak(&mut self.wire))?;
        self.lender.speak(&mut self.wire)?;
        if self.cluster.signals.received() && !std::mem::replace(&mut self.signal_told, true) {
            self.tell_watched(&Message::Signalled)?;
        }
        if self.wire.uptime() > self.last_heartbeat + self.wire.heartbeat() {
            self.last_heartbeat = self.wire.uptime();
            self.tell_watched(&Message::Heartbeat)?;
        }
        Ok(())
    }

    /// Rank 0's answer to a report on a list.
    fn deal(&mut self, from: usize, report: Report) -> Result<()> {
        let mut dealer = match &report {
            Report::Opened(offer) => Dealer::new(offer.jobs, &self.cluster.placement.threads),
            _ => self.dealer.take().context("a rank reported on a list that is not being dealt")?,
        };
        match report {
            Report::Opened(offer) => {
                self.lender = Lender::new(self.cluster, 0..0);
                self.tell_watched(&Message::Offer(offer))?;
            }
            Report::Seats(seats) => {
                if seats == 0 {
                    let host = &self.hosts[from];
                    log::info!("rank {from}, on {host}, does not see the files that rank 0 does, so it only computes");
                }
                dealer.seat(from, seats);
            }
            Report::Ended(job, ending) => dealer.end(from, job, ending),
        }
        while let Some(decision) = dealer.decide() {
            match decision {
                Decision::Lead { rank, job } => self.tell(rank, Message::Lead(job))?,
                Decision::Lend { from, to } => self.tell(from, Message::LendTo(to))?,
            }
        }
        match dealer.endings() {
            Some(endings) => self.cluster.mailbox.put(|mail| (mail.endings, mail.is_closed) = (Some(endings), true)),
            None => self.dealer = Some(dealer),
        }
        Ok(())
    }

    /// Stops all talk of work, and asks the same of every rank that could still send some here.
    fn fall_quiet(&mut self) -> Result<()> {
        if self.unquiet.is_none() {
            let others = self.watched.keys().copied().filter(|_| self.cluster.rank == 0);
            let ranks = self.unquiet.insert(self.lender.ranks().chain(others).collect());
            ranks.iter().try_for_each(|&rank| self.wire.send(rank, &Message::Quit))?;
            self.cluster.mailbox.put(|mail| mail.is_closed = true);
        }
        Ok(())
    }

    /// Every rank that this one asked is quiet.
    fn take_leave(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_rank_0) {
            self.wire.send(0, &Message::Quiet)?;
        } else if self.cluster.rank == 0 && !std::mem::replace(&mut self.may_leave, true) {
            self.tell_watched(&Message::Leave)?;
        }
        Ok(())
    }

    /// The rank may be this one.
    fn tell(&mut self, rank: usize, message: Message) -> Result<()> {
        if rank == self.cluster.rank { self.hear(rank, message) } else { self.wire.send(rank, &message) }
    }

    fn tell_watched(&mut self, message: &Message) -> Result<()> {
        self.watched.keys().try_for_each(|&rank| self.wire.send(rank, message))
    }
}
