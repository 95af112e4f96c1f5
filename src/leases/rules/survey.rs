//! The ledger as the dashboard shows it: narrowed to a scope, and paged.

use std::collections::{BTreeMap, BTreeSet};

use leasefs_api::{HandoffView, MessageView, OverviewQuery, Page, Scope, Survey, WaitView};

use super::lookup::{current_node, negotiation_view, peer_lease_on, peer_zone_over};
use crate::state::holds::Lease;
use crate::state::zones::Zone;
use crate::transaction::Transaction;

const LEASES_A_PAGE: usize = 50;
const MESSAGES_A_PAGE: usize = 10;

pub fn survey(tx: &Transaction, query: &OverviewQuery) -> Survey {
    let (ledger, scope) = (&*tx.ledger, &query.scope);
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut leases: Vec<&Lease> = Vec::new();
    for lease in ledger.holds.by_path().filter(|lease| lease.is_live(tx.now)) {
        *counts.entry(&lease.session).or_default() += 1;
        if scope.includes(&[&lease.session], &[&lease.node.address]) {
            leases.push(lease);
        }
    }
    // A search for a file also finds the zone over it.
    let covers_search = |zone: &Zone| {
        (scope.session.as_deref()).is_none_or(|session| session == &*zone.session)
            && zone.glob.matches(scope.search.trim().as_ref())
    };
    let mut zones: Vec<&Zone> = (ledger.zones.iter())
        .filter(|zone| scope.includes(&[&zone.session], &[zone.glob.text()]) || covers_search(zone))
        .collect();
    zones.sort_by_key(|zone| zone.since);
    let holders: BTreeSet<&str> = (leases.iter().map(|lease| &*lease.session))
        .chain(zones.iter().map(|zone| &*zone.session))
        .collect();
    let leases = Page::of(leases, query.lease_page, LEASES_A_PAGE).map(Lease::view);
    let covered = leases.rows.iter().filter_map(|lease| {
        let zone = ledger
            .zones
            .iter()
            .find(|zone| zone.glob.matches(&lease.path))?;
        Some((lease.path.clone(), zone.view()))
    });
    Survey {
        covered: covered.collect(),
        leases,
        lease_counts: (counts
            .into_iter()
            .map(|(name, count)| (name.to_owned(), count)))
        .collect(),
        holders: holders.into_iter().map(str::to_owned).collect(),
        zones: zones.into_iter().map(Zone::view).collect(),
        handoffs: handoffs(tx, scope),
        open_handoffs: ledger
            .negotiations
            .live()
            .filter(|it| !it.only_frees)
            .count(),
        replies: ledger
            .inbox
            .messages()
            .filter(|it| it.is_for_a_person && !it.is_read)
            .collect(),
        ended: (query.ended.iter())
            .filter_map(|name| Some(ledger.past_sessions.latest(name)?.party.clone()))
            .collect(),
        chats: if query.wants_chats {
            chats(tx)
        } else {
            BTreeMap::new()
        },
        waits: waits(tx, scope),
        messages: Page::of(messages(tx, scope), query.message_page, MESSAGES_A_PAGE),
        addresses: addresses(tx, &query.node_ids),
    }
}

fn chats(tx: &Transaction) -> BTreeMap<String, String> {
    let past = tx
        .ledger
        .past_sessions
        .iter()
        .map(|it| (&it.chat_id, &it.party));
    let present = tx.ledger.presence.iter().map(|it| (&it.chat_id, &it.party));
    let all = past.chain(present);
    all.filter_map(|(chat, party)| Some((chat.clone()?, party.session.clone())))
        .collect()
}

fn handoffs(tx: &Transaction, scope: &Scope) -> Vec<HandoffView> {
    let all = tx.ledger.negotiations.iter().filter_map(|stored| {
        let (view, node) = (&stored.view, current_node(tx, &stored.node));
        let is_listed = scope.includes(&[&view.holder, &view.requester], &[&node.address]);
        is_listed.then(|| HandoffView {
            negotiation: negotiation_view(tx, stored),
            path: node.path.clone(),
            only_frees: stored.only_frees,
        })
    });
    all.collect()
}

/// A session waits while it queues for a peer's node, asks for it, or stands refused by it.
fn waits(tx: &Transaction, scope: &Scope) -> BTreeSet<WaitView> {
    let ledger = &*tx.ledger;
    let mut waits = BTreeSet::new();
    let mut note = |waiter: &str, holder: &str, subject: &str| {
        let is_there = ledger.presence.get(waiter).is_some();
        if is_there && waiter != holder && scope.includes(&[waiter, holder], &[subject]) {
            waits.insert(WaitView {
                waiter: waiter.to_owned(),
                holder: holder.to_owned(),
                subject: subject.to_owned(),
            });
        }
    };
    for waiter in ledger.queue.iter().filter(|it| it.is_present(tx.now)) {
        for node in &waiter.nodes {
            if let Some(lease) = peer_lease_on(tx, &waiter.session, node) {
                note(&waiter.session, &lease.session, &lease.node.address);
            } else if let Some(zone) = peer_zone_over(tx, &waiter.session, &node.path) {
                note(&waiter.session, &zone.session, &zone.subject());
            }
        }
    }
    for asked in ledger.negotiations.live().filter(|it| !it.only_frees) {
        let address = &current_node(tx, &asked.node).address;
        note(&asked.view.requester, &asked.view.holder, address);
    }
    for collision in ledger.collisions.iter() {
        let (comer, subject) = (&collision.comer.session, collision.subject.as_str());
        let lease = ledger.holds.get(&subject.into());
        if let Some(lease) = lease.filter(|lease| collision.counted && lease.is_live(tx.now)) {
            note(comer, &lease.session, &lease.node.address);
        } else if let Some(zone) = ledger.zones.iter().find(|zone| zone.subject() == subject) {
            note(comer, &zone.session, subject);
        }
    }
    waits
}

fn messages(tx: &Transaction, scope: &Scope) -> Vec<MessageView> {
    let mut messages: Vec<_> = (tx.ledger.inbox.messages())
        .filter(|it| scope.includes(&[&it.from, &it.to], &[&it.text]))
        .collect();
    messages.reverse();
    messages
}

fn addresses(tx: &Transaction, ids: &BTreeSet<String>) -> BTreeMap<String, String> {
    let held = ids.iter().filter_map(|id| {
        let lease = tx.ledger.holds.get(&id.as_str().into())?;
        Some((&lease.node.id, &lease.node.address))
    });
    (tx.ledger.names.aliases_in(tx.here).chain(held))
        .filter(|(id, address)| *id.0 != ***address && ids.contains(&*id.0))
        .map(|(id, address)| (id.to_string(), address.clone()))
        .collect()
}
