//! The two rules that hold for everything in our schemas: under a token only what is listed may be used,
//! and what `webhooks_client` was granted may be used only under a token.
//!
//! Which rows a listed function or view reaches is up to `check_account` and the view `visible_endpoint`.

use super::rights::{Object, Right, right_to};
use super::{Token, in_force, preload_needed, rate};
use crate::postgres::Oid;
use crate::postgres::error::{Error, Result, code};
use crate::postgres::gate::{self, Keeper, Read, Schema};
use crate::postgres::privilege::as_extension;
use crate::postgres::snapshot::Snapshot;
use std::cell::RefCell;

pub const KEEPER: Keeper = Keeper { before_calls, on_call, before_reads };

thread_local! {
    /// The functions that this transaction let a client through to, with its role, and whether that has a right of
    /// its own. They are judged when called, since any sooner would refuse `SELECT emit(...) FROM use_token(...)`.
    static CLIENT_CALLS: RefCell<Vec<(Oid, Oid, bool)>> = const { RefCell::new(Vec::new()) };
}

pub fn transaction_ended() {
    CLIENT_CALLS.with_borrow_mut(Vec::clear);
}

/// Without preloading, the statement that loads the library has not been through the gate. Everything that
/// a client is granted loads it, so none of that statement's work or rows get out.
pub fn refuse_unwatched_client() -> Result<()> {
    if gate::statement_role().is_some_and(gate::inherits_client) { Err(preload_needed()) } else { Ok(()) }
}

fn before_calls(function: Oid) -> Result<()> {
    if gate::schema_of_function(function).is_none() {
        return Ok(());
    }
    if let Some(token) = in_force() {
        return require_function(&token, function).map(drop);
    }
    note_client_call(function, gate::current_role());
    Ok(())
}

fn note_client_call(function: Oid, role: Oid) {
    let is_noted = CLIENT_CALLS.with_borrow(|calls| calls.iter().any(|call| (call.0, call.1) == (function, role)));
    if !is_noted && gate::function_name(function) != "use_token" {
        CLIENT_CALLS.with_borrow_mut(|calls| calls.push((function, role, false)));
    }
}

fn on_call_without_token(function: Oid, caller: Oid) -> Result<()> {
    // Neither way of knowing the caller is enough alone. A domain's check can stay prepared from a transaction
    // that had a token, and an index expression runs as its table's owner with no call to say so.
    if gate::is_client(caller) && gate::schema_of_function(function).is_some() && !gate::is_trigger(function) {
        note_client_call(function, caller);
    }
    let unjudged = |calls: &Vec<(Oid, Oid, bool)>| calls.iter().position(|call| call.0 == function && !call.2);
    while let Some(position) = CLIENT_CALLS.with_borrow(unjudged) {
        require_own_right(Object::Function(function), CLIENT_CALLS.with_borrow(|calls| calls[position].1))?;
        CLIENT_CALLS.with_borrow_mut(|calls| calls[position].2 = true);
    }
    Ok(())
}

fn on_call(function: Oid, caller: Oid) -> Result<bool> {
    let Some(token) = in_force() else { return on_call_without_token(function, caller).map(|()| false) };
    if gate::schema_of_function(function).is_none() {
        return Ok(false);
    }
    if !gate::is_inside()
        && !gate::is_trigger(function)
        && require_function(&token, function)?.has_rate
        && let Some(account) = &token.account
    {
        rate::spend(account)?;
    }
    Ok(true)
}

fn before_reads(reads: &[Read]) -> Result<()> {
    let ours = reads.iter().filter_map(|read| Some((gate::schema_of_relation(read.relation)?, read)));
    let Some(token) = in_force() else {
        for (_, read) in ours.filter(|(schema, _)| *schema == Schema::Public) {
            require_own_right(Object::Relation(read.relation), read.role())?;
        }
        return Ok(());
    };
    let ours: Vec<_> = ours.collect();
    let has_public_view = ours.iter().any(|(schema, _)| *schema == Schema::Public);
    for (schema, read) in ours {
        let object = Object::Relation(read.relation);
        let is_behind_our_view =
            schema == Schema::Internal && has_public_view && read.view_owner.is_some_and(gate::is_superuser);
        if !right_to(&token, object).is_some_and(|right| right.is_listed || is_behind_our_view) {
            return Err(refusal(&token, object));
        }
    }
    Ok(())
}

fn require_function(token: &Token, function: Oid) -> Result<Right> {
    right_to(token, Object::Function(function)).ok_or_else(|| refusal(token, Object::Function(function)))
}

fn require_own_right(object: Object, role: Oid) -> Result<()> {
    let (Object::Function(oid) | Object::Relation(oid)) = object;
    let is_function = object == Object::Function(oid);
    // Postgres gives no new snapshot during a parallel query.
    let snapshot = if gate::is_parallel() { Snapshot::Own } else { Snapshot::Latest };
    let ask = || query!("own_right").rows_in(snapshot, &[&is_function, &oid, &role], |row| row.next::<bool>());
    if as_extension(ask) == [true] {
        return Ok(());
    }
    Err(denied(object).hint("Call webhooks.use_token() first, in the same transaction."))
}

fn refusal(token: &Token, object: Object) -> Error {
    if token.id.is_none() {
        return Error::new(code::INVALID_AUTHORIZATION, "this transaction's token was refused");
    }
    let kind = if token.account.is_some() { "an account's" } else { "an operator's" };
    denied(object).detail(format!("The token is {kind}, with {} access.", token.access))
}

fn denied(object: Object) -> Error {
    let name = match object {
        Object::Function(function) => format!("function {}", gate::function_name(function)),
        Object::Relation(relation) => format!("relation {}", gate::relation_name(relation)),
    };
    Error::new(code::INSUFFICIENT_PRIVILEGE, format!("permission denied for {name}"))
}
